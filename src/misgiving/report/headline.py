"""What a report says first, and what it must not leave unsaid."""

from misgiving.report.study import Study, Variant
from misgiving.report.tables import PERCENT


def _leader(variant: Variant, name: str, metric: str, style: str = ".3f") -> str:
    measured = [detector for detector in variant.detectors if variant.values(name, detector, metric)]
    if not measured:
        return ""
    best = max(measured, key=lambda detector: variant.mean(name, detector, metric))
    return f" The highest here is {best} at {variant.text(name, best, metric, style)}."


def headline(variant: Variant) -> list[tuple[str, str]]:
    """A heading and a sentence for the clean test set and each corrupted and novel one."""
    rates, text = variant.runs[0].record.rates, variant.text
    lines = [
        (
            "Clean test data",
            f"Accuracy is {text('test', 'model', 'accuracy', '.2%', True)}, and "
            f"{text('test', 'model', 'lowest_recall', PERCENT)} in the worst class. The monitor flags "
            f"{text('test', 'monitor', 'flagged', PERCENT)} and rejects {text('test', 'monitor', 'rejected', PERCENT)} "
            f"of these inputs, where {rates['flag_rate']:.1%} and {rates['reject_rate']:.1%} were allowed.",
        )
    ]
    for name in variant.names("corrupted") or ["test"]:
        if variant.values(name, "risk", "failure_auroc"):
            lines.append(
                (
                    f"Errors on {name}",
                    f"At an accuracy of {text(name, 'model', 'accuracy', PERCENT)}, risk's shipped threshold catches "
                    f"{text(name, 'risk', 'tmr_shipped', PERCENT)} of the errors and flags "
                    f"{text(name, 'risk', 'fmr_shipped', PERCENT)} of the correct answers. Its AUROC is "
                    f"{text(name, 'risk', 'failure_auroc', interval=True)}, against "
                    f"{text(name, 'msp', 'failure_auroc')} for msp.{_leader(variant, name, 'failure_auroc')}",
                )
            )
    for name in variant.names("novel"):
        lines.append(
            (
                f"Novel inputs from {name}",
                f"novelty rejects {text(name, 'novelty', 'tpr_shipped', PERCENT)} of them, and "
                f"{text(name, 'novelty', 'fpr_shipped', PERCENT)} of clean inputs; the monitor accepts "
                f"{text(name, 'monitor', 'accepted', PERCENT)} of them. The AUROC is "
                f"{text(name, 'novelty', 'auroc', '.4f', True)}, against {text(name, 'msp', 'auroc', '.4f')} for msp."
                f"{_leader(variant, name, 'auroc', '.4f')}",
            )
        )
    return lines


def warnings(study: Study) -> list[str]:
    """Missing shifts and other limits of these runs."""
    return list(dict.fromkeys(note for run in study.runs for note in run.record.notes))


def not_applicable(study: Study) -> list[str]:
    return list(
        dict.fromkeys(
            f"{detector} does not apply to {variant.label}: {reason}."
            for variant in study.variants
            for run in variant.runs
            for detector, reason in run.record.not_applicable.items()
        )
    )
