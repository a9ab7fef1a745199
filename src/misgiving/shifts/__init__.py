"""Noise, attacks, corruptions and other data sets."""

from misgiving.shifts.attacks import Attack
from misgiving.shifts.base import EvaluationSet, Shift
from misgiving.shifts.controls import Controls
from misgiving.shifts.datasets import HeldOutClasses, LabelledData, NovelData, OfficialCorruptions, SpokenDigits
from misgiving.shifts.generated import GeneratedCorruptions
from misgiving.shifts.noise import GaussianNoise

__all__ = [
    "Attack",
    "Controls",
    "EvaluationSet",
    "GaussianNoise",
    "GeneratedCorruptions",
    "HeldOutClasses",
    "LabelledData",
    "NovelData",
    "OfficialCorruptions",
    "Shift",
    "SpokenDigits",
]
