"""A second, frozen pretrained encoder, which reads the same inputs as the model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor, nn

from misgiving.data import pixels
from misgiving.data.pixels import USUAL_NORMALISATIONS, Normalisation
from misgiving.errors import ConfigError
from misgiving.features.extractor import weight_of
from misgiving.features.kept import KeptRows
from misgiving.inputs.text import Text
from misgiving.networks.backbone import Backbone, BackboneSpec
from misgiving.networks.pretrained import load_backbone
from misgiving.utils.batches import Column, Inputs, columns_of, in_blocks

_SLACK = 0.01  # of the pixel range
_IMAGES_AT_ONCE = 8


@dataclass(frozen=True)
class WitnessSpec:
    """It reads one `column` of the inputs. Images may come with a `normalisation`, which it undoes."""

    backbone: BackboneSpec
    column: str = "0"
    normalisation: Normalisation | None = None


class Witness(nn.Module):
    """From the model's inputs to the encoder's features. An experiment has those `kept` for later jobs."""

    kept: KeptRows | None = None

    def __init__(self, spec: WitnessSpec, backbone: Backbone) -> None:
        super().__init__()
        self.spec, self.backbone = spec, backbone

    @classmethod
    def of(
        cls, source: str | Path, kind: str, column: str = "0", normalisation: Normalisation | None = None
    ) -> Witness:
        loaded = load_backbone(str(source), kind)
        spec = loaded.spec
        if spec.pixels is not None:  # the model's inputs are cropped already, and the witness must see all of them
            spec = replace(spec, pixels=replace(spec.pixels, framing=replace(spec.pixels.framing, crop=None)))
        return cls(WitnessSpec(spec, column, normalisation), spec.build(loaded.encoder))

    @classmethod
    def for_inputs(
        cls, source: str | Path, batches: Sequence[Inputs], stated: tuple[Sequence[float], Sequence[float]] | None
    ) -> Witness:
        """For a user's own `batches`. `stated` are the mean and the deviation that their pixels were normalised by."""
        for name, column in columns_of(batches[0]).items():
            if isinstance(column, list):
                return cls.of(source, "text", name)
            if column.dim() == 4 and {1, 3} & {column.shape[1], column.shape[3]}:
                images = [pixels.channels_first(torch.as_tensor(columns_of(batch)[name])).cpu() for batch in batches]
                return cls.of(source, "images", name, _normalisation_of(images, stated))
        raise ConfigError(
            "A witness reads images, or texts before they are tokenised, and these inputs hold neither. For text, let "
            "the model's forward method take a list of texts. Images must be N×C×H×W, on a scale that "
            "witness_normalisation=(mean, std) maps to pixels."
        )

    def forward(self, inputs: Inputs) -> Tensor:
        column = columns_of(inputs)[self.spec.column]
        if self.kept is None or not isinstance(column, Tensor):
            return self._features(column)
        return self.kept.of(column, lambda rows: {"features": self._features(column[rows])})["features"]

    def _features(self, column: Column) -> Tensor:
        device = weight_of(self.backbone).device
        if self.spec.backbone.text:
            return self.backbone(Text(()).admit(column)[0].to(device)).cpu()
        assert isinstance(column, Tensor)
        images, normalisation = pixels.channels_first(column).to(device), self.spec.normalisation
        images = pixels.to_unit_range(images) if normalisation is None else normalisation.undo(images.float())
        return torch.cat([self.backbone(block) for block in in_blocks(images, _IMAGES_AT_ONCE)]).cpu()


def _are_pixels(images: list[Tensor], strictly: bool) -> bool:
    """Within the range. `strictly`, they must also reach both of its ends in each channel, or lie on its 256 levels."""
    if not all(pixels.in_range(batch).all() for batch in images):
        return False
    values = torch.cat([batch.transpose(0, 1).flatten(1) for batch in images], 1)
    low, high = values.aminmax(dim=1)
    on_levels = ((255 * values - (255 * values).round()).abs() < 0.02).float().mean() > 0.9
    return not strictly or bool(on_levels or (low.abs().max() < _SLACK and (high - 1).abs().max() < _SLACK))


def _normalisation_of(
    images: list[Tensor], stated: tuple[Sequence[float], Sequence[float]] | None
) -> Normalisation | None:
    if stated is not None:
        mean, deviation = (tuple(torch.as_tensor(values).double().flatten().tolist()) for values in stated)
        given = Normalisation(mean, deviation)
        if {len(mean), len(deviation)} - {1, images[0].shape[1]} or not _are_pixels(
            [*map(given.undo, (x.float() for x in images))], False
        ):
            raise ConfigError("witness_normalisation=(mean, std) must map the inputs to [0, 1] as input × std + mean.")
        return given
    if images[0].dtype == torch.uint8 or _are_pixels(images, strictly=False):
        return None
    for usual in USUAL_NORMALISATIONS.values():
        if len(usual.mean) <= images[0].shape[1] and _are_pixels([usual.undo(x) for x in images], strictly=True):
            return usual
    raise ConfigError(
        "The witness needs pixels, but these inputs are neither uint8, nor in [0, 1], nor normalised as for ImageNet "
        "or to [−1, 1]. Give witness_normalisation=(mean, std), for which input × std + mean lies in [0, 1]."
    )
