"""`misgiving train` and train.py."""

import os
import re
import sys
from argparse import ArgumentParser
from pathlib import Path
from unittest.mock import patch

import hydra
from hydra.core.config_store import ConfigStore
from hydra.errors import CompactHydraException

import misgiving
from misgiving.cli.mistyping import explained
from misgiving.errors import ConfigError
from misgiving.experiment import launchers
from misgiving.experiment.task import task

CONF = Path(misgiving.__file__).parent / "conf"
_PATH_OVERRIDE = re.compile(
    r"(\+*(?:[\w.]+\.(?:path|root|dir|source|files)|store|witness|warm_start|evaluate))=([^'\"$].*)", re.DOTALL
)
_NAMES_OVERRIDE = re.compile(
    r"(\+*(?:net\.classes|data\.(?:held_out|known|classes|channels|group|\w+_column)))=(.*)", re.DOTALL
)
_PLAIN_PATH = re.compile(r"(?!(?:true|false|inf|nan)$)[a-z/][\w/.-]*", re.ASCII | re.IGNORECASE)
_CHANGED_BY_PARSING = re.compile(
    r"(?<![^\[,\s])([+-]?[\d_]*\.\d[\d_]*|[+-]?\d[\d_]*\.?(?:e[+-]?\d+)?|true|false|inf|nan)(?![^],\s])", re.IGNORECASE
)


def _names_as_typed(argument: str) -> str:
    """Hydra would read the class 1.10 as 1.1, and 2024_01 as 202401."""
    if not (match := _NAMES_OVERRIDE.fullmatch(argument)) or "'" in match[2] or '"' in match[2]:
        return argument
    quoted = _CHANGED_BY_PARSING.sub(lambda name: name[0] if name[0].isdecimal() else f"'{name[0]}'", match[2])
    return f"{match[1]}={quoted}"


def _quoted(argument: str, sweep: bool) -> str:
    """Hydra's grammar stops at brackets and accents, and reads 2024_01 as a number. In a sweep, commas divide."""
    match = _PATH_OVERRIDE.fullmatch(argument)
    if not match or match[2] == "null" or argument in ("witness=true", "witness=false"):
        return _names_as_typed(argument)
    values = (value.replace("'", r"\'") for value in (match[2].split(",") if sweep else [match[2]]))
    return f"{match[1]}=" + ",".join(value if _PLAIN_PATH.fullmatch(value) else f"'{value}'" for value in values)


def _is_override(argument: str) -> bool:
    return argument.startswith("~") or ("=" in argument and not argument.startswith("-"))


def _offer_other_detectors(arguments: list[str]) -> None:
    """A name that has no config file is taken for one of pytorch-ood's. The job refuses it if there is none."""
    ours = {file.stem for file in (CONF / "detector").iterdir()}
    chosen = " ".join(word.partition("=")[2] for word in arguments if word.lstrip("+").startswith("detector="))
    for name in set(re.findall(r"\w+", chosen)) - ours:
        ConfigStore.instance().store(name, {name: {"_target_": "misgiving.detectors.PytorchOOD"}}, group="detector")


def train(arguments: list[str]) -> None:
    sweep = any(word in ("-m", "--multirun") or word.startswith(("sweep=", "launcher=")) for word in arguments)
    _offer_other_detectors(arguments)
    # Hydra reads sys.argv, and wants its overrides in one row.
    sys.argv = [sys.argv[0], *sorted((_quoted(argument, sweep) for argument in arguments), key=_is_override)]
    with (
        launchers.prepared(arguments),
        patch.dict(os.environ, HYDRA_FULL_ERROR="1"),  # else Hydra advises to add a mistyped key with a plus
        patch.object(ArgumentParser, "_check_help", create=True),  # it refuses one of Hydra 1.3's help texts
    ):
        try:
            hydra.main(str(CONF), "config", version_base="1.3")(task)()
        except CompactHydraException as error:
            raise ConfigError(explained(error, CONF)) from error
