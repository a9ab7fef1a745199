"""From a model's outputs to the standard scores of all cues."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from misgiving.features.class_space import ClassSpace
from misgiving.features.outputs import Outputs
from misgiving.features.reference import Reference
from misgiving.monitor.cues import CUES, DEFAULT_CUES, Cue, Latent

_LEAST_SPREAD = 1e-2


class Evidence(nn.Module):
    """(inputs, cues), by each cue's median and spread on validation data. Several cues read each of the `spaces`."""

    def __init__(self, cues: Sequence[Cue], spaces: Mapping[str, ClassSpace], medians: Tensor, spreads: Tensor) -> None:
        super().__init__()
        self.submodules = nn.ModuleList([*cues, *spaces.values()])
        self.cues, self.spaces = tuple(cues), dict(spaces)
        self.medians, self.spreads = nn.Buffer(medians), nn.Buffer(spreads)

    @classmethod
    def fit(cls, reference: Reference, further_cues: Sequence[str]) -> tuple[Evidence, Tensor]:
        """Also returns the standard scores of the validation data."""
        classes = dict.fromkeys([*DEFAULT_CUES, *(CUES[name] for name in further_cues)])
        cues = [cue for cue_class in classes for cue in cue_class.fit(reference)]
        values = _values(cues, reference.val_with_likeness)
        lowest, low, median, high, highest = values.quantile(values.new_tensor([0.01, 0.16, 0.5, 0.84, 0.99]), dim=0)
        # Where a cue saturates on most inputs, the middle of its values says nothing of their range.
        spread = torch.maximum((high - low) / 2, (highest - lowest) / 6).clamp_min(_LEAST_SPREAD)
        return cls(cues, reference.class_spaces, median, spread), (values - median) / spread

    def located(self, outputs: Outputs) -> Outputs:
        if outputs.likeness:
            return outputs
        return replace(
            outputs, likeness={layer: space(outputs.features[layer]) for layer, space in self.spaces.items()}
        )

    def forward(self, outputs: Outputs) -> Tensor:
        return (_values(self.cues, self.located(outputs)) - self.medians) / self.spreads

    def nearest(self, located: Outputs, count: int) -> Tensor:
        """The training examples that are nearest in the last layer, as places among the monitor's examples."""
        if self.spaces:
            return next(reversed(located.likeness.values())).nearest[:, :count]
        space = next(cue.space for cue in reversed(self.cues) if isinstance(cue, Latent))
        return space.neighbours.nearest(space.embed(located.embedding), count)


def _values(cues: Sequence[Cue], outputs: Outputs) -> Tensor:
    return torch.stack([cue(outputs).double() for cue in cues], 1)
