"""Reads a timm or Hugging Face model, with its own preprocessing, as a backbone."""

import json
from pathlib import Path
from typing import Any, Literal

import torch
from torch import nn

from misgiving.data.pixels import Framing, Normalisation
from misgiving.errors import ConfigError, MisgivingError
from misgiving.networks.backbone import (
    Backbone,
    BackboneSpec,
    PixelInput,
    TextInput,
    timm_encoder,
    transformers_config,
)
from misgiving.networks.hub import CONFIG, ModelFiles
from misgiving.utils.extras import require

DEFAULT_SOURCES = {"images": "facebook/dinov2-small", "text": "sentence-transformers/all-MiniLM-L6-v2"}
_LARGEST_DEFAULT_SIDE = 224
_SIDE_FOR_DINOV2 = 154  # under half the tokens of 224 pixels
_MOST_TOKENS = 512
_BICUBIC = 3  # in Pillow's numbering
_KINDS = {"pixel_values": "images", "input_ids": "text", "input_values": "audio", "input_features": "audio"}
_POOLING, _LENGTH = "1_Pooling/config.json", "sentence_bert_config.json"  # of sentence-transformers
_SMALL_FILES = {
    "images": ("preprocessor_config.json",),
    "text": ("tokenizer.json", "tokenizer_config.json", "vocab.txt", "vocab.json", "merges.txt", _POOLING, _LENGTH),
}


def load_backbone(source: str | None, kind: str, side: int | None = None) -> Backbone:
    """The encoder of `source`, or the default one for this `kind` of input. `side` overrides its resolution."""
    if kind not in DEFAULT_SOURCES:
        raise ConfigError(
            f"Pretrained networks are for images and text, but most of these files are {kind}. "
            "To train on other files among them, give data.kind=images or text."
        )
    files = ModelFiles.find(source or DEFAULT_SOURCES[kind])
    try:
        config = _json(files.folder / CONFIG)
        with torch.random.fork_rng([]), torch.inference_mode(False):
            return (_from_timm if "architecture" in config else _from_transformers)(files, config, kind, side)
    except MisgivingError:
        raise
    except Exception as error:  # the libraries raise whatever their parsers meet
        cause = " ".join(str(error).split())[:300]
        raise ConfigError(f"{files.source} cannot be loaded: {type(error).__name__}: {cause}") from error


def _json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _require_kind(files: ModelFiles, takes: str, kind: str) -> None:
    if takes != kind:
        raise ConfigError(
            f"{files.source} is a model for {takes}, but these inputs are {kind}. Choose one such as "
            f"{DEFAULT_SOURCES[kind]}."
        )


def _side(stated: int | None, own: int, architecture: str) -> int:
    return stated or min(own, _SIDE_FOR_DINOV2 if "dinov2" in architecture else _LARGEST_DEFAULT_SIDE)


def _from_timm(files: ModelFiles, config: dict[str, Any], kind: str, side: int | None) -> Backbone:
    _require_kind(files, "images", kind)
    files.complete(())
    own = config.get("pretrained_cfg", config)
    side, arguments = _side(side, own["input_size"][1], config["architecture"]), config.get("model_args", {})
    if own.get("fixed_input_size"):
        arguments = arguments | {"img_size": side}
    kept = {"architecture": config["architecture"], "model_args": arguments}
    crop = None if own.get("crop_mode") == "squash" else own.get("crop_pct") or 1.0
    framing = Framing(crop, "bicubic" if own.get("interpolation", "bicubic") == "bicubic" else "bilinear")
    pixels = PixelInput(side, framing, Normalisation(tuple(own["mean"]), tuple(own["std"])))
    return BackboneSpec(files.source, "timm", kept, "pooled", pixels).build(timm_encoder(kept, str(files.folder)))


def _from_transformers(files: ModelFiles, stored: dict[str, Any], kind: str, side: int | None) -> Backbone:
    transformers, config = require("transformers", "pretrained"), transformers_config(stored)
    if kind == "images" and type(getattr(config, "vision_config", None)) in transformers.MODEL_MAPPING:
        config = config.vision_config  # one tower of CLIP and its kin
    model_class = transformers.MODEL_MAPPING[type(config)]
    _require_kind(files, _KINDS.get(model_class.main_input_name, "other inputs"), kind)
    if getattr(config, "is_encoder_decoder", False):
        raise ConfigError(f"{files.source} has a decoder too. Choose an encoder, such as {DEFAULT_SOURCES[kind]}.")
    files.complete(_SMALL_FILES[kind])
    encoder, has_pooler = _loaded(model_class, config, files)
    kept = json.loads(config.to_json_string(use_diff=False))
    pooling: Literal["pooled", "first", "mean"]
    if kind == "text":
        pooling = "first" if _json(files.folder / _POOLING).get("pooling_mode_cls_token") else "mean"
        return BackboneSpec(files.source, "transformers", kept, pooling, text=_text(files, config)).build(encoder)
    pixels = _pixels(files, config, side)
    has_class_token = any("cls_token" in name for name in encoder.state_dict())
    pooling = "first" if has_class_token else "pooled" if has_pooler else "mean"
    return BackboneSpec(files.source, "transformers", kept, pooling, pixels).build(encoder)


def _loaded(model_class: Any, config: Any, files: ModelFiles) -> tuple[nn.Module, bool]:
    """Also says whether the checkpoint had the weights of the pooler, which are otherwise random."""
    logging = require("transformers", "pretrained").logging
    verbosity, shows_progress = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()  # it would list the weights of the head, which a backbone does not need
    logging.disable_progress_bar()
    try:
        encoder, found = model_class.from_pretrained(
            files.folder, config=config, dtype=torch.float32, local_files_only=True, output_loading_info=True
        )
    finally:
        logging.set_verbosity(verbosity)
        if shows_progress:
            logging.enable_progress_bar()
    if missing := sorted(name for name in found["missing_keys"] if "pooler" not in name and "mask_token" not in name):
        raise ConfigError(f"{files.source} lacks {len(missing)} of its encoder's weights, such as {missing[0]}.")
    return encoder, not any("pooler" in name for name in found["missing_keys"])


def _pixels(files: ModelFiles, config: Any, side: int | None) -> PixelInput:
    processor = require("transformers", "pretrained").AutoImageProcessor.from_pretrained(
        files.folder, local_files_only=True, trust_remote_code=False
    )
    normalisation, shape = Normalisation.of(lambda image: processor(image, return_tensors="pt")["pixel_values"][0])
    shortest = processor.size.get("shortest_edge")
    crop = (getattr(processor, "crop_pct", None) or min(1.0, shape[1] / shortest)) if shortest else None
    framing = Framing(crop, "bicubic" if processor.resample == _BICUBIC else "bilinear")
    return PixelInput(_side(side, shape[1], config.model_type), framing, normalisation)


def _text(files: ModelFiles, config: Any) -> TextInput:
    if not any((files.folder / name).exists() for name in _SMALL_FILES["text"]):
        raise ConfigError(f"{files.source} has no tokenizer. Save it there with tokenizer.save_pretrained.")
    tokenizer = require("transformers", "pretrained").AutoTokenizer.from_pretrained(
        files.folder, local_files_only=True, trust_remote_code=False
    )
    stated = _json(files.folder / _LENGTH).get("max_seq_length") or _MOST_TOKENS
    positions = getattr(config, "max_position_embeddings", _MOST_TOKENS + 2) - 2  # RoBERTa's begin at 2
    backend = tokenizer.backend_tokenizer
    backend.no_padding()
    backend.enable_truncation(min(stated, positions, tokenizer.model_max_length))
    return TextInput(backend.to_str(), tokenizer.pad_token_id or 0)
