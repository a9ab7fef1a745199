"""Finds the class scores among all that a model returns."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from misgiving.errors import ConfigError, ModelError
from misgiving.features.class_scores import ClassScores, sum_to_one
from misgiving.features.dataflow import Dataflow, Origin
from misgiving.features.extractor import call, placed, weight_of
from misgiving.features.model_map import returned
from misgiving.nn import logits_of
from misgiving.utils.batches import Inputs, count_of, pieces_of, take

_NOT_CLASS_SCORES = {"pooler_output", "last_hidden_state", "image_embeds", "text_embeds"}
_SOFTMAXES = {"_softmax", "softmax", "_safe_softmax"}
_LOG_SIGMOIDS = {"log_sigmoid", "log_sigmoid_forward"}
_EXACTLY = 1e-6
_SQUASHING = _SOFTMAXES | {"sigmoid", "exp", "div"}


class Example(NamedTuple):
    """A batch to try the model on."""

    inputs: Inputs
    labels: Tensor | None


class Candidate(NamedTuple):
    """One of the model's results that has a row of scores for each input. `agreement` is its accuracy."""

    name: str
    values: Tensor
    origin: Origin
    agreement: float = math.nan

    @property
    def classes(self) -> int:
        return max(2, self.values.shape[1])

    @property
    def scores(self) -> ClassScores:
        """By the operations after the last weights, since logits too can lie in [0, 1] or sum to 1."""
        since, values = self.origin.since, self.values
        if values.shape[1] == 1 and values.max() <= 0 and ({"sigmoid", "log"} <= since or since & _LOG_SIGMOIDS):
            return ClassScores("log sigmoids")
        if values.min() < 0 or (self.origin.steps and not since & _SQUASHING):
            return ClassScores()
        if values.shape[1] == 1:
            return ClassScores("probabilities" if values.max() <= 1 and since & (_SQUASHING - {"div"}) else "logits")
        are_complements = bool(((values.sum(1) - 1).abs() < _EXACTLY).all())  # as in cat([1 - p, p])
        if (
            since & _SOFTMAXES
            or ("sigmoid" in since and are_complements)
            or (sum_to_one(values) and since & {"div", "exp"})
        ):
            return ClassScores("probabilities")
        return ClassScores("sigmoids" if "sigmoid" in since and values.max() <= 1 else "logits")


def _tables(result: Any, count: int) -> dict[str, Tensor]:
    tables = {}
    for name, belief in returned(result).items():
        values = logits_of(belief)
        sizes = [size for size in values.shape if size != 1]
        if values.is_floating_point() and len(sizes) <= 2 and sizes[:1] == [count]:
            tables[name] = values.reshape(count, -1).cpu().float()
    return tables


def at_least_two(inputs: Inputs) -> Inputs:
    """With one input, no axis can be told to be the batch's."""
    return take(inputs, [0, 0]) if count_of(inputs) == 1 else inputs


@torch.no_grad()
def _candidates(model: nn.Module, examples: Sequence[Example], unpack: bool) -> list[Candidate]:
    like, tables = weight_of(model), list[dict[str, Tensor]]()
    for piece in (piece for example in examples for piece in pieces_of(example.inputs)):
        result = call(model, placed(inputs := at_least_two(piece), like), unpack)
        tables.append({name: x[: count_of(piece)] for name, x in _tables(result, count_of(inputs)).items()})
    inputs = placed(take(examples[0].inputs, [0, 0]), like)
    with Dataflow([inputs]) as flow:
        result = call(model, inputs, unpack)
    origins = {name: flow.origin(logits_of(belief)) for name, belief in returned(result).items()}
    names = [
        name for name in _tables(result, 2) if len({table.get(name, torch.empty(0)).shape[1:] for table in tables}) == 1
    ]
    if not (names := [name for name in names if name in tables[0] and name not in _NOT_CLASS_SCORES]):
        found = [f"{name or 'a tensor'} {list(logits_of(x).shape)}" for name, x in returned(result).items()]
        raise ModelError(
            f"For 2 inputs, the model returns {', '.join(found[:5]) or f'a {type(result).__name__}'}. A classifier "
            "returns floats of shape inputs × classes: give it a classification head, or wrap it so that it does."
        )
    return [Candidate(name, torch.cat([table[name] for table in tables]), origins[name]) for name in names]


def find_logits(
    model: nn.Module, examples: Sequence[Example], unpack: bool, wanted: str | int | None = None
) -> Candidate:
    """The `wanted` result; else the one named logits; else the one that agrees with the labels."""
    candidates = _candidates(model, examples, unpack)
    known = [example.labels for example in examples if example.labels is not None]
    labels = torch.cat(known) if len(known) == len(examples) else None
    if labels is not None:
        candidates = [
            c._replace(agreement=float((c.scores.logits(c.values).argmax(1) == labels).float().mean()))
            for c in candidates
        ]
    by_name = {candidate.name: candidate for candidate in candidates}
    if wanted is not None and str(wanted) not in by_name:
        raise ConfigError(f"output={wanted!r} is none of the model's class scores: {[*by_name]}.")
    if wanted is not None or "logits" in by_name or len(candidates) == 1:
        return by_name.get("logits", candidates[0]) if wanted is None else by_name[str(wanted)]
    return _likeliest(candidates, labels)


def _likeliest(candidates: list[Candidate], labels: Tensor | None) -> Candidate:
    if labels is not None:
        candidates = [c for c in candidates if c.classes > labels.max()] or candidates
        good_enough = max(c.agreement for c in candidates) - len(labels) ** -0.5  # within chance of the best
        candidates = [c for c in candidates if c.agreement >= good_enough]

    def rank(candidate: Candidate) -> tuple[bool, bool, int, int, bool]:
        """Features are wider than logits, and come before them; a confidence is a single column."""
        columns, origin = candidate.values.shape[1], candidate.origin
        return not origin.steps, columns == 1, columns, -origin.depth, bool(origin.since)

    best, *others = sorted(candidates, key=rank)
    for other in others:
        same_rank = rank(other) == rank(best) and other.origin.steps != best.origin.steps
        if same_rank and not torch.equal(other.values.argmax(1), best.values.argmax(1)):
            raise ModelError(
                f"The model returns class scores as both {best.name!r} and {other.name!r}, and they fit the labels "
                f"equally well. Name the ones that you act on, as in output={best.name!r}."
            )
    return best
