"""Training objectives over the moments of logits."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from misgiving.errors import ConversionError
from misgiving.nn.converted import Converted
from misgiving.nn.moments import Moments
from misgiving.nn.precision import in_float64
from misgiving.nn.softmax import Softmax, log_odds, log_odds_variance
from misgiving.nn.squares import sum_of_squares
from misgiving.nn.weights import GaussianWeights

_JITTER = 1e-3


def expected_cross_entropy(logits: Moments, labels: Tensor) -> Tensor:
    """E[−log p(label)] under the weights' noise, averaged over the batch. At zero variance it is the cross-entropy.

    −log p is softplus(−m) for the log odds m. The probit approximation, integrated, puts its expectation at
    κ·softplus(−m/κ) with κ = √(1 + π·var(m)/8).

    Args:
        logits: What a converted network returns.
        labels: The class numbers.

    Example:
        >>> expected_cross_entropy(bayesian(images), labels).backward()
    """
    kappa = (1 + math.pi / 8 * log_odds_variance(logits, labels)).sqrt()
    return (kappa * F.softplus(-log_odds(logits.mean, labels) / kappa)).mean()


def gaussian_kl(means: Sequence[Tensor], variances: Sequence[Tensor]) -> Tensor:
    """KL(weights ‖ N(0, 1 / fan-in)), summed over all weights. That prior keeps a signal's scale.

    Each layer has a variance for every weight, or one for every filter.
    """
    fan_ins = [mean[0].numel() for mean in means]
    ratio = torch.cat([variance.flatten() * fan_in for variance, fan_in in zip(variances, fan_ins, strict=True)])
    sharing = [v.new_full((v.numel(),), mean.numel() / v.numel()) for mean, v in zip(means, variances, strict=True)]
    squares = torch.stack([sum_of_squares(mean) for mean in means])
    return (((ratio - ratio.log() - 1) * torch.cat(sharing)).sum() + (squares * ratio.new_tensor(fan_ins)).sum()) / 2


def means_and_variances(network: nn.Module) -> list[tuple[Tensor, Tensor]]:
    """For each layer with Gaussian weights: their means, and a variance for each filter."""
    found: list[tuple[Tensor, Tensor]] = []
    for module in network.modules():
        if isinstance(module, GaussianWeights):
            found.append((module.layer.weight, module.weight_variance))
        elif isinstance(module, Converted):
            found += [(module.get_parameter(name), module.weight_variance(name)) for name in module.gaussian_weights]
    if not found:
        raise ConversionError("This loss needs a network from misgiving.convert.")
    return found


def kl_divergence(network: nn.Module) -> Tensor:
    """The divergence of a network's weights from the prior N(0, 1 / fan-in), summed over all weights.

    Args:
        network: What `convert` returned.

    Example:
        >>> loss = fit + 0.01 * kl_divergence(bayesian) / len(train_set)
    """
    return gaussian_kl(*zip(*means_and_variances(network), strict=True))


def gaussian_nll(logits: Moments, labels: Tensor) -> Tensor:
    """The paper's rᵀ(Σ + εI)⁻¹r + log det(Σ + εI) after the softmax, with r = p − onehot, averaged over the batch.

    Args:
        logits: What a converted network returns.
        labels: The class numbers.

    Example:
        >>> gaussian_nll(bayesian(images), labels).backward()
    """
    out = Softmax()(logits)
    classes = out.mean.shape[1]
    # float64: Σ is singular and its entries reach 10³, so float32 rounding can outweigh ε.
    residual = in_float64(out.mean - F.one_hot(labels, classes))
    covariance = in_float64(out.covariance_matrix()) + _JITTER * torch.eye(classes).to(residual)
    solved = torch.linalg.solve_ex(covariance, residual).result
    loss = ((residual * solved).sum(1) + torch.linalg.slogdet(covariance).logabsdet).mean()
    return loss.to(out.mean.dtype).to(out.mean.device)


def paper_penalty(network: nn.Module, by_fan_in: bool) -> Tensor:
    """The paper's R: over layers, ‖m‖² + f · mean(s − log s − 1), with f the fan-in or 1.

    Args:
        network: What `convert` returned.
        by_fan_in: Whether f is the fan-in, as for MNIST, or 1, as for CIFAR-10.

    Example:
        >>> loss = (gaussian_nll(logits, labels) + 1e-5 * paper_penalty(bayesian, False)) / 2
    """
    terms = []
    for mean, s in means_and_variances(network):
        terms.append(sum_of_squares(mean) + (mean[0].numel() if by_fan_in else 1) * (s - s.log() - 1).mean())
    return torch.stack(terms).sum()
