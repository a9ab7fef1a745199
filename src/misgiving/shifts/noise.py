"""Gaussian noise."""

from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor, nn

from misgiving.data.examples import Examples
from misgiving.data.library import Library
from misgiving.data.splits import Splits
from misgiving.runs.record import Role
from misgiving.shifts.base import Batch, EvaluationSet, Shift, paired_sample, rising


def _unit_noise(batch: Batch) -> Tensor:
    return torch.randn(batch.x.shape, generator=torch.Generator().manual_seed(batch.start)).to(batch.x)


def _with_deviation(sigma: float, classifier: nn.Module, batch: Batch) -> Tensor:
    return batch.x + sigma * batch.kind.value_range(batch.x) * _unit_noise(batch)


def _with_snr(decibels: float, classifier: nn.Module, batch: Batch) -> Tensor:
    signal = batch.kind.without_offset(batch.x).square().mean(tuple(range(1, batch.x.dim())), keepdim=True).sqrt()
    return batch.x + signal * 10 ** (-decibels / 20) * _unit_noise(batch)


def _clipped(source: EvaluationSet, classifier: nn.Module, batch: Batch) -> Tensor:
    assert source.perturb is not None
    return source.perturb(classifier, batch).clamp(*batch.kind.bounds)


def noise_sets(name: str, role: Role, examples: Examples, sigmas: list[float]) -> list[EvaluationSet]:
    return [
        EvaluationSet(f"{name}/sigma={sigma:g}", role, examples, name, sigma, partial(_with_deviation, sigma))
        for sigma in rising(sigmas)
    ]


@dataclass
class GaussianNoise(Shift):
    """At each signal-to-noise ratio in `snr` (dB) or, if they are given, at each of the deviations `sigmas`.

    With `clip`, pixels stay within their range, as those of any file do. The Bayesian paper does not clip them.
    """

    needs_continuous_inputs = True

    snr: list[float]
    sigmas: list[float] | None = None
    samples: int | None = None
    clip: bool = False

    def sets(self, name: str, splits: Splits, library: Library) -> list[EvaluationSet]:
        sets = self._unclipped(name, paired_sample(splits.test, self.samples))
        return [replace(one, perturb=partial(_clipped, one)) for one in sets] if self.clip else sets

    def _unclipped(self, name: str, examples: Examples) -> list[EvaluationSet]:
        if self.sigmas is not None:
            return noise_sets(name, "perturbed", examples, self.sigmas)
        return [
            EvaluationSet(f"{name}/snr={level:g}", "perturbed", examples, name, level, partial(_with_snr, level))
            for level in reversed(rising(self.snr, above=-100))
        ]
