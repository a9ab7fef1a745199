"""The names that bundles store. If one of these tests fails, the format needs a new number and a migration."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support import assert_same
from toys import Toy, fitted

import misgiving


def keys_in(value, above=""):
    if above.endswith("_by_class"):
        return set()
    if isinstance(value, dict):
        return {key for name, item in value.items() for key in keys_in(item, f"{above}.{name}")}
    nested = isinstance(value, list) and value and isinstance(value[0], dict)
    return keys_in(value[0], above) if nested else {above[1:]}


def under(groups):
    return {f"{group}.{name}".strip(".") for group, names in groups.items() for name in names.split()}


def test_the_fields_of_format_4(tmp_path):
    fitted(Toy()).save("bundle")
    assert keys_in(json.loads((tmp_path / "bundle" / "bundle.json").read_text())) == under(
        {
            "": "format classes blueprint weights_fingerprint scores widths spaces risk_offsets has_variance witness "
            "rule temperature checksum",
            "inputs": "kind shape ranges.0.floats ranges.0.smallest_peak ranges.0.largest_peak",
            "inputs.format": "inputs_at labels_at ids_at length count names optional_names passed "
            "renamed frame_columns",
            "model": "output scores.meaning scores.floor convolutions padding unpack one_at_a_time needs_two "
            "keeps_energy",
            "model.sources": "layer module side call batch_axis batch_last channel_axis pooling columns",
            "cues": "name layer median spread risk_weight shifted_risk_weight novelty_weight two_sided",
            "rates": "flag_rate reject_rate drift_rate window max_error coverage",
            "thresholds": "risk novelty appearance",
            "novelty_tails": "content.centre content.scale appearance.centre appearance.scale discount",
            "from_labels": "least_probability promise accuracy.threshold accuracy.error accuracy.labelled",
            "coreset": "ids labels",
            "summary": "training_inputs references validation_inputs accuracy notes",
            "sha256": "monitor",
        }
    )


def test_the_tensors_of_format_4(trained_run):
    cues = json.loads((trained_run / "bundle" / "bundle.json").read_text())["cues"]
    names = [name.split(".", 2) for name in load_file(trained_run / "bundle" / "monitor.safetensors")]
    gaussians = "classes.centre classes.means classes.axes classes.inverse_floor"
    assert {f"{cues[int(name[1])]['name']}.{name[2]}" for name in names if name[0] == "cues"} == under(
        {"texture": f"scale {gaussians}", "layout": "axes members"}
    )
    assert {f"{name[0]}.{name[-1]}" for name in names if name[0] not in ("cues", "taught")} == under(
        {
            "spaces": "centre members width coefficients axes damping means",
            "sketch": "features layout centres",
            "drift": "reference limits",
            "alarms": "centres scales reference rank_limits edges tail_limits class_shares mix_limit same_frame "
            "always_counted",
        }
    )


def test_a_bundle_of_format_1_can_be_saved_again_and_exported(shared):
    stored = shared / "released" / "4baff49"
    monitor, images = misgiving.load(stored / "run"), np.load(stored / "inputs.npz")["images"]
    monitor.save("again")
    assert_same(
        misgiving.load("again").stream(stored / "stream.json").update(images),
        monitor.stream(stored / "stream.json").update(images),
    )
    assert "The probabilities are the model's own" in str(monitor)
    x = monitor.kind.admit(images[:5])[0]
    exported = torch.export.export(monitor.scorer, (x[:3],), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    assert exported.module()(x)["risk"].numpy() == pytest.approx(monitor.assess(images[:5]).risk, rel=1e-3)
