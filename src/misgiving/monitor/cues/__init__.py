"""The evidence that `risk` and `novelty` combine."""

from misgiving.monitor.cues.appearance import Flatness, Layout, Texture
from misgiving.monitor.cues.base import Cue
from misgiving.monitor.cues.confidence import Energy, Odds, StandardMargin, TopLogit, Variance
from misgiving.monitor.cues.latent import Latent, Magnitude
from misgiving.monitor.cues.likeness import (
    Kernel,
    KernelMargin,
    MeanMargin,
    Neighbour,
    WitnessKernel,
    WitnessMargin,
)
from misgiving.utils.registry import Registry

__all__ = ["CUES", "DEFAULT_CUES", "Cue", "Latent", "Odds", "Texture", "register"]

DEFAULT_CUES: tuple[type[Cue], ...] = (
    *(Odds, KernelMargin, MeanMargin, Layout, WitnessMargin),
    *(Kernel, Neighbour, TopLogit, WitnessKernel),
    *(Texture, Flatness, Magnitude),
    *(StandardMargin, Variance),
)
# The others can be asked for, and bundles of earlier releases name them.
CUES = Registry[type[Cue]]("cue", *DEFAULT_CUES, Energy, Latent)
register = CUES.register
