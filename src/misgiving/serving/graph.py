"""The model, the guard, the scores and the verdict as one module that can be traced."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from misgiving.data import pixels
from misgiving.errors import ExportError
from misgiving.features.extractor import Extractor
from misgiving.inputs import CustomInputs, Images, InputKind, Text
from misgiving.inputs.signals import Signals
from misgiving.monitor import Monitor
from misgiving.monitor.witness import Witness
from misgiving.networks.backbone import TextBackbone
from misgiving.networks.head import on_backbone
from misgiving.nn.converted import Converted
from misgiving.utils.batches import Inputs, columns_of

OUTPUTS = ("prediction", "probabilities", "risk", "novelty", "verdict")


class _OnTokens(nn.Module):
    def __init__(self, backbone: TextBackbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        return self.backbone.encode(inputs["input_ids"], inputs["attention_mask"])


def text_backbone_of(monitor: Monitor) -> TextBackbone | None:
    backbone = monitor.scorer.extractor and getattr(monitor.scorer.extractor.model, "backbone", None)
    return backbone if isinstance(backbone, TextBackbone) else None


def refuse_what_has_no_graph(monitor: Monitor, extractor: Extractor) -> None:
    own, kind = monitor.blueprint and monitor.blueprint.own, monitor.kind
    obstacles = {
        "its witness reads texts": isinstance(extractor.witness, Witness) and extractor.witness.spec.backbone.text,
        "its network takes texts, and not tokens": (own and own.takes_texts)
        or (isinstance(kind, CustomInputs) and len(kind.ranges) < kind.format.count),
        "its variance under rule='first_order' needs a backward pass, unlike that of a published rule": any(
            isinstance(module, Converted) for module in extractor.model.modules()
        ),
        "its network must run each input alone": extractor.map.one_at_a_time,
    }
    for cause, applies in obstacles.items():
        if applies:
            raise ExportError(f"This monitor cannot be exported: {cause}. `misgiving serve` can deploy it.")


class Graph(nn.Module):
    """From the file's inputs, in the order of `names`, to the OUTPUTS. Tokenising stays outside."""

    def __init__(self, monitor: Monitor, example: Inputs) -> None:
        super().__init__()
        extractor = monitor.scorer.extractor
        assert extractor is not None and monitor.kind is not None
        self.kind, self.scorer, self.extractor, self.fewest_tokens = monitor.kind, monitor.scorer, extractor, 0
        if (backbone := text_backbone_of(monitor)) is not None:
            model = on_backbone(_OnTokens(backbone), extractor.model.get_submodule("head"))
            self.extractor = Extractor(model, replace(extractor.map, unpack=False))
            self.fewest_tokens = len(backbone.tokenizer.encode("").ids) + 1
        self.keys, self.container = list(columns_of(example)), type(example)
        classes = torch.arange(len(monitor.classes)).numpy()
        self.risk_limits = nn.Buffer(torch.from_numpy(monitor.thresholds.limits("risk", classes)))
        self.novelty_limits = nn.Buffer(torch.from_numpy(monitor.thresholds.limits("novelty", classes)))

    @property
    def names(self) -> list[str]:
        return ["input"] if self.keys == ["0"] else [f"input_{key}" if key.isdecimal() else key for key in self.keys]

    def forward(self, *columns: Tensor) -> tuple[Tensor, ...]:
        inputs, usable = self._admitted(columns)
        scores = self.scorer(self.extractor(inputs))
        prediction, usable = scores["prediction"], usable & ~scores["novelty"].isnan()
        familiar = usable & (scores["novelty"] <= self.novelty_limits[prediction])
        verdict = torch.where(familiar, (scores["risk"] > self.risk_limits[prediction]).long(), 2)
        return (
            prediction.where(usable, -1),
            scores["probabilities"].where(usable.unsqueeze(1), torch.nan).float(),
            *(scores[name].where(usable, torch.nan) for name in ("risk", "novelty")),
            verdict,
        )

    def _admitted(self, columns: tuple[Tensor, ...]) -> tuple[Any, Tensor]:
        """What the model gets, and which inputs pass the guard. NaN is found later, in the scores."""
        kind, x, named = self.kind, columns[0], dict(zip(self.keys, columns, strict=True))
        if self.fewest_tokens:
            return named, named["attention_mask"].sum(1) >= self.fewest_tokens
        usable = torch.ones_like(x.flatten(1)[:, 0] if x.dim() > 1 else x, dtype=torch.bool)
        if isinstance(kind, CustomInputs):
            for key, known in kind.ranges.items():
                usable = usable & known.fits(named[key]) if known.floats else usable
            return named if self.container is dict else columns if self.container is tuple else x, usable
        if isinstance(kind, Images):
            x = x.float() / 255 if kind.normalisation is None else kind.normalisation.undo(x)
            return x, usable if kind.normalisation is None else pixels.in_range(x)
        if isinstance(kind, Signals):
            return x, kind.has_signal(x)
        return x, x[:, 0] != 0 if isinstance(kind, Text) else usable


def describe_input(kind: InputKind, takes_tokens: bool) -> str:
    """What a program must do to its files."""
    if takes_tokens:
        return "Tokenise with the metadata's tokenizer (a tokenizer.json), and pad on the right with a mask of 0."
    if isinstance(kind, Text):
        return "Rows of UTF-8 bytes, padded with zeros: each text stripped, in Unicode's NFC, with \\n between lines."
    if isinstance(kind, Signals):
        unit = "in microvolts" if kind.windowed else "in [-1, 1], mixed down to one channel"
        return f"float32 N × {kind.shape[0]} × {kind.shape[1]} samples at {kind.sample_rate:g} Hz, {unit}."
    if not isinstance(kind, Images) or kind.normalisation is not None:
        return "The tensors that your own preprocessing gives the network."
    crop, sides = kind.framing.crop, " × ".join(map(str, kind.shape[1:]))
    resize = (
        f"resized to {sides}"
        if crop is None
        else f"with its shorter side resized to {int(kind.shape[1] / crop)} and the centre {sides} cut out"
    )
    return (
        f"uint8 N × C × H × W, {'RGB' if kind.shape[0] > 1 else 'grey'}: each image upright, {resize} "
        f"({kind.framing.interpolation}, with antialiasing). Put transparent parts on "
        f"{'black' if kind.tones.background == 0 else 'white'} first."
    )
