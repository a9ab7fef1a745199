"""Gaussians over one weight matrix, and the variance gᵀΣg that each gives to an output with the gradient g."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TypeGuard

import torch
from torch import Tensor

from misgiving.nn.gradients import Factored, Gradients
from misgiving.nn.squares import sum_of_squares

_VALUES_AT_ONCE = 2**21  # so that a layer's gradients stay in the cache


def pieces(count: int, values_per_input: int) -> list[slice]:
    step = max(1, _VALUES_AT_ONCE // values_per_input)
    return [slice(start, start + step) for start in range(0, count, step)]


class Posterior(ABC):
    @abstractmethod
    def values_per_input(self, gradients: Gradients) -> int:
        """About how many the other two methods hold."""

    @abstractmethod
    def variance(self, gradients: Gradients) -> Tensor:
        """One for each input."""

    @abstractmethod
    def pair(self, gradients: Gradients) -> tuple[Tensor, Tensor]:
        """(inputs, length) each. The covariance of two outputs is the one's first times the other's second."""


@dataclass(eq=False)
class RowVariances(Posterior):
    """Independent weights, with one variance for each filter or output unit."""

    variances: Tensor
    columns: int

    def _has_few_positions(self, gradients: Gradients) -> TypeGuard[Factored]:
        """Whether working on the factors takes fewer operations than forming their product."""
        if not isinstance(gradients, Factored) or gradients.groups > 1:
            return False
        rows = len(self.variances)
        return gradients.positions * (rows + self.columns) < rows * self.columns

    def values_per_input(self, gradients: Gradients) -> int:
        rows = len(self.variances)
        return (
            gradients.positions * (rows + self.columns) if self._has_few_positions(gradients) else rows * self.columns
        )

    def variance(self, gradients: Gradients) -> Tensor:
        if self._has_few_positions(gradients):
            rows, columns = gradients.rows(), gradients.columns()
            return ((rows * self.variances) @ rows.mT * (columns @ columns.mT)).sum((1, 2))
        return sum_of_squares(gradients.whole(), -1).squeeze(-1) @ self.variances

    def pair(self, gradients: Gradients) -> tuple[Tensor, Tensor]:
        if self._has_few_positions(gradients):
            rows, columns = gradients.rows(), gradients.columns()
            if gradients.swapped:
                return columns.flatten(1), (rows @ (rows * self.variances).mT @ columns).flatten(1)
            return rows.flatten(1), (columns @ columns.mT @ (rows * self.variances)).flatten(1)
        whole = gradients.whole()
        return whole.flatten(1), (whole * self.variances.unsqueeze(1)).flatten(1)


def _has_one_position(gradients: Gradients) -> TypeGuard[Factored]:
    return isinstance(gradients, Factored) and gradients.positions == gradients.groups == 1 and not gradients.swapped


@dataclass(eq=False)
class Kronecker(Posterior):
    """Independent along the products of `row_axes` and `column_axes`, with `variances` of (rows, columns).

    The bias is independent along the `row_axes`. With a further first axis on both kinds of variances, `variance`
    answers for several priors at once, as (inputs, priors).
    """

    row_axes: Tensor
    column_axes: Tensor
    variances: Tensor
    bias_variances: Tensor

    def values_per_input(self, gradients: Gradients) -> int:
        rows, columns = self.variances.shape[-2:]
        return (
            (rows + columns) * self.bias_variances.shape[:-1].numel()
            if _has_one_position(gradients)
            else rows * columns
        )

    def variance(self, gradients: Gradients) -> Tensor:
        if _has_one_position(gradients):
            rows, columns = self._of_one_position(gradients)
            of_weights = ((columns.square() @ self.variances.mT) * rows.square()).sum(-1)
        else:
            of_weights = self.variances.flatten(-2) @ self._rotated(gradients).flatten(1).square().T
        return (of_weights + self.bias_variances @ self._of_bias(gradients).square().T).movedim(0, -1)

    def pair(self, gradients: Gradients) -> tuple[Tensor, Tensor]:
        if _has_one_position(gradients):
            rows, columns = self._of_one_position(gradients)
            return rows, rows * (columns.square() @ self.variances.T + self.bias_variances)
        both = torch.cat([self._rotated(gradients).flatten(1), self._of_bias(gradients)], 1)
        return both, both * torch.cat([self.variances.flatten(), self.bias_variances])

    def _of_one_position(self, gradients: Factored) -> tuple[Tensor, Tensor]:
        return gradients.rows()[:, 0] @ self.row_axes, gradients.columns()[:, 0] @ self.column_axes

    def _of_bias(self, gradients: Gradients) -> Tensor:
        return gradients.of_bias() @ self.row_axes

    def _rotated(self, gradients: Gradients) -> Tensor:
        rows, columns = self.variances.shape[-2:]
        if isinstance(gradients, Factored) and gradients.groups == 1 and gradients.positions < min(rows, columns):
            return (gradients.rows() @ self.row_axes).mT @ (gradients.columns() @ self.column_axes)
        return self.row_axes.T @ (gradients.whole() @ self.column_axes)
