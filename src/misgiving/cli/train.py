"""`misgiving train` and train.py."""

import re
import sys
from pathlib import Path

import hydra

import misgiving
from misgiving.experiment import launchers
from misgiving.experiment.task import task

CONF = Path(misgiving.__file__).parent / "conf"
_PATH_OVERRIDE = re.compile(r"(\+*(?:[\w.]+\.(?:path|root|dir)|store|warm_start|evaluate))=([^'\"$].*)", re.DOTALL)


def _quoted(argument: str, sweep: bool) -> str:
    """Hydra's grammar stops at brackets and accents, which people's folder names have. In a sweep, commas divide."""
    match = _PATH_OVERRIDE.fullmatch(argument)
    if not match or match[2] == "null":
        return argument
    values = (value.replace("'", r"\'") for value in (match[2].split(",") if sweep else [match[2]]))
    return f"{match[1]}=" + ",".join(
        value if re.fullmatch(r"[\w/.-]+", value, re.ASCII) else f"'{value}'" for value in values
    )


def _is_override(argument: str) -> bool:
    return argument.startswith("~") or ("=" in argument and not argument.startswith("-"))


def train(arguments: list[str]) -> None:
    sweep = any(word in ("-m", "--multirun") or word.startswith(("sweep=", "launcher=")) for word in arguments)
    launchers.prepare(arguments)
    # Hydra reads sys.argv, and wants its overrides in one row.
    sys.argv = [sys.argv[0], *sorted((_quoted(argument, sweep) for argument in arguments), key=_is_override)]
    hydra.main(str(CONF), "config", version_base="1.3")(task)()
