"""Class Gaussians whose Mahalanobis distances stay finite and cheap, whatever the width or the number of samples.

A covariance S of n samples is shrunk to (1 − ρ) S + ρ (tr S / d) I, with the oracle-approximating ρ of Chen et al.
(2010). Past a rank limit the remaining eigenvalues are replaced by their mean, so that no direction is discarded.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from misgiving.nn.products import inner_products
from misgiving.utils.batches import in_blocks

CLASS_RANK, SHARED_RANK = 256, 512
_LEAST_SHRINKAGE = 1e-3
_NO_VARIANCE = 1e-12  # relative: one sample, or copies of one
_VALUES_AT_ONCE = 1 << 21


def principal_axes(rows: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """Up to `rank` leading eigenvalues, and eigenvectors as columns, of rowsᵀ rows / n, in float64."""
    count, width = rows.shape
    if min(count, width) > 2 * rank:
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            _, singular, vectors = torch.svd_lowrank(rows, rank + 16, niter=1)
        return singular[:rank].double().square() / count, vectors[:, :rank].double()
    rows = rows.double()
    values, vectors = torch.linalg.eigh(rows.T @ rows if width <= count else rows @ rows.T)
    values, vectors = values.flip(0)[:rank].clamp_min(0), vectors.flip(1)[:, :rank]
    if width > count:
        spanned = values > 1e-10 * values[0]
        values, vectors = values[spanned], rows.T @ vectors[:, spanned] / values[spanned].sqrt()
    return values / count, vectors


def _oracle_shrinkage(count: int, width: int, mean: float, mean_square: float) -> float:
    """From a covariance's mean variance, and the mean of its squared entries."""
    spread = (count + 1) * (mean_square - mean**2 / width)
    return min(1.0, max(_LEAST_SHRINKAGE, (mean_square + mean**2) / spread)) if spread > 0 else 1.0


def _whitening(centred: Tensor, usual_variance: float) -> tuple[Tensor, float]:
    """`_metric` where every axis is kept. That needs no eigenvalues, and a Cholesky factor is far cheaper."""
    count, width = centred.shape
    covariance = (centred.T @ centred).double() / count
    mean, identity = float(covariance.trace()) / width, torch.eye(width, dtype=torch.float64)
    if mean <= _NO_VARIANCE * usual_variance:
        return identity[:, :0], 1 / usual_variance
    shrinkage = _oracle_shrinkage(count, width, mean, float(covariance.square().mean()))
    factor = torch.linalg.cholesky(covariance.lerp_(mean * identity, shrinkage), upper=True)
    return torch.linalg.solve_triangular(factor, identity, upper=True), 0.0


def _metric(centred: Tensor, rank: int, usual_variance: float, shrinkage: float | None) -> tuple[Tensor, float]:
    """Axes A and a number f for which the squared distance is f‖x‖² − ‖xA‖², or ‖xA‖² if f is 0."""
    count, width = centred.shape
    if shrinkage is None and width <= min(rank, 2 * count):
        return _whitening(centred, usual_variance)
    values, vectors = principal_axes(centred, rank)
    trace, unspanned = float(torch.linalg.vector_norm(centred, dtype=torch.float64)) ** 2 / count, width - len(values)
    rest = max(0.0, trace - float(values.sum())) / unspanned if unspanned else 0.0
    mean = trace / width
    if mean <= _NO_VARIANCE * usual_variance:
        return vectors[:, :0], 1 / usual_variance
    if shrinkage is None:
        squares = (float(values.square().sum()) + unspanned * rest**2) / width**2
        shrinkage = _oracle_shrinkage(count, width, mean, squares)
    values = (1 - shrinkage) * values + shrinkage * mean
    if not unspanned:
        return vectors / values.sqrt(), 0.0
    inverse_floor = 1 / ((1 - shrinkage) * rest + shrinkage * mean)
    return vectors * (inverse_floor - 1 / values).clamp_min(0).sqrt(), inverse_floor


class Gaussians(nn.Module):
    """`means` (classes, d) are relative to `centre`. `axes` (classes or 1, rank, d) and `inverse_floor` give Σ⁻¹."""

    def __init__(self, centre: Tensor, means: Tensor, axes: Tensor, inverse_floor: Tensor) -> None:
        super().__init__()
        self.centre, self.means, self.axes = nn.Buffer(centre), nn.Buffer(means), nn.Buffer(axes)
        self.inverse_floor, self.has_floor = nn.Buffer(inverse_floor), bool(inverse_floor.any())
        projected_means = means @ axes[0].T if len(axes) == 1 else (axes @ means.unsqueeze(2)).squeeze(2)
        self._projected_means = nn.Buffer(projected_means)

    def tensors(self) -> dict[str, Tensor]:
        return {"centre": self.centre, "means": self.means, "axes": self.axes, "inverse_floor": self.inverse_floor}

    @classmethod
    def restore(cls, tensors: Mapping[str, Tensor]) -> Gaussians:
        return cls(tensors["centre"], tensors["means"], tensors["axes"], tensors["inverse_floor"])

    @classmethod
    def per_class(cls, features: Tensor, labels: Tensor, shrinkage: float | None = None) -> Gaussians:
        return cls._fit(features, labels, shrinkage, shared=False)

    @classmethod
    def shared(cls, features: Tensor, labels: Tensor, shrinkage: float | None = None) -> Gaussians:
        return cls._fit(features, labels, shrinkage, shared=True)

    @classmethod
    def _fit(cls, features: Tensor, labels: Tensor, shrinkage: float | None, shared: bool) -> Gaussians:
        centre = features.mean(0)
        rows = features[labels.argsort(stable=True)].sub_(centre)
        usual_variance = float(torch.linalg.vector_norm(rows)) ** 2 / rows.numel() or 1.0
        classes = rows.split(labels.unique(return_counts=True)[1].tolist())
        means = torch.stack([members.mean(0) for members in classes])
        for members, mean in zip(classes, means, strict=True):
            members.sub_(mean)
        groups, rank = ([rows], SHARED_RANK) if shared else (classes, CLASS_RANK)
        metrics = [_metric(group, rank, usual_variance, shrinkage) for group in groups]
        axes = torch.nn.utils.rnn.pad_sequence([axes.T.float() for axes, _ in metrics], batch_first=True)
        return cls(centre, means, axes, torch.tensor([floor for _, floor in metrics], dtype=torch.float64))

    def squared_distances(self, features: Tensor) -> Tensor:
        """(N, classes), in float64."""
        step = max(64, _VALUES_AT_ONCE // max(1, self.axes.shape[:2].numel(), self.axes.shape[2]))
        return torch.cat([self._squared_distances(rows - self.centre) for rows in in_blocks(features, step)])

    def precision_times_means(self) -> Tensor:
        """Σ⁻¹ μ_c as rows, in float64, where the classes share Σ."""
        along_axes = self._projected_means.double() @ self.axes[0].double()
        return self.inverse_floor * self.means - along_axes if self.has_floor else along_axes

    def _squared_distances(self, x: Tensor) -> Tensor:
        projected = inner_products(x, self.axes.flatten(0, 1))
        if len(self.axes) == 1:
            along_axes = _squared_euclidean(projected, self._projected_means)
        else:
            offsets = projected.view(x.shape[0], *self.axes.shape[:2]).sub_(self._projected_means)
            along_axes = torch.linalg.vector_norm(offsets, dim=2).double().square()
        if not self.has_floor:
            return along_axes
        floored = (self.inverse_floor * _squared_euclidean(x, self.means) - along_axes).clamp_min(0)
        return torch.where(self.inverse_floor > 0, floored, along_axes)


def _squared_euclidean(rows: Tensor, others: Tensor) -> Tensor:
    rows, others = rows.double(), others.double()
    norms = torch.linalg.vector_norm(rows, dim=1, keepdim=True).square() + others.square().sum(1)
    return torch.addmm(norms, rows, others.T, alpha=-2).clamp_min(0)
