"""Maps a model once, and checks that its answers can be repeated."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from misgiving.errors import DataError, ModelError
from misgiving.features.extractor import Extractor, weight_of
from misgiving.features.finding_features import layer_names, with_features
from misgiving.features.finding_logits import Candidate, Example, at_least_two
from misgiving.features.model_map import ModelMap
from misgiving.features.padding import Padding, apparent_padding, stated_padding
from misgiving.utils.batches import Inputs, count_of, first_column, take

_ROWS_COMPARED = 8
_ROUNDING, _ROUNDING_IN_16_BITS = 1e-3, 5e-2  # relative to the largest value
_QUANTISING = 0.1

PADDING_MATTERS = (
    "The model's own answer changes with the amount of padding, so pad inputs as you did for the validation data."
)


def _gap(first: Tensor, second: Tensor) -> float:
    """Relative to the largest logit, unless all are so near zero that rounding is most of them."""
    return float((first - second).abs().max() / first.abs().max().clamp_min(1e-2))


def _tolerance(model: nn.Module) -> float:
    return _ROUNDING if weight_of(model).dtype.itemsize > 2 else _ROUNDING_IN_16_BITS


def _odds(extractor: Extractor, inputs: Inputs) -> Tensor:
    """The logits, as far as they are not too small for a probability to hold them exactly."""
    logits = extractor(inputs).logits
    return logits.clamp_min(-1e3) if extractor.map.scores.meaning == "logits" else logits.sigmoid()


def made_repeatable(model: nn.Module, model_map: ModelMap, inputs: Inputs) -> ModelMap:
    inputs, extractor = at_least_two(take(inputs, slice(_ROWS_COMPARED))), Extractor(model, model_map)
    together, last = _odds(extractor, inputs), count_of(inputs) - 1
    if _gap(together, _odds(extractor, inputs)) > _ROUNDING:
        raise ModelError(
            "The model gives other answers when it gets the same inputs again, even in eval mode. Look for "
            "F.dropout without training=self.training, random noise, a hidden state that is kept between calls, or "
            "a graph that was traced in train mode."
        )
    try:
        alone = _odds(extractor, take(inputs, [last]))
    except DataError:
        model_map, alone = replace(model_map, needs_two=True), _odds(extractor, take(inputs, [last, last]))[:1]
    gap = _gap(together, torch.cat([together[:last], alone]))
    if gap > _QUANTISING or (gap > _tolerance(model) and not _is_quantised(model)):
        raise ModelError(
            "The model's answer for an input depends on the others in its batch. Look for batch norm without running "
            "statistics, a softmax or a mean over axis 0, or a recurrent or attention layer without batch_first=True."
        )
    return replace(model_map, one_at_a_time=gap > _tolerance(model))


def _is_quantised(model: nn.Module) -> bool:
    """Dynamic quantisation scales each batch by its own range, which running each input alone undoes."""
    return any(
        "quant" in f"{type(module).__module__}{getattr(module, 'original_name', '')}" for module in model.modules()
    )


def _ignores(padding: Padding, model: nn.Module, model_map: ModelMap, inputs: Inputs) -> bool | None:
    """Whether the most padded input gets the same answer without its padding. None if the model cannot take it."""
    mask = padding.mask(inputs)
    if mask is None or mask.all():
        return True
    extractor, padded = Extractor(model, model_map), take(inputs, [int(mask.sum(1).argmin())])
    try:
        unpadded = _odds(extractor, next(padding.rows(padded, 1)))
    except DataError:
        return None
    return _gap(_odds(extractor, padded), unpadded) <= _tolerance(model)


def inspect_model(
    model: nn.Module,
    logits: Candidate,
    examples: Sequence[Example],
    layers: Sequence[str] | None = None,
    unpack: bool = False,
    may_be_padded: bool = True,
) -> tuple[ModelMap, list[str]]:
    """The map, and what its user should know."""
    inputs = max((example.inputs for example in examples), key=count_of)
    model_map = made_repeatable(model, ModelMap(logits.name, logits.scores, (), unpack=unpack), inputs)
    stated = stated_padding(inputs, model) if may_be_padded else None
    padding = stated or (apparent_padding(inputs) if may_be_padded else None)
    ignored = padding and _ignores(padding, model, model_map, inputs)
    sequences = first_column(inputs)
    are_tokens = not (isinstance(sequences, Tensor) and (sequences.is_floating_point() or sequences.dim() > 2))
    if not (stated or ignored or (are_tokens and ignored is not None)):
        padding = None  # zeros that the model reads are a part of its input
    mapped = with_features(model, replace(model_map, padding=padding), inputs, layer_names(layers))
    mapped = replace(
        mapped,
        convolutions=() if are_tokens else mapped.convolutions,
        # Leaving out padding that the model itself reads would change its predictions.
        one_at_a_time=model_map.one_at_a_time or (mapped.one_at_a_time and bool(ignored)),
        padding=padding if ignored or not model_map.one_at_a_time else None,
    )
    return mapped, [PADDING_MATTERS] if padding and ignored is False else []
