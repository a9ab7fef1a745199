"""What a report says first, and what it must not leave unsaid."""

from collections.abc import Iterator
from itertools import islice
from math import floor, log10

from misgiving.metrics.paired import FEWEST_CASES
from misgiving.metrics.standings import LEVEL, Gap
from misgiving.report.contests import BASELINE, Contest, Entry
from misgiving.report.standings import figure_of, p_text
from misgiving.report.study import Study
from misgiving.report.table import PERCENT
from misgiving.report.variant import Variant
from misgiving.utils.console import listing

Line = tuple[str, str]

_RARER_KIND = {"accuracy": "inputs", "errors": "wrong (or right) answers", "novel": "novel (or clean) inputs"}
_ATTACKS = ("fgsm", "pgd")
_TIES_NAMED, _FAILURES_NAMED = 3, 3
_NOTABLE_SHARE = 0.05  # of a set, accepted although novel, or wrong beyond the share on clean data
_FEW_SEEDS = "Among so many methods, it takes more seeds to call that a win."
_NOTABLY_MORE = 4  # times the allowed rate


def _accuracy(variant: Variant) -> str:
    count, classes = variant.mean("test", "model", "count"), len(variant.runs[0].record.classes)
    return (
        f"The model is right on {variant.text('test', 'model', 'accuracy', '.2%')} of {count:,.0f} clean test inputs, "
        f"and on {variant.text('test', 'model', 'lowest_recall', PERCENT)} in the worst of {classes:,} classes."
    )


def _acceptance(variant: Variant) -> str:
    accepted, flagged, rejected = (
        variant.text("test", "monitor", x, PERCENT) for x in ("accepted", "flagged", "rejected")
    )
    count, wrong = (variant.mean("test", "monitor", f"accepted_{x}") for x in ("count", "error_count"))
    opening = f"The monitor flags {flagged}, rejects {rejected} and accepts {accepted}."
    if not count > 0:  # none, or a run of release 0.1
        return opening
    share = variant.text("test", "monitor", "accepted_error", ".2%")
    return f"{opening} Of the accepted answers, {share} are wrong ({wrong:,.0f} of {count:,.0f})."


def _slipping_through(variant: Variant, name: str) -> float:
    """The share of all the set's inputs that are accepted and wrong."""
    return variant.mean(name, "monitor", "accepted_error_count") / variant.mean(name, "model", "count")


def _failures(variant: Variant) -> Iterator[str]:
    """Novel inputs come first, and then shifts by the share of wrong answers that they get through."""
    for name in sorted(variant.names("novel"), key=lambda name: -variant.mean(name, "monitor", "accepted")):
        if (accepted := variant.mean(name, "monitor", "accepted")) >= _NOTABLE_SHARE:
            yield f"It accepts {accepted:.0%} of the novel inputs from {name}."
    least, named = _NOTABLE_SHARE + _slipping_through(variant, "test"), set()
    sets = [
        entry for entry in variant.sets("corrupted", "perturbed") if _slipping_through(variant, entry.name) >= least
    ]
    # Natural shifts come before noise and attacks, of which each is named by its worst level.
    for entry in sorted(sets, key=lambda entry: (entry.role == "perturbed", -_slipping_through(variant, entry.name))):
        if (kind := entry.shift or entry.name) not in named:
            named.add(kind)
            wrong, accepted = (variant.mean(entry.name, "monitor", x) for x in ("accepted_error", "accepted"))
            where = f"Under the attack {entry.name}" if kind.startswith(_ATTACKS) else f"On {entry.name}"
            yield f"{where} it accepts {accepted:.0%}, of which {wrong:.0%} are wrong."
    rates, stopped = variant.runs[0].record.rates, variant.mean("test", "monitor", "highest_right_stopped")
    if stopped > _NOTABLY_MORE * ((rates["flag_rate"] or 1) + (rates["reject_rate"] or 0)):
        yield f"In one class it stops {stopped:.0%} of the right answers."


def _where_it_fails(variant: Variant) -> str:
    sentences = list(islice(_failures(variant), _FAILURES_NAMED))
    if not sentences and variant.names("corrupted", "perturbed"):
        sentences.append("No tested shift gets many more wrong answers accepted than clean data does.")
    if not variant.names("novel"):
        sentences.append("Inputs of unseen classes were not tested; shift=held_out does that.")
    return " ".join(sentences) or f"It accepts under {_NOTABLE_SHARE:.0%} of each novel set."


def _chance(gap: Gap) -> str:
    p = p_text(gap.p)
    return f"p {p[0]} {p[1:]}" if p.startswith("<") else f"p = {p}"


def _size(gap: Gap, scale: int = 1, decimals: int = 4) -> str:
    """With more decimals, where a small gap would read as none."""
    size = scale * abs(gap.value)
    return f"{size:.{max(decimals, -floor(log10(size))) if size > 0 else decimals}f}"


def _gap_text(contest: Contest, gap: Gap) -> str:
    return f"{_size(gap, 100, 2)} points" if contest.task == "accuracy" else _size(gap)


def _outcome(contest: Contest) -> str:
    first, second = contest.entries[:2]
    figure = figure_of(contest, first)
    name, metric, best = contest.name_of(first), contest.metric_title, contest.best
    assert second.to_best is not None
    if contest.cases < FEWEST_CASES:
        return f"With only {contest.cases} {_RARER_KIND[contest.task]}, the methods cannot be told apart."
    lead = f"{metric} {figure}, {_gap_text(contest, second.to_best)} ahead of {contest.name_of(second)}"
    if contest.has_winner:
        return f"{name} wins with {lead} ({_chance(second.to_best)})."
    if len(best) == 1:
        return f"{name} leads with {lead}. {_FEW_SEEDS}"
    tied = listing([contest.name_of(entry) for entry in best[1:]], _TIES_NAMED - contest.has_several_models)
    text = f"A tie: {name} has the best {metric}, {figure}, but does not clearly beat {tied}."
    if unsettled := sum(entry.to_best.p_inputs < LEVEL for entry in best[1:] if entry.to_best):
        text += f" It beats {unsettled} of them on these test inputs, so more seeds may settle that."
    return text


def _against_baseline(contest: Contest, entry: Entry | None) -> str:
    if entry is None or contest.cases < FEWEST_CASES or (gap := entry.to_baseline) is None:
        return ""
    if not gap.is_likely:
        return f" {entry.detector} ties with {BASELINE}."
    relation = "beats" if gap.value > 0 else "is behind"
    chance = _chance(gap) if gap.is_real else "likely, but not certain with so few seeds"
    return f" {entry.detector} {relation} {BASELINE} by {_size(gap)} AUROC ({chance})."


def of_the_monitor(variant: Variant) -> list[Line]:
    lines = [("Accuracy", _accuracy(variant)), ("What is accepted", _acceptance(variant))]
    if promise := variant.runs[0].record.promise:
        lines.append(("The promise", f"{promise[0].upper()}{promise[1:]}."))
    return [*lines, ("Where the monitor fails", _where_it_fails(variant))]


def shipped_score(contest: Contest) -> str:
    return "novelty" if contest.task == "novel" else "risk"


def of_the_contests(study: Study) -> list[Line]:
    """For one model, the score that its bundle ships is set against the baseline; for several, the best one is."""
    lines = []
    for contest in study.contests:
        shown = contest.entries[0] if contest.has_several_models else contest.entry_of(shipped_score(contest))
        lines.append((contest.title, _outcome(contest) + _against_baseline(contest, shown)))
    return lines


def _acceptance_over(study: Study) -> Line:
    def span(name: str, metric: str) -> str:
        shares = [share for variant in study.variants for share in variant.values(name, "monitor", metric)] or [0.0]
        return " to ".join(dict.fromkeys(format(end(shares), PERCENT) for end in (min, max)))

    novel = [f"{span(name, 'accepted')} of {name}" for name in study.having("novel")]
    text = f"The monitors accept {span('test', 'accepted')} of the clean test inputs"
    text += f", and {span('test', 'accepted_error')} of those are wrong."
    return "What is accepted", text + f" Of novel inputs they accept {listing(novel, _FAILURES_NAMED)}." * bool(novel)


def headline(study: Study) -> list[Line]:
    """A heading and a few sentences for each question."""
    if len(study.variants) == 1:
        return of_the_monitor(study.variants[0]) + of_the_contests(study)
    return [*of_the_contests(study), _acceptance_over(study)]


def how_to_read(study: Study) -> str:
    seeds = "other test inputs and for other seeds"
    if all(len(variant.seeds) == 1 for variant in study.variants):
        seeds = "other test inputs; with one seed, another training run may still differ"
    return (
        f"risk and novelty are the monitor's scores, and {BASELINE} is the model's own doubt. AUROC is the chance "
        "that an error or a novel input scores higher than a good one. AUGRC is the share of inputs that are kept and "
        f"wrong, averaged over all thresholds. A lead counts if, at a level of {LEVEL:.0%} for each task, it would "
        f"hold for {seeds}. Brackets hold 95% intervals, and ± is the standard deviation over seeds."
    )


def warnings(study: Study) -> list[str]:
    """Missing shifts and other limits of these runs."""
    return list(dict.fromkeys(note for run in study.runs for note in run.record.notes))


def not_applicable(study: Study) -> list[str]:
    return list(
        dict.fromkeys(
            f"{detector} does not apply to {run.config['model']['name']}: {reason}."
            for run in study.runs
            for detector, reason in run.record.not_applicable.items()
        )
    )
