"""Saves commands the seconds that Python's garbage collector spends on the libraries, at the start and at the end."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from types import ModuleType

_BUFFERED_FILES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


def import_quickly(name: str) -> ModuleType:
    """An import makes a million objects and hardly any garbage."""
    if name in sys.modules:
        return sys.modules[name]
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.freeze()
        gc.unfreeze()  # the two move all objects to the oldest generation, which is seldom searched
        gc.enable()


@contextmanager
def without_teardown() -> Iterator[None]:
    """After a success, the process ends once its threads and exit handlers have, and leaves the modules as they are."""
    atexit.register(_leave)  # before all others, so that it runs last
    try:
        yield
    except BaseException:
        atexit.unregister(_leave)
        raise


def _leave() -> None:
    with suppress(OSError):  # Python's own ending will meet it again, and report it
        for file in [found for found in gc.get_objects() if type(found) in _BUFFERED_FILES]:
            with suppress(ValueError):  # it is closed
                file.flush()
        os._exit(0)
