"""A pretrained encoder as plain data, and the module that is built from it without running any code that it names."""

from dataclasses import dataclass
from inspect import signature
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from misgiving.data.pixels import Framing, Normalisation
from misgiving.errors import ConfigError
from misgiving.inputs.text import texts_in
from misgiving.utils.extras import require

_TOKENS_AT_ONCE = 2048
_MOST_PADDING = 1.25
# With these, a config could make transformers fetch or run something.
_UNSAFE_KEYS = ("auto_map", "quantization_config", "use_pretrained_backbone", "backbone", "custom_pipelines")


@dataclass(frozen=True)
class PixelInput:
    """A square of `side` pixels."""

    side: int
    framing: Framing
    normalisation: Normalisation


@dataclass(frozen=True)
class TextInput:
    """`tokenizer` is the content of a tokenizer.json, with its truncation set."""

    tokenizer: str
    padding_token: int


@dataclass(frozen=True)
class BackboneSpec:
    """The features are the model's own `pooled` output, its `first` token, or the `mean` over its positions."""

    source: str
    library: Literal["timm", "transformers"]
    config: dict[str, Any]
    pooling: Literal["pooled", "first", "mean"]
    pixels: PixelInput | None = None
    text: TextInput | None = None

    def build(self, encoder: nn.Module | None = None) -> Backbone:
        """Around the loaded `encoder`, or a new one with random weights."""
        if encoder is None:
            encoder = timm_encoder(self.config) if self.library == "timm" else _transformers_encoder(self.config)
        if self.pooling != "pooled" and hasattr(encoder, "pooler"):
            encoder.pooler = None  # type: ignore[assignment]
        backbone = ImageBackbone(self, encoder) if self.pixels else TextBackbone(self, encoder)
        return backbone.eval().requires_grad_(False)


def timm_encoder(config: dict[str, Any], folder: str | None = None) -> nn.Module:
    """With the weights in `folder`, if one is given."""
    timm = require("timm", "pretrained")
    name, arguments = config["architecture"], config["model_args"]
    # create_model's own arguments could name a checkpoint or an address.
    if ":" in name or not timm.is_model(name) or set(arguments) & set(signature(timm.create_model).parameters):
        raise ConfigError(f"This version of timm has no architecture {name!r} with the arguments {[*arguments]}.")
    return timm.create_model(f"local-dir:{folder}" if folder else name, bool(folder), **arguments | {"num_classes": 0})


def _without_unsafe_keys(config: Any) -> Any:
    if not isinstance(config, dict):
        return config
    return {
        key: _without_unsafe_keys(value)
        for key, value in config.items()
        if not (key in _UNSAFE_KEYS or str(key).startswith("_") or str(key).endswith("_implementation"))
    }


def transformers_config(config: dict[str, Any]) -> Any:
    transformers = require("transformers", "pretrained")
    if config.get("model_type") not in transformers.CONFIG_MAPPING or "backbone_config" in config:
        raise ConfigError(
            f"transformers has no plain encoder of the type {config.get('model_type')!r}. Code that comes with a "
            "model is never run."
        )
    return transformers.CONFIG_MAPPING[config["model_type"]].from_dict(_without_unsafe_keys(config))


def _transformers_encoder(config: dict[str, Any]) -> nn.Module:
    auto_model = require("transformers", "pretrained").AutoModel
    return auto_model.from_config(transformers_config(config), trust_remote_code=False, dtype=torch.float32)


class Backbone(nn.Module):
    """From inputs, as their kind gives them to any built-in network, to a row of features for each."""

    def __init__(self, spec: BackboneSpec, encoder: nn.Module) -> None:
        super().__init__()
        self.spec, self.encoder = spec, encoder


class ImageBackbone(Backbone):
    """Takes grey or colour pixels in [0, 1], of any size."""

    def __init__(self, spec: BackboneSpec, encoder: nn.Module) -> None:
        super().__init__(spec, encoder.to(memory_format=torch.channels_last))  # type: ignore[call-overload]
        assert spec.pixels is not None
        self.pixels = spec.pixels
        resizes_on_request = "interpolate_pos_encoding" in signature(encoder.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if resizes_on_request else {}

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[2:] != (sides := (self.pixels.side, self.pixels.side)):
            x = self.pixels.framing.resize(x, sides)
        result = self.encoder(self.pixels.normalisation.apply(x), **self.options)
        if self.spec.library == "timm":
            return result
        if self.spec.pooling == "pooled":
            return result.pooler_output.flatten(1)
        states = result.last_hidden_state
        if states.dim() == 4:
            return states.mean((2, 3))
        return states[:, 0] if self.spec.pooling == "first" else states.mean(1)


class TextBackbone(Backbone):
    """Takes rows of UTF-8 bytes. Texts of about one length run together, since padding costs as much as text."""

    def __init__(self, spec: BackboneSpec, encoder: nn.Module) -> None:
        super().__init__(spec, encoder)
        assert spec.text is not None
        self.tokenizer = require("tokenizers", "pretrained").Tokenizer.from_str(spec.text.tokenizer)
        self.padding_token = spec.text.padding_token

    def tokens_of(self, texts: list[str]) -> list[list[int]]:
        return [encoding.ids or [self.padding_token] for encoding in self.tokenizer.encode_batch(texts)]

    def padded(self, texts: list[list[int]]) -> tuple[Tensor, Tensor]:
        """The tokens, and their mask."""
        tokens = pad_sequence([torch.tensor(text) for text in texts], True, self.padding_token)
        return tokens, (torch.arange(tokens.shape[1]) < torch.tensor([[len(text)] for text in texts])).long()

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.tokens_of(texts_in(x))
        order = sorted(range(len(tokens)), key=lambda row: -len(tokens[row]))
        groups: list[list[list[int]]] = []
        for text in (tokens[row] for row in order):
            longest = len(groups[-1][0]) if groups else 0
            if not groups or longest > _MOST_PADDING * len(text) or longest * len(groups[-1]) >= _TOKENS_AT_ONCE:
                groups.append([])
            groups[-1].append(text)
        features = torch.cat([self.encode(*(part.to(x.device) for part in self.padded(group))) for group in groups])
        return features[torch.tensor(order).argsort()]

    def encode(self, tokens: Tensor, mask: Tensor) -> Tensor:
        states = self.encoder(input_ids=tokens, attention_mask=mask).last_hidden_state
        if self.spec.pooling == "first":
            return states[:, 0]
        return (states * mask.unsqueeze(2)).sum(1) / mask.sum(1, keepdim=True)
