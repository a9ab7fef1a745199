"""The functions that the config files call."""

import hashlib
import secrets
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf


def pick(key: str, choices: Mapping[str, Any], *otherwise: Any) -> Any:
    """`${pick:KEY,{a:1,b:2},DEFAULT}`: lets one recipe resolve for any model and data."""
    return choices.get(key, *otherwise) if otherwise else choices[key]


def sweep_name() -> str:
    """The same for the same command, so that a sweep that is started again finds its finished jobs."""
    return hashlib.sha256("\0".join(sys.argv[1:]).encode()).hexdigest()[:10]


def family_of(path: str | None) -> str:
    """Which of the recipe's settings suit a user's own files."""
    from misgiving.data.readers import kind_of  # slow to import

    kind = "images" if path is None else kind_of(Path(str(path)))
    return "cifar10" if kind == "images" else kind


def register() -> None:
    OmegaConf.register_new_resolver("pick", pick, replace=True)
    OmegaConf.register_new_resolver("family_of", family_of, replace=True)
    OmegaConf.register_new_resolver("sweep_name", sweep_name, replace=True, use_cache=True)
    OmegaConf.register_new_resolver("unique", lambda: secrets.token_hex(2), replace=True, use_cache=True)
