"""A scorer and its network as the fields and tensors of a bundle, and back."""

from typing import Any

import torch
from torch import Tensor, nn

from misgiving.decisions.alarms import Alarms
from misgiving.decisions.calibration import Calibration
from misgiving.decisions.sequential import DriftTest
from misgiving.errors import BundleError
from misgiving.features.class_space import ClassSpace
from misgiving.features.extractor import Extractor
from misgiving.monitor.bundle import Bundle
from misgiving.monitor.cues import CUES
from misgiving.monitor.evidence import Evidence
from misgiving.monitor.novelty import Novelty
from misgiving.monitor.own_model import checked_module
from misgiving.monitor.risk import Risk
from misgiving.monitor.schema import Manifest, StoredCue
from misgiving.monitor.scorer import Scorer
from misgiving.monitor.sketch import Sketch
from misgiving.monitor.weight_watch import WeightWatch
from misgiving.monitor.witness import Witness
from misgiving.nn.conversion import rule_of
from misgiving.nn.laplace import Laplace
from misgiving.nn.linearised import Linearised
from misgiving.utils.tensors import fingerprint, under, within


def stored(scorer: Scorer) -> tuple[dict[str, Any], dict[str, Tensor]]:
    cues, tensors = [], dict[str, Tensor]()
    for place, cue in enumerate(scorer.evidence.cues):
        tensors |= under(f"cues.{place}", cue.tensors())
        cues.append(
            StoredCue(
                name=cue.name,
                layer=cue.layer,
                median=float(scorer.evidence.medians[place]),
                spread=float(scorer.evidence.spreads[place]),
                risk_weight=float(scorer.risk.weights[0, place]),
                shifted_risk_weight=float(scorer.risk.weights[1, place]),
                novelty_weight=float(scorer.novelty.weights[place]),
                two_sided=bool(scorer.novelty.two_sided[place]),
            )
        )
    for place, space in enumerate(scorer.evidence.spaces.values()):
        tensors |= under(f"spaces.{place}", space.tensors())
    tensors |= under("sketch", dict(scorer.sketch.named_buffers())) if scorer.sketch else {}
    witness = scorer.extractor and scorer.extractor.witness
    if isinstance(witness, Witness):
        tensors |= under("witness", witness.backbone.state_dict())
    return {
        "witness": witness.spec if isinstance(witness, Witness) else None,
        "spaces": list(scorer.evidence.spaces),
        "novelty_tails": scorer.novelty.tails,
        "has_variance": scorer.has_variance,
        "rule": scorer.extractor and rule_of(scorer.extractor.model),
        "model": scorer.extractor and scorer.extractor.map,
        "widths": list(scorer.widths.items()),
        "cues": cues,
        "risk_offsets": scorer.risk.offsets.tolist(),
        "temperature": scorer.temperature,
    }, tensors


def restored(manifest: Manifest, tensors: dict[str, Tensor], network: nn.Module | None) -> Scorer:
    entries = manifest.cues
    cues = [CUES[cue.name].restore(cue.layer, within(f"cues.{place}", tensors)) for place, cue in enumerate(entries)]
    medians, spreads = torch.tensor([(cue.median, cue.spread) for cue in entries], dtype=torch.float64).T.contiguous()
    spaces = {layer: ClassSpace(within(f"spaces.{place}", tensors)) for place, layer in enumerate(manifest.spaces)}
    weights = [[cue.risk_weight for cue in entries], [cue.shifted_risk_weight for cue in entries]]
    two_sided = [cue.two_sided for cue in entries]
    return Scorer(
        _extractor(manifest, tensors, network),
        Evidence(cues, spaces, medians, spreads),
        Risk(cues, weights, manifest.risk_offsets),
        Novelty(cues, [cue.novelty_weight for cue in entries], two_sided, manifest.novelty_tails),
        manifest.temperature,
        dict(manifest.widths),
        manifest.has_variance,
        Sketch(sketch) if (sketch := within("sketch", tensors)) else None,
    )


def stored_calibration(calibration: Calibration) -> tuple[dict[str, Any], dict[str, Tensor]]:
    arrays = {"drift.reference": calibration.drift_test.reference, "drift.limits": calibration.drift_test.limits}
    arrays |= {f"alarms.{name}": x for name, x in (calibration.alarms.arrays() if calibration.alarms else {}).items()}
    fields = {name: getattr(calibration, name) for name in ("rates", "thresholds", "from_labels")}
    return fields, {name: torch.from_numpy(values) for name, values in arrays.items()}


def restored_calibration(manifest: Manifest, tensors: dict[str, Tensor]) -> Calibration:
    drift, alarms = ({name: x.numpy() for name, x in within(part, tensors).items()} for part in ("drift", "alarms"))
    return Calibration(
        manifest.rates,
        manifest.thresholds,
        DriftTest(**drift),
        Alarms(**alarms) if alarms else None,
        manifest.from_labels,
    )


def _extractor(manifest: Manifest, tensors: dict[str, Tensor], network: nn.Module | None) -> Extractor | None:
    if network is None or manifest.model is None:
        return None
    if manifest.witness is None:
        return Extractor(network, manifest.model)
    with torch.random.fork_rng([]):
        backbone = manifest.witness.backbone.build()
    backbone.load_state_dict(within("witness", tensors))
    return Extractor(network, manifest.model, Witness(manifest.witness, backbone))


def stored_posterior(model: nn.Module) -> dict[str, Tensor]:
    return under("posterior", model.posterior_state()) if isinstance(model, Laplace) else {}


def _as_it_was_fitted(model: nn.Module, stored: Bundle, title: str) -> nn.Module:
    """With the bundle's posterior, if that has one. The weights of all rules are alike, so the rule is compared too."""
    manifest, rule = stored.manifest, rule_of(model)
    if (posterior := within("posterior", stored.tensors)) and (rule is None or isinstance(model, Laplace)):
        bayesian = Laplace(model).eval()
        bayesian.load_posteriors(posterior)
        return bayesian
    if rule and manifest.rule and rule != manifest.rule:
        remedy = "Give the plain network" if posterior else f"Give convert(model, {manifest.rule})"
        raise BundleError(f"{title} was fitted under {manifest.rule}, but this model has {rule}. {remedy}.")
    if manifest.has_variance and not manifest.rule and any(isinstance(x, Linearised) for x in model.modules()):
        raise BundleError(
            f"{title} was fitted under a published rule, but this model has {rule}. Give "
            "convert(model, rule='exvdp'), which was the default then, or name 'unvdp' or 'envdp' if you used that."
        )
    return model


def network_of(stored: Bundle, given: Any, title: str) -> tuple[nn.Module | None, WeightWatch | None]:
    """The bundle's own network or the `given` one; and a watch on its weights, if the user can still change them."""
    manifest, _, weights = stored
    given, preprocessing = given if isinstance(given, tuple) else (given, None)
    blueprint, other = (
        manifest.blueprint,
        BundleError(f"{title} was not fitted to this model: the fingerprint of the weights differs."),
    )
    if given is not None and not (blueprint and blueprint.own):
        watch = WeightWatch(_as_it_was_fitted(checked_module(given), stored, title))
        if watch.fingerprint != manifest.weights_fingerprint:
            raise other
        return watch.model, watch
    if given is None and manifest.model and (blueprint is None or blueprint.own):
        raise BundleError(
            f"{title} was fitted to your own network, and needs it: load(..., model=network) in Python, "
            "or --model package.module:function on the command line."
        )
    if blueprint is None or weights is None:
        return None, None
    with torch.random.fork_rng([]):
        own = blueprint.own
        network = blueprint.build((lambda: own.wrap(checked_module(given), preprocessing).float()) if own else None)
    if (
        own
        and own.untrained
        and blueprint.method == "plain"
        and fingerprint(network.state_dict()) != manifest.weights_fingerprint
    ):
        raise other
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise BundleError(
            f"The weights in {title} do not fit this network: {' '.join(str(error).split())[:300]}"
        ) from error
    return network, None
