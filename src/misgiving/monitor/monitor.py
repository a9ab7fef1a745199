"""The monitor: fitted detectors and thresholds around one classifier."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from misgiving.console import progress
from misgiving.detectors import Combined, Reference
from misgiving.errors import BundleError, ConfigError, DataError
from misgiving.forms import Form, Waveforms, restore_form
from misgiving.monitor import bundle
from misgiving.monitor.assessment import Assessment, class_array
from misgiving.monitor.fitting import gather_reference, run_model
from misgiving.monitor.guard import RangeGuard
from misgiving.monitor.loaders import batches, class_names
from misgiving.monitor.reasons import reasons
from misgiving.monitor.sequential import DriftTest
from misgiving.monitor.stream import Stream
from misgiving.monitor.thresholds import Rates, Thresholds
from misgiving.networks import Blueprint
from misgiving.outputs import Outputs
from misgiving.probe import Probe
from misgiving.tensors import fingerprint


@dataclass(eq=False, repr=False)
class Monitor:
    """Says accept, flag or reject for each input. Make one with `fit`, `from_outputs` or `misgiving.load`."""

    detector: Combined
    classes: list[str]
    rates: Rates
    thresholds: Thresholds
    drift_test: DriftTest
    probe: Probe | None
    guard: Form | RangeGuard | None
    blueprint: Blueprint | None = None
    weights_fingerprint: str | None = None
    bayesian: bool = False
    _names: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self._names = class_array(self.classes)

    @classmethod
    def fit(
        cls,
        model: nn.Module | None,
        train_loader: Iterable[Any],
        val_loader: Iterable[Any],
        *,
        layers: Sequence[str] | None = None,
        classes: Sequence[str] | None = None,
        references: int = 5000,
        coreset: float | None = None,
        novelty: str = "all",
        **rates: Any,
    ) -> "Monitor":
        """Fit to a trained model, which is left as it is. `val_loader` holds clean data that it was not trained on.

        `rates` are `flag_rate`, `reject_rate`, `drift_rate` and `window`.
        """
        wanted, probe = Rates().changed(**rates), None if model is None else Probe(model, layers)
        reference, guard = gather_reference(probe, train_loader, val_loader, references, coreset)
        count, found = reference.val.logits.shape[1], class_names(train_loader)
        if classes is None:
            classes = found if found is not None and len(found) == count else [str(index) for index in range(count)]
        if len(classes) != count:
            raise ConfigError(f"There are {len(classes)} class names for the model's {count} classes.")
        return cls.from_reference(Combined(novelty), reference, [str(name) for name in classes], wanted, guard)

    @classmethod
    def from_outputs(
        cls, train: Outputs, train_labels: Any, val: Outputs, val_labels: Any = None, **options: Any
    ) -> "Monitor":
        """Fit to embeddings and logits that were computed elsewhere; see `Outputs.of`. Options are those of `fit`."""
        return cls.fit(None, [(train, train_labels)], [(val, val_labels)], **options)

    @classmethod
    def from_reference(
        cls,
        detector: Combined,
        reference: Reference,
        classes: list[str],
        rates: Rates,
        guard: Form | RangeGuard | None,
        blueprint: Blueprint | None = None,
    ) -> "Monitor":
        """With a `blueprint`, the bundle holds the network too."""
        detector, probe, val = detector.fit(reference), reference.probe, reference.val
        calibrated = _calibrated(**_scores(detector, detector.held_out), rates=rates)
        weights = None if probe is None else fingerprint(probe.model.state_dict())
        return cls(detector, classes, rates, *calibrated, probe, guard, blueprint, weights, val.variance is not None)

    def calibrate(self, loader: Any, sample_rate: float | None = None, **rates: Any) -> None:
        """Set new thresholds from a site's own clean data, which needs no labels. `rates` are as for `fit`."""
        one_batch = isinstance(loader, Outputs | torch.Tensor | np.ndarray)
        source = progress(batches([loader] if one_batch else loader), "Calibrating")
        self.calibrate_on(((batch.ids, self.assess(batch.inputs, sample_rate)) for batch in source), **rates)

    def calibrate_on(self, results: Iterable[tuple[Sequence[str], Assessment]], **rates: Any) -> None:
        """The same from the ids and assessments of that data."""
        wanted, scores = self.rates.changed(**rates), [np.zeros((2, 0))]
        for ids, result in results:
            for row in np.isnan(result.novelty).nonzero()[0]:
                raise DataError(f"Cannot calibrate on input {ids[row]}: {result.reason[row]}.")
            scores.append(np.stack([result.risk, result.novelty]))
        risk, novelty = np.concatenate(scores, 1)
        self.thresholds, self.drift_test = _calibrated(risk, novelty, wanted)
        self.rates = wanted

    def assess(self, batch: Any, sample_rate: float | None = None) -> Assessment:
        """Judge a batch of inputs, or their `Outputs`. An input that cannot be used is rejected, with the reason.

        Signals need their `sample_rate` unless they have a built-in network's own rate and length.
        """
        if not len(batch):
            nothing = np.zeros(0)
            verdict, variance = self.thresholds.verdicts(nothing, nothing), nothing if self.bayesian else None
            return Assessment(self._names[:0], nothing, nothing, verdict, nothing.astype(object), variance)
        inputs, problems = self._admit(batch, sample_rate)
        if problems:
            usable = torch.tensor([row not in problems for row in range(len(inputs))])
            return self.assess(self._outputs(inputs[usable]) if usable.any() else []).with_rejected(problems)
        outputs = self._outputs(inputs)
        if not (finite := outputs.finite()).all():
            broken = dict.fromkeys((~finite).nonzero()[:, 0].tolist(), "its logits or features hold NaN or infinity")
            return self.assess(outputs[finite]).with_rejected(broken)
        scores = _scores(self.detector, cues := self.detector.cues(outputs))
        verdict = self.thresholds.verdicts(**scores)
        reason = reasons(self.detector, outputs, cues, scores, verdict, self.thresholds, self.classes)
        variance = None if outputs.variance is None else outputs.variance.numpy()
        prediction = self._names[outputs.prediction.numpy()]
        return Assessment(prediction, scores["risk"], scores["novelty"], verdict, reason, variance)

    def stream(self, resume: str | Path | None = None) -> Stream:
        """A stream of inputs in time order: a new one, or the one that `Stream.save` wrote to `resume`."""
        stream = Stream(self.assess, self.drift_test)
        if resume is not None:
            stream.restore(resume)
        return stream

    def save(self, folder: str | Path) -> None:
        """Write a bundle. A user's own network is not in it, only the fingerprint of its weights."""
        probe = self.probe
        weights = {} if probe is None else probe.model.state_dict()
        if probe is not None and fingerprint(weights) != self.weights_fingerprint:
            raise BundleError("The model's weights have changed since the monitor was fitted. Fit it again.")
        detector, tensors = self.detector.state()
        facts = {
            "classes": self.classes,
            "blueprint": self.blueprint and asdict(self.blueprint),
            "weights_fingerprint": self.weights_fingerprint,
            "bayesian": self.bayesian,
            "probe": probe and {name: getattr(probe, name) for name in ("layers", "tapped", "probabilities")},
            "inputs": self.guard and asdict(self.guard),
            "rates": asdict(self.rates),
            "thresholds": asdict(self.thresholds),
            "detector": detector,
        }
        drift = {f"drift.{name}": torch.from_numpy(getattr(self.drift_test, name)) for name in ("reference", "limits")}
        bundle.write(
            Path(folder).expanduser(),
            facts,
            {"monitor": tensors | drift} | ({"weights": weights} if self.blueprint else {}),
        )

    def _admit(self, batch: Any, sample_rate: float | None) -> tuple[Any, dict[int, str]]:
        if isinstance(self.guard, Waveforms) and not isinstance(batch, Outputs):
            return self.guard.admit(batch, sample_rate)
        if sample_rate is not None:
            raise ConfigError("sample_rate is for the built-in audio and EEG networks.")
        return (batch, {}) if isinstance(batch, Outputs) or self.guard is None else self.guard.admit(batch)

    def _outputs(self, inputs: Any) -> Outputs:
        outputs = run_model(self.probe, inputs)
        if len(outputs.features) == len(self.detector.widths) == 1:  # a single layer needs no name
            outputs = replace(outputs, features=dict.fromkeys(self.detector.widths, outputs.embedding))
        widths = {name: values.shape[1] for name, values in outputs.features.items()}
        if (widths, outputs.logits.shape[1]) != (self.detector.widths, len(self.classes)):
            raise DataError(
                f"The monitor was fitted on features {self.detector.widths} and {len(self.classes)} classes, "
                f"not {widths} and {outputs.logits.shape[1]}."
            )
        return outputs


def _scores(detector: Combined, cues: dict[str, torch.Tensor]) -> dict[str, np.ndarray]:
    return {name: values.numpy() for name, values in detector.scores(cues).items()}


def _calibrated(risk: np.ndarray, novelty: np.ndarray, rates: Rates) -> tuple[Thresholds, DriftTest]:
    return Thresholds.calibrate(risk, novelty, rates), DriftTest.calibrate(novelty, rates.window, rates.drift_rate)


def load(folder: str | Path, model: nn.Module | None = None) -> Monitor:
    """Open a bundle. One that was fitted to a user's own network needs that `model`, with the same weights."""
    facts, parts = bundle.read(Path(folder).expanduser())
    blueprint = facts["blueprint"] and Blueprint(**facts["blueprint"])
    guard = facts["inputs"] and (restore_form(facts["inputs"]) if blueprint else RangeGuard(**facts["inputs"]))
    if model is None and blueprint:
        with torch.random.fork_rng([]), torch.inference_mode(False):
            model = blueprint.build().eval()
            model.load_state_dict(parts["weights"])
    elif model is None and facts["weights_fingerprint"]:
        raise BundleError(
            f"{folder} was fitted to your own network, and needs it: load(..., model=network) in Python, "
            "or --model package.module:function on the command line."
        )
    elif model is not None and fingerprint(model.state_dict()) != facts["weights_fingerprint"]:
        raise BundleError(f"{folder} was not fitted to this model: the fingerprint of the weights differs.")
    tensors = parts["monitor"]
    return Monitor(
        Combined.restore(facts["detector"], tensors),
        facts["classes"],
        Rates(**facts["rates"]),
        Thresholds(**facts["thresholds"]),
        DriftTest(tensors["drift.reference"].numpy(), tensors["drift.limits"].numpy()),
        None if model is None else Probe(model, **facts["probe"]),
        guard,
        blueprint,
        facts["weights_fingerprint"],
        facts["bayesian"],
    )
