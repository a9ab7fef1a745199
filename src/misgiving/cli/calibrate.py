"""`misgiving calibrate`."""

from argparse import Namespace

from misgiving.cli.inputs import Scorer
from misgiving.console import say
from misgiving.errors import ConfigError


def run(arguments: Namespace) -> None:
    if arguments.output.exists() and not arguments.overwrite:
        raise ConfigError(f"{arguments.output} exists. Choose another name, or pass --overwrite.")
    scorer = Scorer.of(arguments, in_time_order=True)
    rates = {name: value for name in ("flag_rate", "reject_rate") if (value := getattr(arguments, name)) is not None}
    scorer.monitor.calibrate_on(((ids, result) for ids, _, result in scorer.assess(arguments.inputs)), **rates)
    scorer.monitor.save(arguments.output)
    say(f"Calibrated on {len(scorer.monitor.drift_test.reference):,} inputs. Bundle: {arguments.output}")
