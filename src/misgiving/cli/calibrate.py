"""`misgiving calibrate`."""

from argparse import Namespace

from misgiving.cli.inputs import FileScorer
from misgiving.cli.writers import refuse_existing
from misgiving.monitor.calibrating import Assessed
from misgiving.utils.console import say


def run(arguments: Namespace) -> None:
    if not arguments.overwrite:
        refuse_existing(arguments.output)
    scorer = FileScorer.of(arguments, in_time_order=True)
    monitor = scorer.monitor
    names = ("flag_rate", "reject_rate", "max_error", "coverage")
    rates = monitor.calibration.rates.changed(**{name: getattr(arguments, name) for name in names})
    if rates.max_error is not None or arguments.coverage is not None:
        monitor.calibrate_on(scorer.assess_labelled(arguments.inputs), rates)
    else:
        monitor.calibrate_on(
            (Assessed(ids["id"].tolist(), result) for ids, result in scorer.assess(arguments.inputs)), rates
        )
    monitor.save(arguments.output)
    say(f"Calibrated on {len(monitor.calibration.drift_test.reference):,} inputs. Bundle: {arguments.output}")
    if promise := monitor.calibration.from_labels.promise:
        say(f"Promise: {promise}.")
    flagged = "" if promise else f"flags {rates.flag_rate:.1%} and "
    say(f"Of inputs like these, it {flagged}rejects {rates.reject_rate:.1%}. Other rates stay as they were.")
