"""Which positions of a batch of sequences are real, and which only fill it up."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from misgiving.utils.batches import Inputs, columns_of, first_column, map_columns, take


@dataclass(frozen=True)
class Padding:
    """The input `column` has `value` at padded positions along `axis`. Without a value, it holds the lengths."""

    column: str
    value: float | None
    axis: int = 1

    def describe(self) -> str:
        place = f"input {self.column}" if self.column.isdigit() else self.column
        return f"lengths are in {place}" if self.value is None else f"padding is where {place} is {self.value:g}"

    def mask(self, inputs: Inputs) -> Tensor | None:
        """N × positions, true where there is no padding. It is None for a batch without the column."""
        marks, sequences = columns_of(inputs).get(self.column), first_column(inputs)
        if not (isinstance(marks, Tensor) and isinstance(sequences, Tensor)):
            return None
        if self.value is None:
            return torch.arange(sequences.shape[self.axis], device=marks.device) < marks.unsqueeze(1)
        real = (marks != self.value).movedim(self.axis, 1)
        real = real.flatten(2).any(2) if real.dim() > 2 else real
        before_the_end = real.flip(1).cumsum(1).flip(1) > 0
        # A signal may well begin with zeros, while tokens can be padded on either side.
        is_signal = marks is sequences and marks.is_floating_point()
        return before_the_end if is_signal else before_the_end & (real.cumsum(1) > 0)

    def rows(self, inputs: Inputs, count: int) -> Iterator[Inputs]:
        """Each input as a batch of its own, without padding."""
        masks = self.mask(inputs)
        for row in range(count):
            one = take(inputs, slice(row, row + 1))
            yield one if masks is None or not masks[row].any() else self._trimmed(one, masks[row])

    def _trimmed(self, one: Inputs, mask: Tensor) -> Inputs:
        kept = mask.nonzero()[:, 0]

        def trimmed(column: object) -> object:
            is_sequence = isinstance(column, Tensor) and column.shape[self.axis : self.axis + 1] == mask.shape
            return column.index_select(self.axis, kept) if isinstance(column, Tensor) and is_sequence else column

        return map_columns(trimmed, one)


def stated_padding(inputs: Inputs, model: nn.Module) -> Padding | None:
    """From a mask or lengths among the inputs, or from the padding token that the model declares."""
    (_, sequences), *others = columns_of(inputs).items()
    if not isinstance(sequences, Tensor) or sequences.dim() < 2:
        return None
    for name, column in others:
        if isinstance(column, Tensor) and (padding := _marked_by(name, column, sequences)):
            return padding
    if sequences.is_floating_point() or sequences.dim() > 2:
        return None
    tokens = [getattr(getattr(module, "config", None), "pad_token_id", None) for module in model.modules()]
    tokens += [getattr(module, "padding_idx", None) for module in model.modules()]
    return next((Padding(next(iter(columns_of(inputs))), token) for token in tokens if isinstance(token, int)), None)


def _is_filled_up(sequences: Tensor, lengths: Tensor, axis: int) -> bool:
    """A category or a month can reach an axis's size by chance, but then real values lie past it."""
    past = torch.arange(sequences.shape[axis], device=lengths.device) >= lengths.unsqueeze(1)
    return len(sequences.movedim(axis, 1)[past].unique()) <= 1


def _marked_by(name: str, column: Tensor, sequences: Tensor) -> Padding | None:
    axes = range(1, sequences.dim())
    if column.dim() == 1 and not column.is_floating_point() and column.min() > 0:
        exact = [axis for axis in axes if sequences.shape[axis] == column.max()]
        exact = [axis for axis in exact if "len" in name.lower() or _is_filled_up(sequences, column, axis)]
        fitting = [axis for axis in axes if sequences.shape[axis] >= column.max() and "len" in name.lower()]
        return next((Padding(name, None, axis) for axis in exact + fitting), None)
    if column.dim() != 2 or column.shape[1] not in sequences.shape[1:] or not ((column == 0) | (column == 1)).all():
        return None
    if "mask" not in name.lower() and not (name.isdigit() and column.any()):
        return None
    # torch's own padding masks are true at the padding. The longest input has none, and shows which way this one is.
    unpadded = column[(column == column[:, :1]).all(1)]
    real = bool(unpadded[0, 0]) if len(unpadded) else "pad" not in name.lower()
    return Padding(name, int(not real))


def apparent_padding(inputs: Inputs) -> Padding | None:
    """From sequences that end in runs of one value, of different lengths."""
    name, x = next(iter(columns_of(inputs).items()))
    if not isinstance(x, Tensor) or x.dim() not in (2, 3) or (x.dim() == 3 and not x.is_floating_point()):
        return None
    if x.is_complex() or not x.numel():
        return None
    value = 0 if x.is_floating_point() else int(x[:, -1].cpu().mode().values)
    for padding in (Padding(name, value, axis) for axis in range(1, x.dim())):
        mask = padding.mask(inputs)
        assert mask is not None
        if len(mask.sum(1).unique()) > 1 and (x.is_floating_point() or (x[mask] != value).all()):
            return padding
    return None
