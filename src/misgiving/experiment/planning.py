"""All that a job will evaluate, gathered and checked before it trains."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from misgiving.data.account import left_out_lines
from misgiving.data.splits import Splits
from misgiving.decisions.assessment import SCORES
from misgiving.decisions.error_bound import fewest_labels
from misgiving.decisions.sequential import DriftTest
from misgiving.decisions.thresholds import Rates
from misgiving.detectors import Detector, PytorchOOD
from misgiving.errors import ConfigError, MissingDataError
from misgiving.experiment.score_table import OWN_COLUMNS
from misgiving.experiment.settings import Config, class_named, library_of, recipe_of
from misgiving.metrics.measurement import BAYESIAN_DETECTORS
from misgiving.shifts import EvaluationSet
from misgiving.shifts.base import paired_sample
from misgiving.shifts.noise import noise_sets
from misgiving.utils.console import say

_TOO_FEW_FOR_RARE_ALARMS = 10
_ALWAYS_SCORED = ("msp", *BAYESIAN_DETECTORS, *SCORES, "model", "monitor")


@dataclass(frozen=True)
class Plan:
    """`notes` name what is missing or unusual, for the console and the report."""

    sets: list[EvaluationSet]
    detectors: list[Detector]
    rates: Rates
    notes: list[str]


def _make(group: str, name: str, settings: dict[str, Any]) -> Any:
    options = {key: value for key, value in settings.items() if key != "_target_"}
    try:
        return class_named(settings["_target_"])(**options)
    except TypeError as error:
        raise ConfigError(f"A setting under {group}.{name} is wrong: {error}") from error


def _detector(name: str, settings: dict[str, Any]) -> Detector:
    """It goes by its key, so that one class can be compared with itself."""
    if name in (*OWN_COLUMNS, *_ALWAYS_SCORED):
        raise ConfigError(
            f"The name {name} is taken by a column that every run has. Choose another key under detector."
        )
    if settings["_target_"].endswith(PytorchOOD.__name__):
        settings = {"detector": name} | settings
    detector = _make("detector", name, settings)
    detector.name = name
    return detector


def _rates(settings: dict[str, Any], count: int, notes: list[str]) -> Rates:
    """A rate that the user left open is the usual one, or the least that the validation set allows."""
    usual, least = Rates(), 1 / (count + 1)
    floors = {"flag_rate": least, "reject_rate": least, "drift_rate": 0.05 * (count < _TOO_FEW_FOR_RARE_ALARMS)}
    chosen = {
        name: max(getattr(usual, name), floor) if settings[name] is None else settings[name]
        for name, floor in floors.items()
    }
    if raised := [
        f"{name} to {chosen[name]:.1%}"
        for name in floors
        if settings[name] is None and chosen[name] > getattr(usual, name)
    ]:
        notes.append(
            f"With only {count} validation inputs (the usual rates need 99), the monitor raises {' and '.join(raised)}."
        )
    rates = Rates(**chosen, window=settings["window"], coverage=settings["coverage"])
    rates = rates.changed(flag_rate=settings["flag_rate"], max_error=settings["max_error"])
    if rates.max_error is not None and count < fewest_labels(rates.max_error):
        raise ConfigError(
            f"monitor.max_error={rates.max_error:g} takes at least {fewest_labels(rates.max_error):,} validation "
            f"inputs even if all are right, but there are {count}. Raise it, or raise data.validation_share."
        )
    rates.check_enough(count)
    DriftTest.calibrate(np.zeros(count), rates.window, rates.drift_rate)
    return rates


def make_plan(config: Config, splits: Splits, overrides: list[str]) -> Plan:
    keys = [override.lstrip("+").split("=")[0] for override in overrides]
    sets, notes = [EvaluationSet("test", "clean", splits.test)], list(splits.account.notes)
    rates = _rates(config["monitor"], len(splits.val), notes)
    detectors = [_detector(name, settings) for name, settings in config.get("detector", {}).items()]
    detectors = [detector for detector in detectors if isinstance(splits.kind, detector.takes)]
    for name, settings in config.get("shift", {}).items():
        if name == config["data"]["name"] and settings.get("path") is None:
            raise ConfigError(f"shift={name} is the training data itself.")
        shift, is_named = (
            _make("shift", name, settings),
            any(key == "shift" or key.startswith(f"shift.{name}.") for key in keys),
        )
        if shift.needs_continuous_inputs and not splits.kind.continuous:
            if is_named:
                raise ConfigError(f"shift={name} does not apply to {splits.kind.name}.")
            continue
        try:
            sets += (new := shift.sets(name, splits, library_of(config)))
        except MissingDataError as error:
            if is_named:
                raise
            notes.append(f"The shift {name} is missing, and was left out. {error}")
            continue
        for source in (source for source in new if source.examples.left_out is not splits.test.left_out):
            notes += [f"{name}: {line}" for line in left_out_lines(source.examples.left_out)]
    if (
        len(splits.held_out)
        and config["data"]["held_out"]
        and "shift" not in keys
        and "held_out" not in config.get("shift", {})
    ):
        notes.append("Classes are held out, but are not tested as novel inputs. For that, add shift=held_out.")
    if recipe_of(config).thresholds_from == "test":
        notes.append(
            "The static and statistical thresholds were set on test data, as in the paper. The monitor's were not."
        )
    statistical, clean = config["statistical"], getattr(splits, config["recipe"]["thresholds_from"])
    sets.append(EvaluationSet("val", "calibration", splits.val))
    if splits.kind.continuous and statistical["sigmas"]:
        sample = paired_sample(clean, statistical["samples"])
        sets += noise_sets("threshold_noise", "calibration", sample, statistical["sigmas"])
    for note in notes:
        say(note)
    return Plan(sets, detectors, rates, notes)
