"""Libraries that only some jobs need."""

from importlib import import_module
from types import ModuleType

from misgiving.errors import ConfigError


def require(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise ConfigError(f"This needs an extra: pip install 'misgiving[{extra}]'") from error
