"""`misgiving calibrate`."""

from argparse import Namespace

from misgiving.cli.inputs import Scorer
from misgiving.cli.writers import refuse_existing
from misgiving.console import say


def run(arguments: Namespace) -> None:
    if not arguments.overwrite:
        refuse_existing(arguments.output)
    scorer = Scorer.of(arguments, in_time_order=True)
    rates = {name: value for name in ("flag_rate", "reject_rate") if (value := getattr(arguments, name)) is not None}
    scorer.monitor.calibrate_on(((ids, result) for ids, _, result in scorer.assess(arguments.inputs)), **rates)
    scorer.monitor.save(arguments.output)
    say(f"Calibrated on {len(scorer.monitor.drift_test.reference):,} inputs. Bundle: {arguments.output}")
