"""What `print(monitor)` says."""

from typing import TYPE_CHECKING

from misgiving.features.model_map import HEAD, ModelMap
from misgiving.features.outputs import WITNESS
from misgiving.monitor.scorer import Scorer
from misgiving.monitor.witness import Witness
from misgiving.nn.conversion import rule_of
from misgiving.utils.console import listing

if TYPE_CHECKING:
    from misgiving.monitor.monitor import Monitor

_CLASSES_NAMED = 10
_POOLINGS = {"first": ", first token", "predicting": ", at the token that predicts", "mean": ""}


def _features(layer: str, width: int, model_map: ModelMap | None) -> str:
    sources = [source for source in (model_map.sources if model_map else ()) if source.layer == layer]
    if layer != HEAD or not sources:
        return f"{width:,} from {layer}"
    heads = listing([source.module or "the last weights" for source in sources], 3)
    return f"{width:,} from the input of {heads}{_POOLINGS[sources[0].pooling]}"


def _witness(scorer: Scorer) -> str:
    witness = scorer.extractor and scorer.extractor.witness
    if not isinstance(witness, Witness):
        return ""
    content = scorer.novelty.weights * scorer.novelty.belongs[:, 0]
    own = sum(float(weight) for cue, weight in zip(scorer.evidence.cues, content, strict=True) if cue.layer == WITNESS)
    return f"{witness.spec.backbone.source}, with {own / (float(content.sum()) or 1):.0%} of the weight in content"


def describe(monitor: Monitor) -> str:
    scorer, summary, calibration = monitor.scorer, monitor.summary, monitor.calibration
    model_map = scorer.extractor.map if scorer.extractor else None
    scores = model_map.scores if model_map else monitor.class_scores
    place = f", returned as {model_map.output!r}" if model_map and model_map.output else ""
    lines = {
        "Inputs": str(monitor.kind or "embeddings that were computed elsewhere"),
        "Outputs": (scores.meaning if scores else "logits or probabilities") + place,
        "Features": "; ".join(
            _features(layer, width, model_map) for layer, width in scorer.widths.items() if layer != WITNESS
        ),
        "Witness": _witness(scorer),
        "Variance": (scorer.extractor and rule_of(scorer.extractor.model)) or "",
        "Textures": ", ".join(model_map.convolutions) if model_map else "",
        "Classes": f"{len(monitor.classes):,}: {listing(monitor.classes, _CLASSES_NAMED)}",
    }
    if model_map and model_map.padding:
        lines["Inputs"] += f"; {model_map.padding.describe()}"
    if model_map and model_map.one_at_a_time:
        lines["Inputs"] += "; each runs alone, since a batch would change its features"
    if summary:
        lines["Training"] = f"{summary.training_inputs:,} inputs, of which {summary.references:,} are references"
        accuracy = "without labels" if summary.accuracy is None else f"accuracy {summary.accuracy:.1%}"
        lines["Validation"] = f"{summary.validation_inputs:,} inputs, {accuracy}"
    if summary and len(calibration.drift_test.reference) != summary.validation_inputs:
        lines["Thresholds"] = f"from {len(calibration.drift_test.reference):,} inputs"
    rates, thresholds = calibration.rates, calibration.thresholds
    lines["Flags"] = f"risk above {thresholds.risk:.3g} ({rates.flag_rate:.1%} of clean inputs)"
    if calibration.from_labels.promise:
        lines["Flags"], lines["Promise"] = f"risk above {thresholds.risk:.3g}", str(calibration.from_labels.promise)
    lines["Rejects"] = f"novelty above {thresholds.novelty:.3g} ({rates.reject_rate:.1%} of clean inputs)"
    if spared := sorted(thresholds.risk_by_class | thresholds.novelty_by_class):
        names = listing([monitor.classes[number] for number in spared], _CLASSES_NAMED)
        lines["Fairness"] = f"higher thresholds for {names}, whose right answers would be stopped too often"
    if calibration.from_labels.least_probability is not None:
        lines["Sets"] = f"hold the true class of {rates.coverage:.1%} of clean inputs"
    notes = list(summary.notes) if summary else []
    if scorer.temperature is None:
        notes.append("The probabilities are the model's own. To calibrate them, fit with labelled validation data.")
    if calibration.from_labels.least_probability is None:
        notes.append("Prediction sets need labels: call calibrate(labelled, coverage=0.95).")
    if calibration.alarms is None:
        notes.append("This is an earlier release's monitor. For the present scores and alarms, fit it again.")
    rows = [f"  {title:<11}{text}" for title, text in (*lines.items(), *(("Note", note) for note in notes)) if text]
    return "\n".join(["Monitor", *rows])
