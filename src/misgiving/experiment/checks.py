"""Checks the settings that no constructor sees before training, so that a slip does not cost a run."""

from collections.abc import Callable
from functools import reduce
from operator import getitem
from typing import Any

from misgiving.errors import ConfigError

Rule = tuple[str, Callable[[Any], bool]]

_COUNT: Rule = "a whole number from 0", lambda value: type(value) is int and 0 <= value < 2**32
_POSITIVE: Rule = "a whole number from 1", lambda value: type(value) is int and value > 0
_SHARE: Rule = "a number between 0 and 1", lambda value: isinstance(value, float) and 0 < value < 1
_FLAG: Rule = "true or false", lambda value: isinstance(value, bool)
_SIZE: Rule = "null or a number above 0", lambda value: value is None or (type(value) in (int, float) and value > 0)


def _one_of(*choices: str) -> Rule:
    return f"one of {', '.join(choices)}", lambda value: value in choices


_RULES = {
    "seed": _COUNT,
    "data.download": _FLAG,
    "data.family": _one_of("mnist", "cifar10", "audio", "eeg"),
    "data.sample_rate": _SIZE,
    "data.seconds": _SIZE,
    "data.split_seed": _COUNT,
    "data.test_share": _SHARE,
    "data.train_share": ("above 0 and up to 1", lambda value: type(value) in (int, float) and 0 < value <= 1),
    "data.validation_share": _SHARE,
    "logger.mode": _one_of("offline", "online", "disabled"),
    "monitor.ablation": _FLAG,
    "monitor.coreset": _SIZE,
    "monitor.novelty": _one_of("all", "texture"),
    "monitor.references": _POSITIVE,
    "statistical.confidence": _SHARE,
    "streams.count": _COUNT,
    "streams.length": _POSITIVE,
    "trainer.num_nodes": _POSITIVE,
}


def check_settings(config: dict[str, Any]) -> None:
    for key, (wanted, holds) in _RULES.items():
        if not holds(value := reduce(getitem, key.split("."), config)):
            raise ConfigError(f"{key} must be {wanted}, not {value!r}.")
