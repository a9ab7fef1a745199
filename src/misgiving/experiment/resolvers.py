"""The functions that the config files call."""

import hashlib
import secrets
import sys
from collections.abc import Mapping
from typing import Any

from omegaconf import OmegaConf


def pick(key: str, choices: Mapping[str, Any], *otherwise: Any) -> Any:
    """`${pick:KEY,{a:1,b:2},DEFAULT}`: lets one recipe resolve for any model and data."""
    return choices.get(key, *otherwise) if otherwise else choices[key]


def sweep_name() -> str:
    """The same for the same command, so that a sweep that is started again finds its finished jobs."""
    return hashlib.sha256("\0".join(sys.argv[1:]).encode()).hexdigest()[:10]


def register() -> None:
    OmegaConf.register_new_resolver("pick", pick, replace=True)
    OmegaConf.register_new_resolver("sweep_name", sweep_name, replace=True, use_cache=True)
    OmegaConf.register_new_resolver("unique", lambda: secrets.token_hex(2), replace=True, use_cache=True)
