"""Any detector of the pytorch-ood library (Kirchheim et al., 2022), by the name of its class."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import Parameter, signature
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from misgiving.detectors.base import Detector, Reference
from misgiving.detectors.energy import require_raw_logits
from misgiving.detectors.vim import principal_dimensions
from misgiving.errors import ConfigError, NotApplicableError
from misgiving.features.outputs import Outputs
from misgiving.nn.replica import replicate
from misgiving.utils.extras import require

PREFIX = "ood_"  # for the names that one of our own detectors has too
_SIZE_OF_LOGITS = ("MaxLogit", "EnergyBased", "WeightedEBO", "OpenMax")
_FITTED_ON_VALIDATION = ("TemperatureScaling", "KLMatching")
_NEED_STAGES = ("RankFeat", "Gram", "MultiMahalanobis", "MahalanobisODIN", "NACUE")
_ROWS_TRIED = 2


def _class_named(name: str) -> type:
    library, base = require("pytorch_ood.detector", "peers"), require("pytorch_ood.api", "peers").Detector
    classes = {
        title: found for title, found in vars(library).items() if isinstance(found, type) and issubclass(found, base)
    }
    wanted = name.removeprefix(PREFIX).replace("_", "").lower()
    if not (matches := [found for title, found in classes.items() if title.lower() == wanted]):
        raise ConfigError(f"There is no detector named {name!r}, here or in pytorch-ood: {', '.join(sorted(classes))}.")
    return matches[0]


@contextmanager
def _quietly() -> Iterator[None]:
    """The library logs each step, and some of its detectors draw random numbers."""
    logging.getLogger("pytorch_ood").setLevel(logging.ERROR)
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        yield


class PytorchOOD(Detector):
    """The library's score, unchanged. `options` go to its constructor, and the model's parts are filled in.

    A detector of logits or features reads those of the one pass that all detectors share, and one of feature maps gets
    the pooled features as maps of 1 × 1. With `unit_length`, features are first scaled to length 1. Any other detector
    runs a copy of the model.
    """

    name = "pytorch_ood"

    def __init__(self, detector: str, unit_length: bool = False, **options: Any) -> None:
        self.detector_class, self.unit_length, self.options = _class_named(detector), unit_length, options
        self.parameters = signature(self.detector_class).parameters
        takes_any = any(parameter.kind == Parameter.VAR_KEYWORD for parameter in self.parameters.values())
        if (unknown := set(options) - set(self.parameters)) and not takes_any:
            raise ConfigError(f"{self.detector_class.__name__} has no option {', '.join(sorted(unknown))}.")
        self.title = self.detector_class.__name__
        forms = [
            form for form in ("logits", "features", "feature_maps") if hasattr(self.detector_class, f"predict_{form}")
        ]
        self.form = forms[0] if forms and self.title not in _NEED_STAGES else None
        self.runs_the_model = self.form is None

    def _fit(self, reference: Reference) -> None:
        if self.title in _SIZE_OF_LOGITS:
            require_raw_logits(reference)
        try:
            with _quietly():
                self._fit_library(reference)
                finite = self._score(reference.val[:_ROWS_TRIED] if self.form else self._tried(reference)).isfinite()
        except NotApplicableError:
            raise
        except Exception as error:  # the library checks with assert, and raises whatever torch does
            raise NotApplicableError(f"pytorch-ood fails with {type(error).__name__}: {error}"[:300]) from error
        if not finite.all():
            raise NotApplicableError("pytorch-ood gives no finite scores for this model")

    def _tried(self, reference: Reference) -> Outputs:
        return reference.model()(next(iter(reference.batches()))[0][:_ROWS_TRIED])

    def _fit_library(self, reference: Reference) -> None:
        arguments, parts = dict(self.options), self._parts(reference)
        for name, parameter in self.parameters.items():
            if (
                name not in arguments
                and parameter.default is Parameter.empty
                and parameter.kind != Parameter.VAR_KEYWORD
            ):
                if name not in parts:
                    raise NotApplicableError(f"it needs the setting {name}")
                arguments[name] = parts[name]()
        self.detector = self.detector_class(**arguments)
        if not self.detector.requires_fit:
            return
        if self.form is None:
            self.detector.fit(reference.batches())
        elif self.title in _FITTED_ON_VALIDATION and reference.val_labels is not None:
            self.detector.fit_logits(reference.val.logits, reference.val_labels)
        else:
            getattr(self.detector, f"fit_{self.form}")(self._read(reference.train), reference.labels)

    def _parts(self, reference: Reference) -> dict[str, Callable[[], Any]]:
        if self.form is None:
            return self._parts_that_run(reference)

        def head() -> nn.Module:
            linear = reference.linear_head()
            return nn.Sequential(nn.Flatten(), linear) if self.form == "feature_maps" else linear

        return dict.fromkeys(("model", "encoder", "backbone"), lambda: None) | {
            "head": head,
            "w": lambda: reference.linear_head().weight,
            "b": lambda: reference.linear_head().bias,
            "d": lambda: principal_dimensions(reference.train.embedding),
            "p": lambda: 0.7,  # DICE's share of weights to drop, from its paper
        }

    def _parts_that_run(self, reference: Reference) -> dict[str, Callable[[], Any]]:
        if reference.val.variance is not None:
            raise NotApplicableError("it runs the network itself, and needs model=plain")
        self.extractor = reference.model()
        model = replicate(self.extractor.model, own_parameters=True)
        if self.title not in _NEED_STAGES:
            return {"model": lambda: model}
        stages, head = _stages(model)
        return {
            "model": lambda: stages if self.title == "MultiMahalanobis" else model,
            "backbone": lambda: nn.Sequential(*stages),
            "encoder": lambda: nn.Sequential(*stages, *head[:-1]),
            "head": lambda: head,
            "feature_layers": lambda: stages,
            "layers": lambda: [stages[-1][-1]],
            "num_classes": lambda: reference.train.logits.shape[1],
        }

    def _read(self, outputs: Outputs) -> Tensor:
        if self.form == "logits":
            return outputs.logits
        features = F.normalize(outputs.embedding, dim=1) if self.unit_length else outputs.embedding.clone()
        return features if self.form == "features" else features[:, :, None, None]

    def _score(self, outputs: Outputs) -> Tensor:
        with _quietly():
            if self.form is None:
                scores = self.detector.predict(self.extractor.on_device(outputs.inputs).contiguous())
            else:
                scores = getattr(self.detector, f"predict_{self.form}")(self._read(outputs))
        # An exponential can overflow on a far input, which must still rank beyond all others.
        return torch.as_tensor(scores).detach().cpu().double().nan_to_num(torch.nan, 1e300, -1e300)


def _stages(model: nn.Module) -> tuple[list[nn.Sequential], nn.Sequential]:
    """The layers up to each pooling, and those from the last feature maps on."""
    layers = list(model) if type(model) is nn.Sequential else []
    ends = [place for place, layer in enumerate(layers) if isinstance(layer, nn.AdaptiveAvgPool2d | nn.Flatten)]
    if not ends or not ends[0]:
        raise NotApplicableError("it needs the stages of a built-in network for images")
    cuts = [place + 1 for place, layer in enumerate(layers[: ends[0] - 1]) if isinstance(layer, nn.MaxPool2d)]
    spans = zip([0, *cuts], [*cuts, ends[0]], strict=True)
    return [nn.Sequential(*layers[start:end]) for start, end in spans], nn.Sequential(*layers[ends[0] :])
