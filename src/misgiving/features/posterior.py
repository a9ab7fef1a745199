"""Fits a Laplace posterior to a model's training data, and chooses its prior."""

import math
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

from misgiving.errors import ConfigError, DataError, ModelError
from misgiving.features.extractor import arguments_for, call, placed, weight_of
from misgiving.features.inspection import made_repeatable
from misgiving.features.model_map import ModelMap
from misgiving.nn import Moments, log_odds
from misgiving.nn.converted import weight_matrices
from misgiving.nn.curvature import Curvature, Factors, curvature_directions
from misgiving.nn.laplace import Laplace
from misgiving.nn.precision import without_tf32
from misgiving.nn.recording import Recording
from misgiving.nn.softmax import standard_margin
from misgiving.nn.weights import mean_square
from misgiving.utils.batches import Inputs, count_of, pieces_of, take
from misgiving.utils.console import listing, say

Layers = str | int | Sequence[str]
Labelled = tuple[Inputs, Tensor]

_WIDEST_FACTOR = 10_000  # its eigenvectors take 400 MB, and minutes on a CPU
_VALUES_FOR_ALL_LAYERS = 1 << 25  # in all factors together
_BACKWARD_ROWS = 20_000
_MOST_INPUTS = 5000
_CLASSES_FOR_AN_EXACT_HEAD = 200
_PRIORS_TRIED = [10.0**power for power in range(-4, 4)]
_PRIORS_BY_EVIDENCE = [10 ** (power / 2) for power in range(-12, 9)]
_MOST_VALIDATION = 1000
_FEWEST_ERRORS = 20
_AT_ONCE = 64


class PosteriorFitting:
    """For `model`, whose class scores `model_map` describes. `example` is a batch that shows its layers."""

    def __init__(self, model: Laplace, model_map: ModelMap, example: Inputs, layers: Layers) -> None:
        self.model, self.generator = model, torch.Generator().manual_seed(0)
        self.map = made_repeatable(model.plain_network, model_map, example)
        model.set_posteriors({})
        model.gaussian_weights = weight_matrices(model.plain_network)
        try:
            recording = self._recording(take(example, [0, 0]))
        finally:
            model.gaussian_weights = []
        in_order = list(dict.fromkeys(use.name for use in recording.uses))
        self.weights = {name: model.get_parameter(name) for name in self._chosen(in_order, layers)}
        self.classes, self.is_head = recording.result.shape[1], list(self.weights) == in_order[:1]

    def _chosen(self, latest_first: list[str], layers: Layers) -> list[str]:
        if not latest_first:
            raise ModelError("No convolution or linear layer leads to the class scores in a way that autograd follows.")
        shapes = {name: self.model.get_parameter(name).flatten(1).shape for name in latest_first}
        wide = [name for name in latest_first if max(shapes[name]) > _WIDEST_FACTOR]
        if layers == "auto" and wide and wide != latest_first:
            say(f"Too wide for a Laplace posterior, and so left fixed: {listing(wide)}.")
            latest_first = [name for name in latest_first if name not in wide]
        if layers == "auto":
            values = sum(side**2 for name in latest_first for side in shapes[name])
            layers = "all" if values <= _VALUES_FOR_ALL_LAYERS else "last"
        if layers in ("all", "last") or (type(layers) is int and layers > 0):
            chosen = latest_first[: layers if isinstance(layers, int) else 1 if layers == "last" else None]
        else:
            chosen = _named(latest_first, [layers] if isinstance(layers, str | int) else layers)
        if wide := [name for name in chosen if name in wide]:
            raise ConfigError(
                f"A Laplace posterior takes layers of up to {_WIDEST_FACTOR:,} inputs and outputs, but '{wide[0]}' has "
                f"{max(shapes[wide[0]]):,}. Name other layers."
            )
        return chosen

    def _recording(self, inputs: Inputs) -> Recording:
        with torch.enable_grad():
            made_in = self.model.record(arguments_for(placed(inputs, weight_of(self.model)), self.map.unpack))
            return Recording(self.map.logits_in(made_in.result, count_of(inputs)), made_in)

    def _curvatures(self, batches: Iterable[Inputs], count: int | None, exact: bool) -> dict[str, Curvature]:
        """Unless `exact`, the cost is bounded by sampling."""
        is_small = count is not None and count * self.classes <= _BACKWARD_ROWS
        each_class = exact or is_small or (self.is_head and self.classes <= _CLASSES_FOR_AN_EXACT_HEAD)
        share = 1.0 if exact or self.is_head or count is None else min(1.0, _MOST_INPUTS / max(1, count))
        factors, offered, used = {name: Factors(weight) for name, weight in self.weights.items()}, 0, 0
        self.model.gaussian_weights = list(self.weights)
        try:
            with without_tf32(), torch.no_grad():
                for batch in batches:
                    rows = (torch.rand(count_of(batch), generator=self.generator) < share).nonzero()[:, 0].tolist()
                    offered, used = offered + count_of(batch), used + len(rows)
                    for inputs in pieces_of(take(batch, rows)) if rows else []:
                        self._add(factors, inputs, each_class)
        finally:
            self.model.gaussian_weights = []
        if not all(sums.rows.isfinite().all() and sums.columns.isfinite().all() for sums in factors.values()):
            raise DataError("The training data gives NaN or infinity in the model or its gradients.")
        seen = {name: sums for name, sums in factors.items() if sums.sources}
        return {name: Curvature.of(sums, self._has_bias(name), used / offered) for name, sums in seen.items()}

    def _add(self, factors: dict[str, Factors], inputs: Inputs, each_class: bool) -> None:
        is_doubled = self.map.needs_two and count_of(inputs) == 1
        recording = self._recording(take(inputs, [0, 0]) if is_doubled else inputs)
        directions = curvature_directions(recording.result, each_class, self.generator) / (1 + is_doubled) ** 0.5
        for place, direction in enumerate(directions):
            if (found := recording.gradients(direction)) is None:
                if is_doubled:
                    raise ModelError("This model mixes the inputs of a batch in its layers, but cannot take one alone.")
                for alone in pieces_of(inputs, 1):
                    self._add(factors, alone, each_class)
                return
            for name, gradients in found.items():
                factors[name].add(gradients, recording.count, with_sources=place == 0)

    def _has_bias(self, name: str) -> bool:
        layer, own_name = self.model.owner_of(name)
        return (
            own_name.endswith("weight") and getattr(layer, own_name.removesuffix("weight") + "bias", None) is not None
        )

    def fit(
        self, train: Iterable[Inputs], count: int | None, val: Sequence[Labelled], precision: float | None, exact: bool
    ) -> None:
        """Leaves the posterior in the model. `count` is the size of `train`, where it is known.

        Without a `precision`, each layer's is one factor over its mean squared weight. That factor is the one that
        ranks the errors in `val` best, or, where those are too few, the one with the highest evidence.
        """
        if precision is not None and not 0 < precision < math.inf:
            raise ConfigError(f"prior_precision must be above 0, not {precision}.")
        curvatures = self._curvatures(train, count, exact)
        scales = {name: mean_square(self.weights[name]) if precision is None else 1.0 for name in curvatures}

        def set_prior(factor: Tensor) -> None:
            self.model.set_posteriors({name: c.posterior(factor / scales[name]) for name, c in curvatures.items()})

        def log_evidence(factor: float) -> float:
            return sum(
                curvature.log_evidence(factor / scales[name], scales[name] * self.weights[name].numel())
                for name, curvature in curvatures.items()
            )

        if precision is None:
            if val:
                set_prior(torch.tensor(_PRIORS_TRIED))
            precision = self._best_on(val) or max(_PRIORS_BY_EVIDENCE, key=log_evidence)
        set_prior(torch.tensor(precision))

    @torch.no_grad()
    def _best_on(self, val: Iterable[Labelled]) -> float | None:
        """The model holds all the priors that are tried, so one backward pass serves them all."""
        margins, wrong = [], [torch.zeros(0, dtype=torch.bool)]
        for inputs, expected in (case for case in val if len(case[1]) > self.map.needs_two):
            belief = self.map.belief_in(call(self.model, placed(inputs, weight_of(self.model)), self.map.unpack))
            assert isinstance(belief, Moments)
            logits = self.map.scores.logits(belief.mean.reshape(len(expected), -1).float()).cpu()
            variances = self.map.scores.log_odds_variance(belief).cpu().view(len(logits), -1)
            margins.append(standard_margin(log_odds(logits, logits.argmax(1)).unsqueeze(1), variances))
            wrong.append(logits.argmax(1) != expected)
        if (errors := torch.cat(wrong)).sum() < _FEWEST_ERRORS:
            return None
        return _PRIORS_TRIED[int(torch.cat(margins).argsort(0).argsort(0)[errors].sum(0).argmin())]


def cases_for_prior(
    val: Iterable[Labelled], stress: Callable[[Tensor, torch.Generator], list[Tensor]]
) -> list[Labelled]:
    """A random sample of the validation inputs. Images and signals come with harder versions, to bring more errors."""
    generator, kept, size = torch.Generator().manual_seed(0), list[tuple[float, Labelled]](), 0
    for inputs, labels in val:
        for part, expected in zip(pieces_of(inputs, _AT_ONCE), labels.split(_AT_ONCE), strict=True):
            kept.append((float(torch.rand((), generator=generator)), (part, expected)))
            size += len(expected)
        kept.sort(key=lambda entry: entry[0])
        while size > _MOST_VALIDATION:
            size -= len(kept.pop()[1][1])
    cases = [case for _, case in kept]
    images = [(x, y) for x, y in cases[: len(cases) // 2 + 1] if isinstance(x, Tensor) and x.is_floating_point()]
    return cases + [(version, y) for x, y in images for version in stress(x.cpu(), generator)]


def _named(known: list[str], layers: Sequence[str | int]) -> list[str]:
    chosen: list[str] = []
    for layer in layers:
        if not (inside := [name for name in known if f"{name}.".startswith(f"{layer}.")]):
            names = listing([name.removesuffix(".weight") for name in known], 10)
            raise ConfigError(
                f'layers must be "all", "last", a count or names, and {layer!r} is none. The last layers are: {names}.'
            )
        chosen += inside
    if not chosen:
        raise ConfigError("layers names no layer.")
    return list(dict.fromkeys(chosen))
