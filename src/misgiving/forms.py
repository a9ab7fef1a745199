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

    def __str__(self) -> str:
        return f"{'colour' if self.shape[0] > 1 else 'grey'} images of {self.shape[1]} × {self.shape[2]} pixels"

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

    def __str__(self) -> str:
        channels = f" ({', '.join(self.channels)})" if self.channels else ""
        what = "clips" if self.kind == "audio" else f"windows of {self.shape[0]}-channel EEG{channels}"
        return f"{what}, {self.seconds:.3g} s long at {self.sample_rate:g} Hz"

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
        """The same from N×T or N×C×T signals, or from a list of clips of any lengths."""
        pieces = [as_tensor(clip)[None] for clip in batch] if isinstance(batch, list) else [as_tensor(batch)]
        x = torch.cat([self._refitted(piece, sample_rate) for piece in pieces])
        least, cause = (FLAT_MICROVOLTS, "flat, or not in microvolts") if self.kind == "eeg" else (1e-30, "silent")
        flat = ((x.amax(2) - x.amin(2)).amax(1) < least).nonzero()[:, 0].tolist()
        return x, find_unusable(x, pixels=False) | dict.fromkeys(flat, f"the signal is {cause}")

    def _refitted(self, given: Tensor, sample_rate: float | None) -> Tensor:
        x = (given.unsqueeze(1) if given.dim() == 2 else given).float()
        if (
            x.dim() != 3
            or not (x.shape[1] == self.shape[0] or self.kind == "audio")
            or max(2, x.shape[1]) >= x.shape[2]
        ):
            raise DataError(f"The model takes inputs × {self.shape[0]} channels × samples, not {tuple(given.shape)}.")
        x = x.mean(1, keepdim=True) if self.kind == "audio" else x
        if x.shape[2] == self.shape[1] and sample_rate in (None, self.sample_rate):
            return x
        if sample_rate is None or not sample_rate > 0:
            raise DataError(
                f"The model takes {self.shape[1]:,} samples at {self.sample_rate:g} Hz. For {x.shape[2]:,}, "
                "state their sample_rate."
            )
        seconds = x.shape[2] / sample_rate
        if self.kind == "audio":
            self.check_length(seconds)
        elif abs(seconds - self.seconds) > 1 / min(sample_rate, self.sample_rate):
            raise DataError(f"The model takes windows of {self.seconds:.4g} s, not {seconds:.4g} s.")
        signals = (resampled([row], [sample_rate] * len(row), self.sample_rate) for row in x.cpu().numpy())
        return torch.from_numpy(np.stack([loudest(blocks, self.shape[1])[1] for blocks in signals]))


Form = Pictures | Waveforms


def restore_form(facts: dict[str, Any]) -> Form:
    """From `dataclasses.asdict`, after JSON."""
    facts = {**facts, "shape": tuple(facts["shape"])}
    return Waveforms(**facts) if "sample_rate" in facts else Pictures(**facts)
