"""Notices when a user's model is no longer the one that a monitor was fitted to."""

from itertools import chain

import torch
from torch import Tensor, nn

from misgiving.errors import ModelError
from misgiving.utils.tensors import fingerprint

_VALUES_WATCHED = 16  # of each tensor


def _some_values(x: Tensor) -> Tensor:
    """A view, so it follows changes that are made through `.data`, which torch does not count."""
    step = x.numel() // _VALUES_WATCHED if x.numel() * x.itemsize <= x.untyped_storage().nbytes() else 0
    return x.detach().as_strided([min(_VALUES_WATCHED, x.numel())], [max(step, int(x.is_contiguous()))])


class WeightWatch:
    """Takes microseconds for each check, and reads all weights only after a sign of change."""

    def __init__(self, model: nn.Module) -> None:
        self.model, self.fingerprint = model, fingerprint(model.state_dict())
        self._remember()

    def _remember(self) -> None:
        modules = [module for module in self.model.modules() if not isinstance(module, torch.jit.ScriptModule)]
        # Going through named_parameters() each time would cost as much as a small network's pass.
        tables = [
            table for module in modules for table in (module._modules, module._parameters, module._buffers) if table
        ]
        tensors = [
            x
            for x in chain(self.model.parameters(), self.model.buffers())
            if x.is_floating_point() and x.layout == torch.strided and x.numel()
        ]
        views = [_some_values(x) for x in tensors if x.device == tensors[0].device]
        self._watched = tables, tensors, views, _marks(tables, tensors), torch.cat(views) if views else None

    def has_moved(self) -> bool:
        """Whether the same weights now lie elsewhere. Raises ModelError if they differ."""
        tables, tensors, views, marks, values = self._watched
        if _marks(tables, tensors) == marks and (values is None or torch.equal(torch.cat(views), values)):
            return False
        self.check_all()
        self._remember()
        return True

    def check_all(self) -> None:
        if fingerprint(self.model.state_dict()) != self.fingerprint:
            raise ModelError(
                "The model's weights have changed since the monitor was fitted, so its thresholds no longer hold. "
                "Fit it again. (Calling a model in train mode also changes its batch-norm statistics.)"
            )


def _marks(tables: list[dict], tensors: list[Tensor]) -> list[int]:
    objects = [id(value) for table in tables for value in table.values()]
    return objects + [x.data_ptr() + (0 if x.is_inference() else x._version << 64) for x in tensors]
