"""Brings bundles of earlier formats to the present one."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from torch import Tensor

from misgiving.features.model_map import LAST_LINEAR
from misgiving.monitor.schema import FORMAT
from misgiving.utils.tensors import under, within

Stored = tuple[dict[str, Any], dict[str, Tensor]]

_UNUSUAL_APPEARANCE_IN_2 = 4.75  # about 5% of clean inputs exceed it, as the sum of two surprises
_RENAMED_IN_2 = {"space.": "", "gaussians.": "classes.", "neighbours.": ""}


def _inputs_of_1(old: dict[str, Any]) -> dict[str, Any] | None:
    if old["inputs"] is None or old["blueprint"]:
        images = {"kind": "images", "tones": {"background": 255}}
        return old["inputs"] and (old["inputs"] if "kind" in old["inputs"] else images | old["inputs"])
    values = {name: value for name, value in old["inputs"].items() if name != "shape"}
    return {"kind": "custom", "shape": old["inputs"]["shape"], "ranges": {"0": values}, "format": {}}


def _model_of_1(probe: dict[str, Any]) -> dict[str, Any]:
    """Named layers were pooled as if their channels came first, and the stored statistics depend on that."""
    sources = [
        {"layer": layer, "module": LAST_LINEAR, "side": "input"}
        if layer == "penultimate"
        else {"layer": layer, "module": layer, "side": "output", "channel_axis": 1}
        for layer in probe["layers"]
    ]
    meaning = "probabilities" if probe["probabilities"] else "logits"
    return {"output": None, "scores": {"meaning": meaning}, "sources": sources, "convolutions": probe["tapped"]}


def _from_1(old: dict[str, Any], tensors: dict[str, Tensor]) -> Stored:
    """Its cues had keys such as `texture:conv1/texture`, and tensors under the number of the feature they read."""
    detector, cues = old["detector"], []
    features = [name for name, _ in detector["features"]]
    counts = Counter(key.partition(":")[0] for key in detector["scales"])
    new_tensors = under("drift", within("drift", tensors))
    for place, (key, (median, spread)) in enumerate(detector["scales"].items()):
        name, _, feature = key.partition(":")
        cues.append(
            {
                "name": name,
                "layer": feature if name in ("latent", "magnitude") else feature.rpartition("/")[0],
                "median": median,
                "spread": spread,
                "risk_weight": detector["risk"]["weights"].get(key, 0.0),
                "novelty_weight": (name in detector["novelty"]["kinds"]) / counts[name],
                "two_sided": name in detector["novelty"]["two_sided"],
            }
        )
        own = within(str(features.index(feature)), tensors) if feature and name != "flatness" else {}
        for tensor_name, tensor in own.items():
            for before, after in _RENAMED_IN_2.items():
                tensor_name = tensor_name.replace(before, after)
            if name != "magnitude" or tensor_name in ("centre", "scale"):
                new_tensors[f"cues.{place}.{tensor_name}"] = tensor
    manifest = {name: old[name] for name in ("classes", "blueprint", "weights_fingerprint", "rates", "thresholds")}
    return manifest | {
        "inputs": _inputs_of_1(old),
        "model": old["probe"] and _model_of_1(old["probe"]),
        "scores": None,
        "widths": [(name, width) for name, width in detector["features"] if f"latent:{name}" in detector["scales"]],
        "cues": cues,
        "risk_offset": detector["risk"]["offset"],
        "temperature": None,
        "coreset": {"ids": detector["ids"], "labels": tensors["labels"].tolist()},
        "summary": None,
    }, new_tensors


def _from_2(old: dict[str, Any], tensors: dict[str, Tensor]) -> Stored:
    """Its risk had one set of weights, and its novelty was a plain sum of surprises."""
    manifest = {name: value for name, value in old.items() if name != "risk_offset"}
    return manifest | {
        "model": old["model"] and old["model"] | {"keeps_energy": False},
        "cues": [cue | {"shifted_risk_weight": cue["risk_weight"]} for cue in old["cues"]],
        "spaces": [],
        "risk_offsets": [old["risk_offset"]] * 2,
        "novelty_tails": None,
        "has_variance": any(cue["name"] == "variance" for cue in old["cues"]),
        "witness": None,
        "from_labels": {},
        "thresholds": old["thresholds"] | {"appearance": _UNUSUAL_APPEARANCE_IN_2},
    }, tensors


def _from_3(old: dict[str, Any], tensors: dict[str, Tensor]) -> Stored:
    """It did not name the rule, which could only be a published one."""
    return old | {"rule": None}, tensors


_STEPS: dict[int, Callable[[dict[str, Any], dict[str, Tensor]], Stored]] = {1: _from_1, 2: _from_2, 3: _from_3}


def migrated(version: int, manifest: dict[str, Any], tensors: dict[str, Tensor]) -> Stored:
    for older in range(version, FORMAT):
        manifest, tensors = _STEPS[older](manifest, tensors)
    return manifest, tensors
