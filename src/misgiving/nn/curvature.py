"""The Kronecker factors of the Gauss-Newton matrix (Martens and Grosse, 2015), and the posteriors that they give."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from misgiving.nn.gradients import Factored, Gradients, Summed
from misgiving.nn.posteriors import Kronecker, pieces
from misgiving.nn.products import inner_products


def curvature_directions(logits: Tensor, exact: bool, generator: torch.Generator) -> Tensor:
    """(directions, inputs, classes), whose outer products sum to diag p − p pᵀ.

    Unless `exact`, they are joined into one with random signs. That is right on average, and exactly so for an
    input that lies between two classes.
    """
    p = logits.detach().softmax(1)
    if exact:
        weights = p.sqrt() * torch.eye(p.shape[1]).to(p).unsqueeze(1)
    else:
        weights = p.sqrt() * (torch.randint(2, (1, *p.shape), generator=generator).to(p) * 2 - 1)
    return weights - weights.sum(2, keepdim=True) * p


def _second_moment(values: Tensor) -> Tensor:
    flat = values.flatten(0, -2).T.contiguous()
    return inner_products(flat, flat)


class Factors:
    """Sums for one weight matrix: of the outer products of its output's gradients, and of those of its inputs."""

    def __init__(self, weight: Tensor) -> None:
        sides = len(weight), weight.shape[1:].numel()
        dtype = torch.promote_types(weight.dtype, torch.float32)
        self.rows, self.columns = (weight.new_zeros(side, side, dtype=dtype) for side in sides)
        self.sources, self.swapped = 0, False

    def add(self, gradients: Gradients, count: int, with_sources: bool) -> None:
        """The sources are the same for each direction, and so are added only once."""
        for use in gradients.parts if isinstance(gradients, Summed) else [gradients]:
            assert isinstance(use, Factored)
            self.swapped = use.swapped
            for part in pieces(count, use.positions * use.groups * len(self.columns) // 4 + 1):
                self._add(use[part], with_sources)

    def _add(self, use: Factored, with_sources: bool) -> None:
        if with_sources or not use.swapped:
            moment, group = _second_moment(rows := use.rows()), len(self.rows) // use.groups
            # Each group reads inputs of its own, so the gradients of two groups count as independent.
            self.rows += (
                moment if use.groups == 1 else moment * torch.block_diag(*[moment.new_ones(group, group)] * use.groups)
            )
            self.sources += use.swapped * rows.shape[:2].numel()
        if with_sources or use.swapped:
            self.columns += _second_moment(columns := use.columns())
            self.sources += (not use.swapped) * columns.shape[:2].numel()


class Eigenbasis(NamedTuple):
    values: Tensor
    axes: Tensor

    @classmethod
    def of(cls, moment: Tensor) -> Eigenbasis:
        values, axes = torch.linalg.eigh(moment if moment.is_cuda else moment.cpu())
        return cls(values.clamp_min(0).to(moment), axes.to(moment))


@dataclass(eq=False)
class Curvature:
    """Of one layer: the product of `rows` and `columns` for its weights, and `rows` for its bias, if it has one."""

    rows: Eigenbasis
    columns: Eigenbasis
    has_bias: bool

    @classmethod
    def of(cls, factors: Factors, has_bias: bool, share_seen: float) -> Curvature:
        rows, columns = Eigenbasis.of(factors.rows / share_seen), Eigenbasis.of(factors.columns / factors.sources)
        return cls(rows, columns, has_bias and not factors.swapped)

    def log_evidence(self, precision: float, squared_norm: float) -> float:
        """The weights' part of the log marginal likelihood that depends on the prior's precision."""
        narrowing = (self.rows.values.outer(self.columns.values) / precision).log1p().sum()
        return -(precision * squared_norm + float(narrowing)) / 2

    def posterior(self, precision: Tensor) -> Kronecker:
        """Under a prior of this precision, or under one for each of several."""
        precision = precision.to(self.rows.values).unsqueeze(-1)
        of_weights = (self.rows.values.outer(self.columns.values) + precision.unsqueeze(-1)).reciprocal()
        return Kronecker(self.rows.axes, self.columns.axes, of_weights, self.has_bias / (self.rows.values + precision))
