"""Where a model's logits and features are, and what they mean. `fit` finds this out once, and bundles store it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence, unpack_sequence

from misgiving.features.class_scores import ClassScores
from misgiving.features.padding import Padding
from misgiving.nn import Belief, logits_of
from misgiving.utils.batches import Inputs

HEAD = "penultimate"
LAST_LINEAR = "(the last linear layer)"  # bundles of format 1 do not say which module that is


@dataclass(frozen=True)
class FeatureSource:
    """The input or the output of call number `call` of a `module`, pooled over its positions.

    A head that is no module is found anew in each pass, and `call` then counts the heads. `batch_last` says that a
    model which folds several views into its batch axis keeps the views, and not the inputs, together. The pooling
    "predicting" takes the position whose class scores the model returns; those are the `columns` of a wider head, as a
    language model has.
    """

    layer: str
    module: str | None
    side: Literal["input", "output"]
    call: int = -1
    batch_axis: int = 0
    batch_last: bool = False
    channel_axis: int = -1
    pooling: Literal["mean", "first", "predicting"] = "mean"
    columns: tuple[int, ...] = ()

    def positions(self, x: Tensor, count: int) -> Tensor:
        """Inputs × positions × channels."""
        if x.dim() < 2:  # a model that calls squeeze() loses the batch axis of one input
            return x.reshape(count, 1, -1)
        x = x.movedim((self.batch_axis, self.channel_axis), (0, -1))
        if self.batch_last:
            x = x.unflatten(0, (-1, count)).transpose(0, 1)
        return x.reshape(count, -1, x.shape[-1])

    def distances(self, head_output: Tensor, logits: Tensor) -> Tensor:
        """From the head's output at each position to the logits. A softmax in between changes nothing."""
        gaps = self.positions(head_output, logits.shape[0])
        gaps = (gaps[:, :, list(self.columns)] if self.columns else gaps).float()
        gaps = gaps - logits[:, None, -gaps.shape[2] :]
        return (gaps - gaps.mean(2, keepdim=True) if gaps.shape[2] > 1 else gaps).abs().amax(2)

    def pooled(self, x: Tensor, head_output: Tensor | None, logits: Tensor, mask: Tensor | None) -> Tensor:
        x = self.positions(x.float(), logits.shape[0])
        if x.shape[1] == 1:
            return x[:, 0]
        if self.pooling == "predicting" and head_output is not None:
            return _at(x, self.distances(head_output, logits).argmin(1))
        if mask is None or mask.shape[1] != x.shape[1]:
            return x[:, 0] if self.pooling == "first" else x.mean(1)
        if self.pooling == "first":
            return _at(x, mask.int().argmax(1))
        return x.where(mask.unsqueeze(2), 0).sum(1) / mask.sum(1, keepdim=True)


def _at(x: Tensor, positions: Tensor) -> Tensor:
    return x.gather(1, positions.view(-1, 1, 1).expand(-1, 1, x.shape[2]))[:, 0]


@dataclass(frozen=True)
class ModelMap:
    """`output` names the class scores among what the model returns; None is its `logits`, or else its first result.

    With `unpack`, a tuple or dict of inputs becomes the call's arguments. A model that runs `one_at_a_time` gets each
    input alone and unpadded, and one that `needs_two` gets a lone input twice. With `keeps_energy`, a sampled model's
    logits are its log probabilities plus the mean log Σ exp of its draws, so that their size means something.
    """

    output: str | None
    scores: ClassScores
    sources: tuple[FeatureSource, ...]
    convolutions: tuple[str, ...] = ()
    padding: Padding | None = None
    unpack: bool = False
    one_at_a_time: bool = False
    needs_two: bool = False
    keeps_energy: bool = True

    def mask(self, inputs: Inputs) -> Tensor | None:
        return None if self.padding is None else self.padding.mask(inputs)

    def belief_in(self, result: Any) -> Belief:
        found = returned(result)
        return found.get("logits", next(iter(found.values()))) if self.output is None else found[self.output]

    def logits_in(self, result: Any, count: int) -> Tensor:
        return self.scores.logits(logits_of(self.belief_in(result)).reshape(count, -1).float())


def returned(result: Any, path: str = "") -> dict[str, Belief]:
    """The tensors in what a model returns, by names such as "logits", "1" or "aux.0". A lone one is named ""."""
    if isinstance(result, Belief):
        return {path: result}
    if isinstance(result, Mapping):
        items = result.items()
    elif isinstance(result, tuple | list):
        items = dict(zip(getattr(result, "_fields", range(len(result))), result, strict=True)).items()
    elif is_dataclass(result):
        items = {field.name: getattr(result, field.name) for field in fields(result)}.items()
    else:
        items = ({"logits": result.logits} if hasattr(result, "logits") else {}).items()
    return {
        name: belief
        for key, value in items
        for name, belief in returned(value, f"{path}.{key}" if path else str(key)).items()
    }


def activations_in(value: Any, pooling: str = "mean") -> Tensor | None:
    """The first tensor in a layer's arguments or results. Packed and nested sequences are pooled right away."""
    if isinstance(value, tuple) and value and isinstance(value[0], PackedSequence):
        sequences = unpack_sequence(value[0])
    elif (first := next(map(logits_of, returned(value).values()), None)) is not None and first.is_nested:
        sequences = list(first.unbind())
    else:
        return first.dequantize() if first is not None and first.is_quantized else first
    return torch.stack([steps[0] if pooling == "first" else steps.mean(0) for steps in sequences])
