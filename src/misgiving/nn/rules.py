"""The three ways of carrying Gaussian moments through an activation ψ."""

import math
from statistics import NormalDist, pstdev

from torch import nn

from misgiving.errors import ConfigError
from misgiving.nn.activations import linearised
from misgiving.nn.covariance import Downdated
from misgiving.nn.moments import Moments
from misgiving.nn.quadrature import quadrature


class Rule(nn.Module):
    """An activation layer for Gaussian moments."""

    def __init__(self, function: nn.Module) -> None:
        super().__init__()
        self.function = function


class Extended(Rule):
    """exVDP, a first-order expansion: ψ(μ) and J Σ Jᵀ with J = diag ψ′(μ)."""

    def forward(self, x: Moments) -> Moments:
        return linearised(self.function, x)


class Unscented(Rule):
    """unVDP: the moments of the 2n sigma points μ ± √(n·v_i) e_i, for a channel of n positions."""

    def forward(self, x: Moments) -> Moments:
        n = x.mean.shape[2:].numel()
        mean, variance, u = quadrature(self.function, x, (math.sqrt(n), -math.sqrt(n)), 1 / (2 * n))
        return Moments.independent(mean, variance) if n == 1 else Moments(mean, Downdated(variance, u))


class Ensembled(Rule):
    """enVDP: the moments of `draws` draws from N(μ, diag v).

    The draws are fixed: one from the middle of each of `draws` equally likely strata, scaled to unit variance.
    Off-diagonal terms take their expectation, which is zero.
    """

    def __init__(self, function: nn.Module, draws: int = 8) -> None:
        super().__init__(function)
        if draws < 2:
            raise ConfigError(f"enVDP needs at least 2 draws, not {draws}.")
        strata = [NormalDist().inv_cdf((k + 0.5) / draws) for k in range(draws)]
        self.points = [z / pstdev(strata) for z in strata]

    def forward(self, x: Moments) -> Moments:
        mean, variance, _ = quadrature(self.function, x, self.points, 1 / len(self.points))
        return Moments.independent(mean, variance)


RULES: dict[str, type[Rule]] = {"exvdp": Extended, "unvdp": Unscented, "envdp": Ensembled}
