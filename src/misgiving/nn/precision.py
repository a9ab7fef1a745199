"""Arithmetic that gives the same answers on any device."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor


def in_float64(x: Tensor) -> Tensor:
    """Differentiable. The result lies on the CPU unless `x` is on CUDA, since Apple's MPS has no float64."""
    return (x if x.is_cuda else x.cpu()).double()


class _WithoutTF32:
    """The switches belong to the whole process, so the last thread to leave puts them back."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._before: list[tuple[Any, str]] = []

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                backends: Any = torch.backends
                switches = backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul
                self._before = [(switch, switch.fp32_precision) for switch in switches]
                for switch in switches:
                    switch.fp32_precision = "ieee"
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                for switch, precision in [] if self._users else self._before:
                    switch.fp32_precision = precision


without_tf32 = _WithoutTF32()
