"""From the moments of logits to those of probabilities, without the cancellation in p − p²."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from misgiving.errors import ConversionError
from misgiving.nn.covariance import Mapped
from misgiving.nn.moments import Moments
from misgiving.nn.precision import in_float64

_ROUNDING = 1e-5
_LEAST_VARIANCE = 1e-24


def _class_scores(x: Moments) -> Tensor:
    if x.mean.dim() != 2:
        raise ConversionError(f"A softmax must be over classes, not over a tensor of shape {tuple(x.mean.shape)}.")
    return x.mean


class Softmax(nn.Module):
    """p and J Σ Jᵀ with J = diag p − p pᵀ, over the classes."""

    def forward(self, x: Moments) -> Moments:
        p = _class_scores(x).softmax(1)
        top = F.one_hot(x.mean.argmax(1), p.shape[1]).unsqueeze(1)

        def times_jacobian(directions: Tensor) -> Tensor:
            # J ignores a constant. With the top class's entry at zero, only small terms are summed.
            relative = directions - (directions * top).sum(-1, keepdim=True)
            return p.unsqueeze(1) * (relative - (relative * p.unsqueeze(1)).sum(-1, keepdim=True))

        return Moments(p, Mapped(x.covariance, p, times_jacobian))


class LogSoftmax(nn.Module):
    """log p and its first-order covariance, over the classes."""

    def forward(self, x: Moments) -> Moments:
        log_p = _class_scores(x).log_softmax(1)
        p = log_p.exp().unsqueeze(1)
        return Moments(log_p, Mapped(x.covariance, log_p, lambda d: d - p * d.sum(-1, keepdim=True)))


def _rivals(logits: Tensor, classes: Tensor) -> Tensor:
    return logits.scatter(1, classes.unsqueeze(1), -torch.inf)


def log_odds(logits: Tensor, classes: Tensor) -> Tensor:
    """log(p / (1 − p)) of one class for each sample. It keeps its order where the softmax saturates."""
    return logits.gather(1, classes.unsqueeze(1)).squeeze(1) - _rivals(logits, classes).logsumexp(1)


def log_odds_gradient(logits: Tensor, classes: Tensor) -> Tensor:
    return -_rivals(logits, classes).softmax(1).scatter(1, classes.unsqueeze(1), -1.0)


def log_odds_variance(logits: Moments, classes: Tensor) -> Tensor:
    """The first-order variance of `log_odds`, from the whole covariance but with no class × class matrix."""
    return logits.variance_along(log_odds_gradient(logits.mean, classes))


def standard_margin(odds: Tensor, odds_variance: Tensor) -> Tensor:
    """The log `odds` in standard deviations."""
    return odds / odds_variance.clamp_min(_LEAST_VARIANCE).sqrt()


def probability_variance(odds: Tensor, odds_variance: Tensor) -> Tensor:
    """(p(1 − p))² times the variance of the log `odds`."""
    return (odds.sigmoid() * (-odds).sigmoid()).square() * odds_variance


def predictive_variance(logits: Moments) -> Tensor:
    """The variance of the predicted class's probability, in float64.

    Args:
        logits: What a converted network or a Laplace posterior returns: logits, log probabilities or the
            result of a softmax. A single column is taken for a binary classifier's logit.

    Example:
        >>> predictive_variance(bayesian(images))
    """
    mean, predicted = in_float64(logits.mean), logits.mean.argmax(1)
    if mean.shape[1] == 1:
        return probability_variance(mean[:, 0], in_float64(logits.variance[:, 0]))
    if bool((mean >= 0).all() and ((mean.sum(1) - 1).abs() < _ROUNDING).all()):
        return in_float64(logits.variance_along(1 - F.one_hot(predicted, mean.shape[1]).to(logits.mean)))
    odds = log_odds(mean, predicted.to(mean.device))
    return probability_variance(odds, in_float64(log_odds_variance(logits, predicted)))
