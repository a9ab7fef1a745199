"""What a built-in network takes: images of one shape, or signals of one length and sample rate."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from misgiving.errors import DataError
from misgiving.outputs import as_tensor
from misgiving.preprocessing import channels_first, conform, find_unusable, network_inputs
from misgiving.waveforms import loudest, resampled

Kind = Literal["images", "audio", "eeg"]

SHORTEST_CLIP_SECONDS = 0.1
FLAT_MICROVOLTS = 0.01


@dataclass(frozen=True)
class Pictures:
    """`shape` is channels, height, width."""

    shape: tuple[int, ...]
    kind: ClassVar[Kind] = "images"
    sample_rate: ClassVar[None] = None

    def admit(self, batch: Any) -> tuple[Tensor, dict[int, str]]:
        """Network inputs from images in any layout and size, and the reason for each that cannot be used."""
        images = as_tensor(batch)
        if images.dim() == 3 and (images.shape[2] in (3, 4) or images.shape[0] == self.shape[0] == 3):
            raise DataError(f"Shape {tuple(images.shape)} looks like one colour image: add a batch dimension.")
        images = channels_first(images)
        return network_inputs(conform(images, self.shape)), find_unusable(images)


@dataclass(frozen=True)
class Waveforms:
    """`shape` is channels, samples. Audio is mono; EEG is in microvolts, and its `channels` may have names."""

    kind: Kind
    shape: tuple[int, ...]
    sample_rate: float
    channels: list[str] | None = None

    @property
    def seconds(self) -> float:
        return self.shape[1] / self.sample_rate

    @property
    def _least_seconds(self) -> float:
        """Audio is padded, and EEG never is."""
        return min(SHORTEST_CLIP_SECONDS, self.seconds) if self.kind == "audio" else self.seconds

    def is_long_enough(self, seconds: float) -> bool:
        return seconds >= self._least_seconds - 1 / self.sample_rate

    def check_length(self, seconds: float) -> None:
        if not self.is_long_enough(seconds):
            raise DataError(f"too short: it lasts {seconds:.3g} s, and the model needs {self._least_seconds:.3g} s")

    def admit(self, batch: Any, sample_rate: float | None = None) -> tuple[Tensor, dict[int, str]]:
        """The same from N×T or N×C×T signals, at the model's rate unless `sample_rate` says otherwise."""
        x = as_tensor(batch)
        if x.dim() not in (2, 3) or x.shape[1:-1].numel() > x.shape[-1]:
            raise DataError(f"Signals must be N×T or N×C×T, not {tuple(x.shape)}.")
        x = (x.unsqueeze(1) if x.dim() == 2 else x).float()
        x = x.mean(1, keepdim=True) if self.kind == "audio" else x
        if x.shape[1] != self.shape[0]:
            raise DataError(f"The model takes N×{self.shape[0]}×T, for its channels, not {tuple(x.shape)}.")
        rate = self.sample_rate if sample_rate is None else sample_rate
        if (rate, x.shape) != (self.sample_rate, (len(x), *self.shape)):
            x = self._refitted(x, rate)
        problems = find_unusable(x, pixels=False)
        if self.kind == "eeg":
            flat = ((x.amax(2) - x.amin(2)).amax(1) < FLAT_MICROVOLTS).nonzero()[:, 0].tolist()
            problems |= dict.fromkeys(flat, "the signal is flat, or not in microvolts")
        return x, problems

    def _refitted(self, x: Tensor, rate: float) -> Tensor:
        if not rate > 0:
            raise DataError(f"A sample rate cannot be {rate}.")
        seconds = x.shape[2] / rate
        if self.kind == "eeg" and abs(seconds - self.seconds) > 1 / min(rate, self.sample_rate):
            raise DataError(f"The model takes windows of {self.seconds:.4g} s, not {seconds:.4g} s at {rate:g} Hz.")
        if self.kind == "audio":
            self.check_length(seconds)
        signals = (resampled([row], [rate] * len(row), self.sample_rate) for row in x.cpu().numpy())
        return torch.from_numpy(np.stack([loudest(blocks, self.shape[1])[1] for blocks in signals]))


Form = Pictures | Waveforms


def restore_form(facts: dict[str, Any]) -> Form:
    """From `dataclasses.asdict`, after JSON."""
    facts = {**facts, "shape": tuple(facts["shape"])}
    return Waveforms(**facts) if "sample_rate" in facts else Pictures(**facts)
