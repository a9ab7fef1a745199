"""The monitor's answers for a batch."""

from dataclasses import dataclass, replace

import numpy as np

SCORES = ("risk", "novelty", "content", "appearance")
VERDICTS = ("accept", "flag", "reject")
CAUSES = ("likely_error", "new_content", "changed_appearance", "drift", "unusable")
SET_SEPARATOR = "|"
_FILLERS = {"f": np.nan, "i": -1, "b": False}
# Columns in the order in which releases added them, so that a program which reads them by place goes on working.
_FIRST_COLUMNS = ("prediction", "risk", "novelty", "verdict", "reason", "variance", "drift", "mistrust")
_LATER_COLUMNS = ("cause", "content", "appearance", "alarm")


@dataclass(frozen=True, eq=False)
class Assessment:
    """What `assess` returns: arrays with an entry for each input, such as `prediction`, `verdict` and `risk`.

    An input that could not be used has NaN scores and the prediction "" or −1.

    `probabilities` and `prediction_set` are inputs × `classes`; there is no set unless the monitor has seen labels.
    `nearest` are the ids of the three nearest training examples, and `nearest_classes` their classes. `variance` comes
    from a Bayesian model. `drift`, `alarm` and `mistrust` come from a stream, which knows frames by their `sketch`.
    It tells errors from novelty by `doubt`, which is `risk` without what rare content adds to it. `is_reference`
    marks an input whose features are those of a training example that the monitor holds.
    """

    classes: np.ndarray
    prediction: np.ndarray
    risk: np.ndarray
    novelty: np.ndarray
    content: np.ndarray
    appearance: np.ndarray
    verdict: np.ndarray
    cause: np.ndarray
    reason: np.ndarray
    probabilities: np.ndarray
    nearest: np.ndarray
    nearest_classes: np.ndarray
    prediction_set: np.ndarray | None = None
    variance: np.ndarray | None = None
    sketch: np.ndarray | None = None
    doubt: np.ndarray | None = None
    is_reference: np.ndarray | None = None
    drift: np.ndarray | None = None
    alarm: np.ndarray | None = None
    mistrust: np.ndarray | None = None

    @classmethod
    def join(cls, parts: list[Assessment], rows: list[int]) -> Assessment:
        """One for all `parts`, whose inputs had these `rows` in their batch."""
        arrays, order = [part._arrays() for part in parts], np.argsort(rows)
        return replace(parts[0], **{name: np.concatenate([part[name] for part in arrays])[order] for name in arrays[0]})

    def __len__(self) -> int:
        return len(self.verdict)

    def __getitem__(self, rows: slice | np.ndarray) -> Assessment:
        return Assessment(self.classes, **{name: values[rows] for name, values in self._arrays().items()})

    @property
    def predicted(self) -> np.ndarray:
        """The predictions as places in `classes`."""
        return self.probabilities.argmax(1)

    def columns(self) -> dict[str, np.ndarray]:
        """One value an input in each, ready for `pandas.DataFrame`.

        The probabilities become `confidence`, and the prediction set its class names with | between them.

        Example:
            >>> pandas.DataFrame(monitor.assess(batch).columns())
        """
        arrays = self._arrays()
        columns = {name: arrays[name] for name in _FIRST_COLUMNS if name in arrays}
        columns["confidence"] = self.probabilities.max(1)
        columns |= {name: arrays[name] for name in _LATER_COLUMNS if name in arrays}
        if self.prediction_set is not None:
            names = self.classes.astype(str)
            columns["prediction_set"] = np.array(
                [SET_SEPARATOR.join(names[row]) for row in self.prediction_set], object
            )
        for place, (ids, classes) in enumerate(zip(self.nearest.T, self.nearest_classes.T, strict=True), start=1):
            columns |= {f"nearest_{place}": ids, f"nearest_{place}_class": classes}
        return columns

    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: values for name, values in vars(self).items() if values is not None and name != "classes"}

    def with_rejected(self, problems: dict[int, str]) -> Assessment:
        """This assessment with rows put in: `problems` maps their final places to the reason for rejecting them."""
        if not problems:
            return self
        size = len(self) + len(problems)
        usable = np.ones(size, bool)
        usable[list(problems)] = False
        columns = {}
        for name, values in self._arrays().items():
            columns[name] = np.full((size, *values.shape[1:]), _FILLERS.get(values.dtype.kind, ""), values.dtype)
            columns[name][usable] = values
        columns["verdict"][~usable], columns["cause"][~usable] = "reject", "unusable"
        columns["reason"][list(problems)] = list(problems.values())
        return replace(self, **columns)


def class_array(classes: list[str]) -> np.ndarray:
    """Class names as predictions show them: as integers if that is what the training data had."""
    numeric = all(name.isascii() and name.isdigit() and len(name) < 18 and str(int(name)) == name for name in classes)
    return np.array(classes).astype(np.int64 if numeric else str)
