"""From a scorer's tensors to an assessment."""

import numpy as np
import torch
from torch import Tensor

from misgiving.decisions.assessment import SCORES, Assessment, class_array
from misgiving.decisions.calibration import Calibration
from misgiving.decisions.thresholds import SKETCH_VIEW
from misgiving.monitor.reasons import reasons
from misgiving.monitor.schema import Coreset
from misgiving.monitor.scorer import NEIGHBOURS_NAMED, Scorer


class Judge:
    def __init__(self, scorer: Scorer, classes: list[str], coreset: Coreset) -> None:
        self.scorer, self.names = scorer, class_array(classes)
        self.example_ids, self.example_classes = np.array(coreset.ids, object), self.names[coreset.labels]

    def no_scores(self) -> dict[str, Tensor]:
        """Those of an empty batch."""
        scores = dict.fromkeys([*SCORES, *["variance"] * self.scorer.has_variance], torch.zeros(0).double())
        nearest = torch.zeros(0, min(NEIGHBOURS_NAMED, len(self.example_ids))).long()
        scores |= {"prediction": torch.zeros(0).long(), "probabilities": torch.zeros(0, len(self.names)).double()}
        views = 0 if self.scorer.sketch is None else 1 + self.scorer.sketch.sees_layout
        for_streams = {"sketch": torch.zeros(0, views * SKETCH_VIEW), "doubt": scores["risk"]}
        scores |= {"is_reference": torch.zeros(0, dtype=torch.bool)} if self.scorer.evidence.spaces else {}
        return scores | {"nearest": nearest} | (for_streams if views else {})

    def __call__(self, scores: dict[str, Tensor], calibration: Calibration) -> Assessment:
        broken = np.isnan(scores["novelty"].numpy())
        problems = dict.fromkeys(np.flatnonzero(broken).tolist(), "its class scores or features hold NaN or infinity")
        scores = {name: values[~scores["novelty"].isnan()] for name, values in scores.items()} if problems else scores
        arrays, thresholds = {name: values.numpy() for name, values in scores.items()}, calibration.thresholds
        verdict = thresholds.verdicts(arrays["risk"], arrays["novelty"], arrays["prediction"])
        cause = thresholds.causes(verdict, arrays["novelty"], arrays["appearance"])
        least = calibration.from_labels.least_probability
        return Assessment(
            classes=self.names,
            prediction=self.names[arrays["prediction"]],
            verdict=verdict,
            cause=cause,
            reason=reasons(self.scorer, scores, cause),
            nearest=self.example_ids[arrays["nearest"]],
            nearest_classes=self.example_classes[arrays["nearest"]],
            prediction_set=None if least is None else arrays["probabilities"] >= least,
            **{
                name: arrays[name]
                for name in (*SCORES, "probabilities", "variance", "sketch", "doubt", "is_reference")
                if name in arrays
            },
        ).with_rejected(problems)
