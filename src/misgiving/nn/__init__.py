"""Gaussian moments, the layers that carry them, and the sampled baselines. Imports torch alone."""

from misgiving.nn.activations import ELU, ReLU
from misgiving.nn.conversion import convert
from misgiving.nn.losses import expected_cross_entropy, gaussian_nll, kl_divergence, paper_penalty
from misgiving.nn.moments import Moments
from misgiving.nn.sampled import (
    BayesByBackprop,
    Belief,
    Ensemble,
    MCDropout,
    Samples,
    logits_of,
)
from misgiving.nn.softmax import Softmax, log_odds, predictive_variance

__all__ = [
    "ELU",
    "BayesByBackprop",
    "Belief",
    "Ensemble",
    "MCDropout",
    "Moments",
    "ReLU",
    "Samples",
    "Softmax",
    "convert",
    "expected_cross_entropy",
    "gaussian_nll",
    "kl_divergence",
    "log_odds",
    "logits_of",
    "paper_penalty",
    "predictive_variance",
]
