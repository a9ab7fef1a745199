"""Corruptions at five severities, for data that has no official corrupted set.

None of them erases, blends, pastes, permutes, shifts, mirrors, warps or equalises, so that training may use those.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from misgiving.data.library import Library
from misgiving.data.splits import Splits
from misgiving.errors import MissingDataError
from misgiving.shifts.base import EvaluationSet, Shift, paired_sample

SEVERITIES = 5


@dataclass
class GeneratedCorruptions(Shift):
    """Each corruption and severity is applied to its own `samples` test inputs, as far as the test set reaches."""

    samples: int = 100

    def sets(self, name: str, splits: Splits, library: Library) -> list[EvaluationSet]:
        kind, corruptions = splits.kind, splits.kind.corruptions
        if not corruptions:
            raise MissingDataError(f"No corruptions are defined for {kind.name}.")
        cases = [(corruption, severity) for corruption in corruptions for severity in range(SEVERITIES)]
        count = len(paired_sample(splits.test, self.samples))
        order = np.random.default_rng(0).permutation(len(splits.test))
        chosen = splits.test[np.resize(order, count * len(cases))]

        def corrupted() -> Iterator[Tensor]:
            for (corruption, severity), rows in zip(cases, np.arange(len(chosen)).reshape(-1, count), strict=True):
                corrupt, strengths = corruptions[corruption]
                for clean in chosen[rows].pieces():
                    yield kind.for_cache(corrupt(kind.for_network(clean), strengths[severity]))

        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            origin = f"generated from the test set: {len(corruptions)} corruptions at {SEVERITIES} severities"
            examples = chosen.with_inputs(corrupted(), origin)
        names, severities = (np.repeat(column, count) for column in zip(*cases, strict=True))
        examples = replace(examples, columns={**chosen.columns, "corruption": names, "severity": severities + 1})
        return [EvaluationSet(name, "corrupted", examples, name)]
