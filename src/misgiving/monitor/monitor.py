"""The monitor: a scorer and its thresholds, around one classifier."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from misgiving.decisions.accuracy import AccuracyEstimate
from misgiving.decisions.assessment import Assessment
from misgiving.decisions.calibration import Calibration
from misgiving.decisions.stream import Stream
from misgiving.decisions.thresholds import Rates, Thresholds
from misgiving.errors import ConfigError, DataError
from misgiving.features.class_scores import ClassScores
from misgiving.features.extractor import Extractor
from misgiving.features.outputs import Outputs
from misgiving.inputs import InputKind, kind_from_json, kind_to_json
from misgiving.inputs.base import refuse_sample_rate
from misgiving.inputs.batch_format import BatchFormat
from misgiving.monitor import bundle, calibrating, storing
from misgiving.monitor.calibrating import Assessed
from misgiving.monitor.classes import Classes, check_labels, class_numbers
from misgiving.monitor.data_checks import refuse_augmentation
from misgiving.monitor.fitting import Findings
from misgiving.monitor.judging import Judge
from misgiving.monitor.loaders import Loader
from misgiving.monitor.own_model import checked_module, study_model, study_outputs
from misgiving.monitor.schema import Coreset, FitSummary, Manifest
from misgiving.monitor.scorer import Scorer
from misgiving.monitor.summary import describe
from misgiving.monitor.weight_watch import WeightWatch
from misgiving.monitor.witness import Witness
from misgiving.networks import Blueprint
from misgiving.utils.batches import Inputs, count_of, take
from misgiving.utils.console import say
from misgiving.utils.tensors import fingerprint


@dataclass(eq=False, repr=False)
class Monitor:
    """Says accept, flag or reject for each input. Make one with `fit`, `from_outputs` or `misgiving.load`.

    Any number of threads may call it at once. Printing it shows what it found out about the model.
    """

    scorer: Scorer
    classes: list[str]
    kind: InputKind | None
    calibration: Calibration
    coreset: Coreset
    summary: FitSummary | None
    class_scores: ClassScores | None = None
    blueprint: Blueprint | None = None
    watch: WeightWatch | None = None
    holds_weights: bool = False
    taught: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))  # marks of the inputs that fitted risk
    _judge: Judge = field(init=False)

    def __post_init__(self) -> None:
        self._judge = Judge(self.scorer, self.classes, self.coreset)

    def __repr__(self) -> str:
        return describe(self)

    @property
    def thresholds(self) -> Thresholds:
        return self.calibration.thresholds

    @property
    def detector(self) -> Scorer:
        """The `scorer`, by its name in release 0.1."""
        return self.scorer

    @classmethod
    def fit(
        cls,
        model: nn.Module | None,
        train_loader: Any,
        val_loader: Any,
        *,
        layers: Sequence[str] | None = None,
        output: str | int | None = None,
        classes: Classes | None = None,
        witness: str | Path | None = None,
        witness_normalisation: tuple[Sequence[float], Sequence[float]] | None = None,
        max_error: float | None = None,
        coverage: float = Rates.coverage,
        flag_rate: float | None = None,
        reject_rate: float = Rates.reject_rate,
        drift_rate: float = Rates.drift_rate,
        window: int = Rates.window,
        novelty: str = "all",
        cues: Sequence[str] = (),
        references: int = 5000,
        coreset: float | None = None,
    ) -> Monitor:
        """Fit a monitor to a trained classifier, which is left as it is.

        Args:
            model: Any module that returns logits or probabilities, alone or among other results.
            train_loader: Its training data with labels: a loader, a data set or a list of batches.
            val_loader: Clean data that it was not trained on, without augmentation, and best with labels.
            layers: Modules whose outputs are the features. "penultimate", the default, is the input of the head, and
                "NAME:cls" takes a layer's first token in place of its mean.
            output: The key or place of the class scores among the model's results, if they cannot be told apart.
            classes: The names of the model's outputs, as a list or as a dict in either direction.
            witness: A pretrained encoder that gives a second opinion: a timm or Hugging Face name, or a folder.
            witness_normalisation: The mean and deviation that images were normalised by, if they are unusual ones.
            max_error: The share of accepted answers that may be wrong, with 95% confidence, on data like the
                labelled validation data. It takes the place of `flag_rate`.
            coverage: The share of clean inputs whose prediction set holds their true class.
            flag_rate: The share of clean inputs that may be flagged as likely errors; by default 5%.
            reject_rate: The share of clean inputs that may be rejected as novel.
            drift_rate: The share of a clean stream's steps that may be in alarm.
            window: How many of the latest inputs the drift test looks at.
            novelty: "texture" rests novelty on the convolutions' statistics alone.
            cues: The names of registered cues to use besides the usual ones.
            references: The size of the class-balanced sample of the training data.
            coreset: The part of that sample which the cue "latent" uses, as a count or a share of the training data.

        Example:
            >>> monitor = Monitor.fit(model, train_set, val_set)
            >>> monitor.assess(batch).verdict
        """
        rates = Rates(reject_rate=reject_rate, drift_rate=drift_rate, window=window, coverage=coverage)
        rates = rates.changed(flag_rate=flag_rate, max_error=max_error)
        with torch.inference_mode(False), torch.autocast("cpu", enabled=False):
            if model is None and witness is not None:
                raise ConfigError("A witness reads the inputs themselves, so it needs Monitor.fit with a model.")
            if model is None:
                findings = study_outputs(train_loader, val_loader, classes, references, coreset)
            else:
                model = checked_module(model)
                witness_for = partial(Witness.for_inputs, witness, stated=witness_normalisation) if witness else None
                findings = study_model(
                    model, train_loader, val_loader, classes, layers, output, references, coreset, witness_for
                )
            monitor = cls.from_findings(findings, rates, novelty, cues)
            monitor.watch = None if model is None else WeightWatch(model)
        return monitor

    @classmethod
    def from_outputs(
        cls, train: Outputs, train_labels: Any, val: Outputs, val_labels: Any = None, **options: Any
    ) -> Monitor:
        """Fit a monitor to embeddings and class scores that were computed elsewhere.

        Args:
            train: `Outputs.of(embeddings, logits)` for the training data.
            train_labels: Its class numbers, or its names together with `classes`.
            val: The same for clean data that the classifier was not trained on.
            val_labels: Its labels, if there are any.
            **options: Those of `fit`.

        Example:
            >>> Monitor.from_outputs(Outputs.of(train_features, train_logits), train_labels, val, val_labels)
        """
        return cls.fit(None, [(train, train_labels)], [(val, val_labels)], **options)

    @classmethod
    def from_findings(
        cls, findings: Findings, rates: Rates, novelty: str, cues: Sequence[str], blueprint: Blueprint | None = None
    ) -> Monitor:
        """With a `blueprint`, the bundle holds the network too."""
        reference = calibrating.saving_labels_for(rates, findings.reference)
        scorer = Scorer.fit(reference, novelty, cues)
        calibration, notes, taught = calibrating.on_validation(scorer, reference, rates)
        labels, rows = reference.val_labels, reference.members
        summary = FitSummary(
            training_inputs=findings.training_inputs,
            references=len(reference.train),
            validation_inputs=len(reference.val),
            accuracy=None if labels is None else float((reference.val.prediction == labels).double().mean()),
            notes=findings.notes + notes,
        )
        for note in summary.notes:
            say(note)
        coreset = Coreset(ids=[reference.ids[row] for row in rows.tolist()], labels=reference.labels[rows].tolist())
        kind = reference.kind and reference.kind.as_stored()
        monitor = cls(scorer, findings.classes, kind, calibration, coreset, summary, findings.scores, blueprint)
        monitor.holds_weights, monitor.taught = blueprint is not None, taught
        return monitor

    def calibrate(
        self,
        loader: Any,
        sample_rate: float | None = None,
        *,
        max_error: float | None = None,
        coverage: float | None = None,
        flag_rate: float | None = None,
        reject_rate: float | None = None,
        drift_rate: float | None = None,
        window: int | None = None,
    ) -> None:
        """Set new thresholds from a site's own clean data. Open streams follow them, and start their window anew.

        Args:
            loader: A loader, a data set, a list of inputs or one batch. It needs labels only for the next two.
            sample_rate: That of signals, as for `assess`.
            max_error: As for `fit`, on data like this. Labels that `fit` has used to weigh its cues do not count.
            coverage: As for `fit`. Either of the two also renews the prediction sets and the estimate of accuracy.
            flag_rate: As for `fit`; by default it stays as it is.
            reject_rate: As for `fit`; by default it stays as it is.
            drift_rate: As for `fit`; by default it stays as it is.
            window: As for `fit`; by default it stays as it is.

        Example:
            >>> monitor.calibrate(site_images, flag_rate=0.1)
            >>> monitor.calibrate(labelled_loader, max_error=0.02)
        """
        batch_format = self.kind.batch_format if self.kind else BatchFormat()
        is_single = self.kind.is_single if self.kind else lambda _: False
        is_list_of_inputs = isinstance(loader, list | tuple) and all(map(is_single, loader))
        source = Loader(
            [(loader,)] if is_list_of_inputs and not isinstance(next(iter(loader), 0), tuple | dict) else loader,
            "calibration data",
            is_single,
        )
        refuse_augmentation(source, batch_format)

        rates = self.calibration.rates.changed(
            max_error=max_error,
            coverage=coverage,
            flag_rate=flag_rate,
            reject_rate=reject_rate,
            drift_rate=drift_rate,
            window=window,
        )

        def assessed() -> Iterable[Assessed]:
            start = 0
            for batch in source:
                inputs, labels, ids = batch_format.split(batch.content)
                result, numbers = self.assess(inputs, sample_rate), None
                if coverage is not None or rates.max_error is not None:
                    numbers = self._numbers_of(labels, len(result), source.class_names)
                yield Assessed(source.ids(batch, ids, start, len(result)), result, numbers)
                start += len(result)

        self.calibrate_on(assessed(), rates)

    def _numbers_of(self, labels: Any, count: int, data_names: list[str] | None) -> np.ndarray:
        if labels is None:
            raise DataError(
                "max_error and coverage need labelled data, such as (inputs, labels). Without labels, give a flag_rate."
            )
        # A run's classes may be the numbers that its data had, such as 3, 5 and 8, and predictions show those.
        if self.blueprint and not data_names and self._judge.names.dtype.kind == "i" and np.ndim(labels) == 1:
            labels = [str(label) for label in np.asarray(labels).tolist()]
        numbers = class_numbers(labels, count, self.classes, data_names)
        check_labels(numbers, len(self.classes))
        return numbers.numpy()

    def calibrate_on(self, batches: Iterable[Assessed], rates: Rates) -> None:
        """The same from the assessments of that data."""
        earlier = self.calibration.from_labels
        held = (
            len(self.coreset.ids) / self.summary.training_inputs
            if self.summary and self.scorer.knows_references()
            else 0
        )
        self.calibration, notes = calibrating.on_assessed(batches, len(self.classes), rates, earlier, self.taught, held)
        for note in notes:
            say(note)

    def estimate_accuracy(self, result: Assessment | Iterable[Assessment]) -> AccuracyEstimate:
        """The share of these answers that are right, whatever their verdicts, estimated without labels.

        Args:
            result: What `assess` or a stream returned, or several of those. A few hundred inputs give a useful figure.

        Example:
            >>> estimate = monitor.estimate_accuracy(monitor.assess(batch))
            >>> estimate.value, estimate.low, estimate.high, estimate.reliable
        """
        estimator, results = (
            self.calibration.from_labels.accuracy,
            [result] if isinstance(result, Assessment) else list(result),
        )
        errors = sum(float(estimator.expected_errors(one.risk).sum()) for one in results)
        return estimator.estimate(
            sum(map(len, results)), errors, sum(int((one.verdict == "reject").sum()) for one in results)
        )

    def assess(self, batch: Any, sample_rate: float | None = None) -> Assessment:
        """Judge a batch. An input that cannot be used is rejected, with the reason.

        Args:
            batch: Inputs as the loaders gave them, with or without their labels; or their `Outputs`.
            sample_rate: That of signals for a built-in network, unless they have its own rate and length.

        Example:
            >>> result = monitor.assess(batch)
            >>> result.prediction[result.verdict == "accept"]
        """
        if _is_empty(batch):
            return self._judged(None)
        if isinstance(batch, Outputs):
            refuse_sample_rate(sample_rate)
            return self._judged(self._as_fitted(batch))
        if self.kind is None:
            raise ConfigError("This monitor has no model: give it Outputs.of(embeddings, logits).")
        if len(groups := self.kind.rows_by_length(batch)) > 1:
            parts = [self.assess([batch[row] for row in rows], sample_rate) for rows in groups]
            return Assessment.join(parts, [row for rows in groups for row in rows])
        inputs, problems = self.kind.admit(batch, sample_rate)
        usable = [row for row in range(count_of(inputs)) if row not in problems]
        if self.watch and self.scorer.extractor and self.watch.has_moved():
            self.scorer.extractor = Extractor(
                self.watch.model, self.scorer.extractor.map, self.scorer.extractor.witness
            )
        return self._judged((take(inputs, usable) if problems else inputs) if usable else None).with_rejected(problems)

    def stream(self, resume: str | Path | None = None) -> Stream:
        """A stream, which judges inputs in the order of time and raises alarms.

        Args:
            resume: A file that `Stream.save` wrote, to go on from.

        Example:
            >>> stream = monitor.stream()
            >>> stream.update(batch).alarm
        """
        stream = Stream(self.assess, lambda: self.calibration)
        if resume is not None:
            stream.restore(resume)
        return stream

    def save(self, folder: str | Path) -> None:
        """Write a bundle. A user's own network is not in it, only the fingerprint of its weights.

        Args:
            folder: A new or empty folder, or an earlier bundle, which is replaced.

        Example:
            >>> monitor.save("my_bundle")
        """
        weights = self.scorer.extractor.model.state_dict() if self.holds_weights and self.scorer.extractor else None
        if self.watch:
            self.watch.check_all()
        fields, tensors = storing.stored(self.scorer)
        limits, references = storing.stored_calibration(self.calibration)
        manifest = Manifest(
            classes=self.classes,
            blueprint=self.blueprint,
            weights_fingerprint=fingerprint(weights) if weights else self.watch.fingerprint if self.watch else None,
            inputs=kind_to_json(self.kind) if self.kind else None,
            scores=self.class_scores,
            coreset=self.coreset,
            summary=self.summary,
            **fields,
            **limits,
        )
        tensors |= references | {"taught": torch.from_numpy(self.taught)}
        tensors |= storing.stored_posterior(self.watch.model) if self.watch else {}
        bundle.write(Path(folder).expanduser(), bundle.Bundle(manifest, tensors, weights))

    def export(self, path: str | Path, example: Any = None) -> None:
        """Write the model, the guard, the scores and the verdict as one ONNX file, which is checked against `assess`.

        Args:
            path: The file to write. It is replaced if it exists.
            example: A batch of real inputs to check it on. Only a model with several unlike inputs needs one.

        Example:
            >>> monitor.export("monitor.onnx")
        """
        import_module("misgiving.serving.exporting").export(self, Path(path).expanduser(), example)

    def _as_fitted(self, outputs: Outputs) -> Outputs:
        widths, extractor = self.scorer.widths, self.scorer.extractor
        if extractor and (extractor.witness or (extractor.map.convolutions and not outputs.textures)):
            raise DataError("This monitor also reads convolutions or a witness, so it needs the inputs themselves.")
        if len(outputs.features) == len(widths) == 1:  # a single layer needs no name
            outputs = replace(outputs, features=dict.fromkeys(widths, outputs.embedding))
        if (outputs.widths, outputs.logits.shape[1]) != (widths, len(self.classes)):
            raise DataError(
                f"The monitor was fitted on features {widths} and {len(self.classes)} classes, "
                f"not {outputs.widths} and {outputs.logits.shape[1]}."
            )
        outputs = replace(outputs, features={layer: outputs.features[layer] for layer in widths})
        scores = extractor.map.scores if extractor else self.class_scores
        return outputs.read_as(scores) if scores else outputs

    def _judged(self, inputs: Inputs | Outputs | None) -> Assessment:
        """None stands for no inputs."""
        with torch.no_grad():
            return self._judge(self._judge.no_scores() if inputs is None else self.scorer(inputs), self.calibration)


def _is_empty(batch: Any) -> bool:
    return not len(batch) if isinstance(batch, list | tuple | Outputs) else getattr(batch, "shape", ())[:1] == (0,)


def load(
    folder: str | Path, model: nn.Module | tuple[nn.Module, Any] | None = None, device: str | torch.device | None = None
) -> Monitor:
    """Open a bundle. It runs no code that the bundle names.

    Args:
        folder: A bundle, or the run folder that holds one.
        model: Your own network, with the weights that the monitor was fitted to. A built-in or pretrained one
            needs none. Under a Laplace posterior, the plain network will do.
            For a run with `net=own`, it may be all that your function returns.
        device: Where a network that the bundle holds is to run, such as "cuda"; by default on the CPU.

    Example:
        >>> misgiving.load("my_bundle", model=model).assess(batch)
    """
    manifest, tensors, weights = stored = bundle.read(Path(folder).expanduser())
    with torch.inference_mode(False):
        network, watch = storing.network_of(stored, model, str(folder))
        network = network.to(device) if network is not None and watch is None and device is not None else network
        scorer = storing.restored(manifest, tensors, network)
    return Monitor(
        scorer,
        manifest.classes,
        kind_from_json(manifest.inputs) if manifest.inputs else None,
        storing.restored_calibration(manifest, tensors),
        manifest.coreset,
        manifest.summary,
        manifest.scores,
        manifest.blueprint,
        watch,
        weights is not None,
        tensors.get("taught", torch.zeros(0, 2)).numpy(),
    )
