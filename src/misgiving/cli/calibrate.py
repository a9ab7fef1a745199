"""`misgiving calibrate`."""

from argparse import Namespace

from misgiving.cli.inputs import FileScorer
from misgiving.cli.writers import refuse_existing
from misgiving.utils.console import say


def run(arguments: Namespace) -> None:
    if not arguments.overwrite:
        refuse_existing(arguments.output)
    scorer = FileScorer.of(arguments, in_time_order=True)
    monitor = scorer.monitor
    rates = monitor.calibration.rates.changed(arguments.flag_rate, arguments.reject_rate)
    monitor.calibrate_on(((names["id"].tolist(), result) for names, result in scorer.assess(arguments.inputs)), rates)
    monitor.save(arguments.output)
    say(f"Calibrated on {len(monitor.calibration.drift_test.reference):,} inputs. Bundle: {arguments.output}")
