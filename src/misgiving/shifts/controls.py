"""The test signals as another source would have delivered them. A sound detector finds nothing novel in these."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from misgiving.data.library import Library
from misgiving.data.splits import Splits
from misgiving.errors import ConfigError
from misgiving.forms import Waveforms
from misgiving.shifts.base import EvaluationSet, Shift
from misgiving.waveforms import loudest, resampled

_OTHER_RATE = 1.15
_TRIMMED_ENERGY = 0.0005  # at each end
_MARGIN_SECONDS = 0.05


def _via_another_rate(signal: np.ndarray, form: Waveforms) -> np.ndarray:
    rate, other, count = form.sample_rate, form.sample_rate * _OTHER_RATE, len(signal)
    there = resampled([signal], [rate] * count, other)
    return loudest(resampled(there, [other] * count, rate), form.shape[1])[1]


def _trimmed(signal: np.ndarray, form: Waveforms) -> np.ndarray:
    """Cut down to its sound, and padded at the end."""
    energy = np.square(signal - signal.mean(), dtype=np.float64).sum(0).cumsum()
    first, last = energy.searchsorted([_TRIMMED_ENERGY * energy[-1], (1 - _TRIMMED_ENERGY) * energy[-1]])
    margin = round(_MARGIN_SECONDS * form.sample_rate)
    sound = signal[:, max(0, first - margin) : last + margin]
    return np.pad(sound, [(0, 0), (0, form.shape[1] - sound.shape[1])], "mean")


class Controls(Shift):
    """EEG is never padded, so only audio is trimmed."""

    def sets(self, name: str, splits: Splits, library: Library) -> list[EvaluationSet]:
        form, test = splits.form, splits.test
        if not isinstance(form, Waveforms):
            raise ConfigError(f"shift={name} is for audio and EEG.")

        def control(title: str, change: Callable[[np.ndarray, Waveforms], np.ndarray]) -> EvaluationSet:
            def changed(piece: Tensor) -> Tensor:
                return torch.from_numpy(np.stack([change(signal, form) for signal in piece.numpy()]))

            examples = test.with_inputs(map(changed, test.pieces()), f"the test set, {title}")
            return EvaluationSet(f"{name}/{title}", "control", examples, name)

        changes = {"resampled": _via_another_rate} | ({"trimmed": _trimmed} if form.kind == "audio" else {})
        return [control(title, change) for title, change in changes.items()]
