"""A plain network that gets a Laplace posterior once it is trained."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

from torch import Tensor

from misgiving.features.finding_logits import Example, find_logits
from misgiving.features.model_map import ModelMap
from misgiving.features.posterior import Labelled, Layers, PosteriorFitting, cases_for_prior
from misgiving.inputs import InputKind
from misgiving.models.base import Method
from misgiving.nn import laplace


class Laplace(Method):
    """`layers`, `prior_precision` and `exact` are as for `misgiving.laplace`."""

    method = "laplace"
    classifier: laplace.Laplace

    def __init__(
        self,
        *args: Any,
        layers: Layers = "auto",
        prior_precision: float | None = None,
        exact: bool = False,
        **rest: Any,
    ) -> None:
        super().__init__(*args, **rest)
        self.layers, self.prior_precision, self.exact = layers, prior_precision, exact

    def fit_posterior(self, train: Iterable[Tensor], count: int, val: Iterable[Labelled], kind: InputKind) -> None:
        batches = iter(train)
        first, model = next(batches), self.classifier.eval()
        logits = find_logits(model.plain_network, [Example(first[:2], None)], unpack=False)
        fitting = PosteriorFitting(model, ModelMap(logits.name, logits.scores, ()), first, self.layers)
        cases = cases_for_prior(val, kind.stress) if self.prior_precision is None else []
        fitting.fit(chain([first], batches), count, cases, self.prior_precision, self.exact)
