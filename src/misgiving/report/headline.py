"""What a report says first, and what it must not leave unsaid."""

from misgiving.report.study import Study, Variant
from misgiving.report.tables import PERCENT


def _leader(variant: Variant, name: str, metric: str, style: str = ".3f") -> str:
    measured = [detector for detector in variant.detectors if variant.values(name, detector, metric)]
    if not measured:
        return ""
    best = max(measured, key=lambda detector: variant.mean(name, detector, metric))
    return f" The highest here is {best} at {variant.text(name, best, metric, style)}."


def _accepted(variant: Variant, name: str) -> str:
    text, accepted = variant.text, variant.mean(name, "monitor", "accepted_count")
    opening = f"The monitor accepts {text(name, 'monitor', 'accepted', PERCENT)} of the inputs"
    if not accepted > 0:  # none, or a run of release 0.1
        return f"{opening}."
    wrong = variant.mean(name, "monitor", "accepted_error_count")
    return (
        f"{opening}, and {text(name, 'monitor', 'accepted_error', '.2%', True)} of those are wrong "
        f"({wrong:,.0f} of {accepted:,.0f})."
    )


def headline(variant: Variant) -> list[tuple[str, str]]:
    """A heading and a few sentences for the clean test set and each corrupted and novel one."""
    record, text = variant.runs[0].record, variant.text
    allowed = f"{record.rates['reject_rate']:.1%} was allowed"
    if not record.promise:
        allowed = f"{record.rates['flag_rate']:.1%} and {record.rates['reject_rate']:.1%} were allowed"
    lines = [
        (
            "Clean test data",
            f"{_accepted(variant, 'test')} Accuracy is {text('test', 'model', 'accuracy', '.2%', True)} on all, and "
            f"{text('test', 'model', 'lowest_recall', PERCENT)} in the worst class. The monitor flags "
            f"{text('test', 'monitor', 'flagged', PERCENT)} and rejects "
            f"{text('test', 'monitor', 'rejected', PERCENT)}, where {allowed}.",
        )
    ]
    if record.promise:
        lines.append(("The promise", f"{record.promise[0].upper()}{record.promise[1:]}."))
    for name in variant.names("corrupted") or ["test"]:
        if variant.values(name, "risk", "failure_auroc"):
            shifted = f"{_accepted(variant, name)} Accuracy is {text(name, 'model', 'accuracy', PERCENT)} on all. "
            lines.append(
                (
                    f"Errors on {name}",
                    f"{shifted * (name != 'test')}The AUROC of risk is "
                    f"{text(name, 'risk', 'failure_auroc', interval=True)}, against "
                    f"{text(name, 'msp', 'failure_auroc')} for msp.{_leader(variant, name, 'failure_auroc')}",
                )
            )
    for name in variant.names("novel"):
        lines.append(
            (
                f"Novel inputs from {name}",
                f"The monitor accepts {text(name, 'monitor', 'accepted', PERCENT)} of them, and rejects "
                f"{text(name, 'monitor', 'rejected', PERCENT)}. The AUROC of novelty is "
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
