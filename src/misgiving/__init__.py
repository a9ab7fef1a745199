"""Says when not to trust a classifier."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from misgiving.errors import MisgivingError
    from misgiving.features.outputs import Outputs
    from misgiving.inputs import Waveforms
    from misgiving.monitor import Monitor, load
    from misgiving.monitor.laplace import laplace
    from misgiving.nn import convert
    from misgiving.utils.allocator import keep_freed_memory

__all__ = ["MisgivingError", "Monitor", "Outputs", "Waveforms", "convert", "keep_freed_memory", "laplace", "load"]

_HOMES = {
    "MisgivingError": "errors",
    "Monitor": "monitor",
    "Outputs": "features.outputs",
    "Waveforms": "inputs",
    "convert": "nn",
    "keep_freed_memory": "utils.allocator",
    "laplace": "monitor.laplace",
    "load": "monitor",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `misgiving --help` does not wait for torch.
    if name not in _HOMES:
        raise AttributeError(f"module 'misgiving' has no attribute {name!r}")
    return getattr(import_module(f"misgiving.{_HOMES[name]}"), name)
