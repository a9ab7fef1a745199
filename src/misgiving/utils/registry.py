"""Classes that bundles and settings name, and that other packages can add to."""

from functools import cache
from importlib.metadata import entry_points
from typing import Any

from misgiving.errors import ConfigError


@cache
def _load_plugins() -> None:
    """Only installed packages can register: a name in a bundle never causes an import."""
    for plugin in entry_points(group="misgiving.plugins"):
        plugin.load()


class Registry[T: type[Any]]:
    """Classes by their attribute `name`. `noun` says what they are, in messages."""

    def __init__(self, noun: str, *built_in: T) -> None:
        self.noun = noun
        self._classes = {entry.name: entry for entry in built_in}

    def register(self, entry: T) -> T:
        """Add a class. It can be used as a decorator."""
        if self._classes.setdefault(entry.name, entry) is not entry:
            raise ConfigError(f"There is a {self.noun} named {entry.name!r} already.")
        return entry

    def all(self) -> list[T]:
        _load_plugins()
        return list(self._classes.values())

    def __getitem__(self, name: str) -> T:
        if name not in self._classes:
            _load_plugins()
        if name not in self._classes:
            raise ConfigError(
                f"There is no {self.noun} named {name!r}, only {', '.join(self._classes)}. "
                "If it comes from another package, install or import that first."
            )
        return self._classes[name]
