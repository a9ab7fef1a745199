"""The evidence that `risk` and `novelty` combine."""

from misgiving.monitor.cues.appearance import Flatness, Layout, Texture
from misgiving.monitor.cues.base import Cue
from misgiving.monitor.cues.confidence import Energy, Odds, Variance
from misgiving.monitor.cues.latent import Latent, Magnitude
from misgiving.utils.registry import Registry

__all__ = ["CUES", "DEFAULT_CUES", "Cue", "Latent", "Odds", "Texture", "register"]

DEFAULT_CUES: tuple[type[Cue], ...] = (Odds, Energy, Variance, Texture, Flatness, Layout, Latent, Magnitude)
CUES = Registry[type[Cue]]("cue", *DEFAULT_CUES)
register = CUES.register
