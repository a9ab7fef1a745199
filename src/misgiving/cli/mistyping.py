"""Says what a mistyped setting was probably meant to be."""

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from hydra.errors import CompactHydraException, OverrideParseException
from omegaconf import OmegaConf

from misgiving.utils.console import listing


def _keys(settings: Any, prefix: str) -> Iterator[str]:
    for key, value in settings.items():
        if key not in ("defaults", "hydra") and not str(key).startswith("_"):
            yield from _keys(value, f"{prefix}{key}.") if isinstance(value, dict) and value else [f"{prefix}{key}"]


def _homes(conf: Path) -> dict[str, list[str]]:
    """Every setting, with the choices that bring it, such as model=envdp."""
    homes: dict[str, list[str]] = {group.name: [] for group in conf.iterdir() if group.is_dir()}
    for file in sorted([*conf.glob("*.yaml"), *conf.glob("*/*.yaml")]):
        group, text = file.parent.name, file.read_text("utf-8")
        package = re.match(r"# @package (\S+)", text)
        prefix = (
            ""
            if file.parent == conf or (package and package[1] == "_global_")
            else f"{package[1] if package else group}."
        )
        for key in _keys(OmegaConf.to_container(OmegaConf.create(text)), prefix):
            homes.setdefault(key, []).extend([f"{group}={file.stem}"] * key.startswith(f"{group}."))
    return homes


def _nearest(word: str, known: Iterable[str]) -> str | None:
    """A key without its group, such as `epochs`, finds its way too."""
    keys = sorted(known, key=len)
    same_end = [key for key in keys if key.rpartition(".")[2] == word.rpartition(".")[2]]
    by_end = {key.rpartition(".")[2]: key for key in reversed(keys)}
    near_end = [by_end[end] for end in get_close_matches(word.rpartition(".")[2], by_end, 1, 0.75)]
    same_letters = [key for key in keys if sorted(key) == sorted(word)]
    guesses = same_letters, get_close_matches(word, keys, 1, 0.85), same_end, near_end, get_close_matches(word, keys, 1)
    return next((found[0] for found in guesses if found), None)


def explained(error: CompactHydraException, conf: Path) -> str:
    message = str(error)
    if choice := re.search(r"Could not find '(\w+)/([^']+)'", message):
        group, name = choice.groups()
        choices = sorted(file.stem for file in (conf / group).glob("*.yaml"))
        guess = f"Did you mean {group}={nearest}? " if (nearest := _nearest(name.lower(), choices)) else ""
        return f"There is no {group} named {name!r}. {guess}Choose from {listing(choices)}."
    if setting := re.search(r"Could not override '([^']+)'", message):
        key, homes = setting[1], _homes(conf)
        if homes.get(key):
            return f"The setting {key} exists only with {' or '.join(homes[key][:4])}."
        if nearest := _nearest(key, homes.keys() - {key}):
            return f"There is no setting {key}. Did you mean {nearest}?"
        return f"There is no setting {key}. `misgiving train --cfg job` lists them, and +{key}=... adds a new one."
    if isinstance(error, OverrideParseException):
        return (
            f"Cannot read {error.override}. Quote values that hold spaces, accents or signs, and the whole argument "
            "too, as in \"data.held_out=['a&b',c]\"."
        )
    return "\n".join([message, *str(error.__cause__ or "").splitlines()[:1]])
