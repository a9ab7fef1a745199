"""The monitor: a scorer and its thresholds, around one classifier."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from misgiving.decisions.assessment import Assessment, class_array
from misgiving.decisions.calibration import Calibration
from misgiving.decisions.sequential import DriftTest
from misgiving.decisions.stream import Stream
from misgiving.decisions.thresholds import CleanScores, Rates, Thresholds
from misgiving.errors import ConfigError, DataError
from misgiving.features.class_scores import ClassScores
from misgiving.features.extractor import Extractor
from misgiving.features.outputs import Outputs
from misgiving.inputs import InputKind, kind_from_json, kind_to_json
from misgiving.inputs.base import refuse_sample_rate
from misgiving.inputs.batch_format import BatchFormat
from misgiving.monitor import bundle, storing
from misgiving.monitor.classes import Classes
from misgiving.monitor.data_checks import refuse_augmentation
from misgiving.monitor.fitting import Findings
from misgiving.monitor.loaders import Loader
from misgiving.monitor.own_model import checked_module, study_model, study_outputs
from misgiving.monitor.reasons import Coreset, reasons
from misgiving.monitor.schema import FitSummary, Manifest
from misgiving.monitor.scorer import Scorer
from misgiving.monitor.summary import describe
from misgiving.monitor.weight_watch import WeightWatch
from misgiving.monitor.witness import Witness
from misgiving.networks import Blueprint
from misgiving.utils.batches import Inputs, count_of, take
from misgiving.utils.console import listing, say
from misgiving.utils.tensors import fingerprint

_MOST_UNUSABLE = 0.2  # of the data to calibrate on
_NAMED = 5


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
    _names: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self._names = class_array(self.classes)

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
        flag_rate: float = Rates.flag_rate,
        reject_rate: float = Rates.reject_rate,
        drift_rate: float = Rates.drift_rate,
        window: int = Rates.window,
        novelty: str = "all",
        cues: Sequence[str] = (),
        references: int = 5000,
        coreset: float | None = None,
    ) -> "Monitor":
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
            flag_rate: The share of clean inputs that may be flagged as likely errors.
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
        rates = Rates(flag_rate, reject_rate, drift_rate, window)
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
    ) -> "Monitor":
        """Fit a monitor to embeddings and class scores that were computed elsewhere.

        Args:
            train: `Outputs.of(embeddings, logits)` for the training data.
            train_labels: Its class numbers, or its names together with `classes`.
            val: The same for clean data that the classifier was not trained on.
            val_labels: Its labels, if there are any.
            options: Those of `fit`.
        """
        return cls.fit(None, [(train, train_labels)], [(val, val_labels)], **options)

    @classmethod
    def from_findings(
        cls, findings: Findings, rates: Rates, novelty: str, cues: Sequence[str], blueprint: Blueprint | None = None
    ) -> "Monitor":
        """With a `blueprint`, the bundle holds the network too."""
        reference = findings.reference
        scorer, z = Scorer.fit(reference, novelty, cues)
        scores = scorer.joined(z)
        clean = CleanScores(*(scores[name].numpy() for name in CleanScores._fields))
        calibration, notes = _calibrated(clean, reference.val_ids, rates)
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
        coreset = Coreset([reference.ids[row] for row in rows.tolist()], reference.labels[rows].tolist())
        kind = reference.kind and reference.kind.as_stored()
        monitor = cls(scorer, findings.classes, kind, calibration, coreset, summary, findings.scores, blueprint)
        monitor.holds_weights = blueprint is not None
        return monitor

    def calibrate(
        self,
        loader: Any,
        sample_rate: float | None = None,
        *,
        flag_rate: float | None = None,
        reject_rate: float | None = None,
        drift_rate: float | None = None,
        window: int | None = None,
    ) -> None:
        """Set new thresholds from a site's own clean data. Open streams follow them, and start their window anew.

        Args:
            loader: A loader, a data set, a list of inputs or one batch. It needs no labels.
            sample_rate: That of signals, as for `assess`.
            flag_rate: As for `fit`; by default it stays as it is. So do `reject_rate`, `drift_rate` and `window`.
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

        def results() -> Iterable[tuple[Sequence[str], Assessment]]:
            start = 0
            for batch in source:
                inputs, _, ids = batch_format.split(batch.content)
                result = self.assess(inputs, sample_rate)
                yield source.ids(batch, ids, start, len(result)), result
                start += len(result)

        self.calibrate_on(results(), self.calibration.rates.changed(flag_rate, reject_rate, drift_rate, window))

    def calibrate_on(self, results: Iterable[tuple[Sequence[str], Assessment]], rates: Rates) -> None:
        """The same from the ids and assessments of that data."""
        ids, unusable, scores = list[str](), list[str](), [np.zeros((3, 0))]
        for names, result in results:
            usable = ~np.isnan(result.novelty)
            ids += [names[row] for row in usable.nonzero()[0]]
            unusable += [f"{names[row]} ({result.reason[row]})" for row in (~usable).nonzero()[0]]
            scores.append(np.stack([result.risk, result.novelty, result.appearance])[:, usable])
        if len(unusable) > _MOST_UNUSABLE * (len(ids) + len(unusable)):
            raise DataError(f"Cannot calibrate: {len(unusable):,} inputs cannot be used, such as {unusable[0]}.")
        self.calibration, notes = _calibrated(CleanScores(*np.concatenate(scores, 1)), ids, rates)
        for note in [f"Left out of the thresholds as unusable: {listing(unusable, _NAMED)}."] * bool(unusable) + notes:
            say(note)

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
        """A stream of inputs in time order: a new one, or the one that `Stream.save` wrote to `resume`."""
        stream = Stream(self.assess, lambda: self.calibration.drift_test)
        if resume is not None:
            stream.restore(resume)
        return stream

    def save(self, folder: str | Path) -> None:
        """Write a bundle. A user's own network is not in it, only the fingerprint of its weights."""
        weights = self.scorer.extractor.model.state_dict() if self.holds_weights and self.scorer.extractor else None
        if self.watch:
            self.watch.check_all()
        fields, tensors = storing.stored(self.scorer)
        manifest = Manifest(
            classes=self.classes,
            blueprint=self.blueprint,
            weights_fingerprint=fingerprint(weights) if weights else self.watch.fingerprint if self.watch else None,
            inputs=kind_to_json(self.kind) if self.kind else None,
            scores=self.class_scores,
            rates=self.calibration.rates,
            thresholds=self.thresholds,
            coreset=self.coreset,
            summary=self.summary,
            **fields,
        )
        test = self.calibration.drift_test
        tensors |= {"drift.reference": torch.from_numpy(test.reference), "drift.limits": torch.from_numpy(test.limits)}
        bundle.write(Path(folder).expanduser(), bundle.Bundle(manifest, tensors, weights))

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
        if inputs is None:
            return Assessment.empty(self._names, self.scorer.has_variance)
        with torch.no_grad():
            scores = self.scorer(inputs)
        broken = scores["novelty"].isnan()
        problems = dict.fromkeys(broken.nonzero()[:, 0].tolist(), "its class scores or features hold NaN or infinity")
        scores = {name: values[~broken] for name, values in scores.items()} if problems else scores
        arrays, thresholds = {name: values.numpy() for name, values in scores.items()}, self.thresholds
        verdict = thresholds.verdicts(arrays["risk"], arrays["novelty"])
        cause = thresholds.causes(verdict, arrays["novelty"], arrays["appearance"])
        return Assessment(
            self._names[arrays["prediction"]],
            arrays["risk"],
            arrays["novelty"],
            verdict,
            reasons(self.scorer, scores, cause, thresholds, self.coreset, self.classes),
            arrays["probabilities"],
            cause,
            arrays["content"],
            arrays["appearance"],
            arrays.get("variance"),
        ).with_rejected(problems)


def _is_empty(batch: Any) -> bool:
    return not len(batch) if isinstance(batch, list | tuple | Outputs) else getattr(batch, "shape", ())[:1] == (0,)


def _calibrated(scores: CleanScores, ids: Sequence[str], rates: Rates) -> tuple[Calibration, list[str]]:
    """With a note that names any stray inputs."""
    calibration, left_out = Calibration.of(scores, rates)
    names = listing([ids[row] for row in left_out], _NAMED)
    return calibration, [f"Left out of the thresholds, as far more novel than all the rest: {names}."] * bool(names)


def load(folder: str | Path, model: nn.Module | tuple[nn.Module, Any] | None = None) -> Monitor:
    """Open a bundle. It runs no code that the bundle names.

    Args:
        folder: A bundle, or the run folder that holds one.
        model: Your own network, with the weights that the monitor was fitted to. A built-in or pretrained one
            needs none. For a run with `net=own`, it may be all that your function returns.

    Example:
        >>> misgiving.load("my_bundle", model=model).assess(batch)
    """
    manifest, tensors, weights = bundle.read(Path(folder).expanduser())
    with torch.inference_mode(False):
        network, watch = storing.network_of(manifest, weights, model, str(folder))
        scorer = storing.restored(manifest, tensors, network)
    drift_test = DriftTest(tensors["drift.reference"].numpy(), tensors["drift.limits"].numpy())
    return Monitor(
        scorer,
        manifest.classes,
        kind_from_json(manifest.inputs) if manifest.inputs else None,
        Calibration(manifest.rates, manifest.thresholds, drift_test),
        manifest.coreset,
        manifest.summary,
        manifest.scores,
        manifest.blueprint,
        watch,
        weights is not None,
    )
