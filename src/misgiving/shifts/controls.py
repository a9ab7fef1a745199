"""The test signals as another source would have delivered them. A sound detector finds nothing novel in these."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from misgiving.data.library import Library
from misgiving.data.splits import Splits
from misgiving.errors import ConfigError
from misgiving.shifts.base import EvaluationSet, Shift


class Controls(Shift):
    """Each kind of input knows its own."""

    def sets(self, name: str, splits: Splits, library: Library) -> list[EvaluationSet]:
        if not (changes := splits.kind.controls()):
            raise ConfigError(f"shift={name} is for audio and EEG.")

        def control(title: str, change: Callable[[np.ndarray], np.ndarray]) -> EvaluationSet:
            def changed(piece: Tensor) -> Tensor:
                return torch.from_numpy(np.stack([change(signal) for signal in piece.numpy()]))

            examples = splits.test.with_inputs(map(changed, splits.test.pieces()), f"the test set, {title}")
            return EvaluationSet(f"{name}/{title}", "control", examples, name)

        return [control(title, change) for title, change in changes.items()]
