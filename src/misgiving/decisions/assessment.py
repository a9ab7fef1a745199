"""The monitor's answers for a batch."""

from dataclasses import dataclass, fields

import numpy as np

SCORES = ("risk", "novelty", "content", "appearance")


@dataclass(frozen=True, eq=False)
class Assessment:
    """Arrays with an entry for each input. One that could not be used has NaN scores and the prediction "" or −1.

    `probabilities` are inputs × classes. `variance` comes from a Bayesian model; `drift` and `mistrust` come from
    a stream.
    """

    prediction: np.ndarray
    risk: np.ndarray
    novelty: np.ndarray
    verdict: np.ndarray
    reason: np.ndarray
    probabilities: np.ndarray
    cause: np.ndarray
    content: np.ndarray
    appearance: np.ndarray
    variance: np.ndarray | None = None
    drift: np.ndarray | None = None
    mistrust: np.ndarray | None = None

    @classmethod
    def empty(cls, classes: np.ndarray, with_variance: bool) -> "Assessment":
        scores, verdict, reason = np.zeros(0), np.zeros(0, "U6"), np.zeros(0, object)
        probabilities, variance = np.zeros((0, len(classes))), scores if with_variance else None
        return cls(
            classes[:0], scores, scores, verdict, reason, probabilities, np.zeros(0, "U18"), scores, scores, variance
        )

    @classmethod
    def join(cls, parts: list["Assessment"], rows: list[int]) -> "Assessment":
        """One for all `parts`, whose inputs had these `rows` in their batch."""
        arrays, order = [part._arrays() for part in parts], np.argsort(rows)
        return cls(**{name: np.concatenate([part[name] for part in arrays])[order] for name in arrays[0]})

    def __len__(self) -> int:
        return len(self.verdict)

    def columns(self) -> dict[str, np.ndarray]:
        """One value an input in each, ready for `pandas.DataFrame`: the probabilities become `confidence`."""
        columns = self._arrays()
        columns["confidence"] = columns.pop("probabilities").max(1)
        for name in ("cause", "content", "appearance"):  # after those that release 0.1 wrote
            columns[name] = columns.pop(name)
        return columns

    def _arrays(self) -> dict[str, np.ndarray]:
        return {field.name: value for field in fields(self) if (value := getattr(self, field.name)) is not None}

    def with_rejected(self, problems: dict[int, str]) -> "Assessment":
        """This assessment with rows put in: `problems` maps their final places to the reason for rejecting them."""
        if not problems:
            return self
        size = len(self) + len(problems)
        usable = np.ones(size, bool)
        usable[list(problems)] = False
        columns = {}
        for name, values in self._arrays().items():
            columns[name] = np.full(
                (size, *values.shape[1:]), {"f": np.nan, "i": -1}.get(values.dtype.kind, ""), values.dtype
            )
            columns[name][usable] = values
        columns["verdict"][~usable], columns["cause"][~usable] = "reject", "unusable"
        columns["reason"][list(problems)] = list(problems.values())
        return Assessment(**columns)


def class_array(classes: list[str]) -> np.ndarray:
    """Class names as predictions show them: as integers if that is what the training data had."""
    numeric = all(name.isascii() and name.isdigit() and len(name) < 18 and str(int(name)) == name for name in classes)
    return np.array(classes).astype(np.int64 if numeric else str)
