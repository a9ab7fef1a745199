"""Shifts that are data sets."""

from dataclasses import dataclass, replace

import numpy as np

from misgiving.data.chunks import Part, evaluation_part
from misgiving.data.collecting import collect
from misgiving.data.download import archive
from misgiving.data.examples import Examples, LeftOut
from misgiving.data.labels import NO_LABEL
from misgiving.data.library import Library
from misgiving.data.readers.speech import read_fsdd
from misgiving.data.splits import Splits
from misgiving.errors import ConfigError, DataError
from misgiving.runs.record import Distance
from misgiving.shifts.base import EvaluationSet, Shift


def _collected(parts: dict[str, Part], splits: Splits, library: Library, labelled: bool = True) -> Examples:
    part, no_label = evaluation_part(parts), ("",) if NO_LABEL in splits.all_classes else ("", NO_LABEL)
    examples = collect(
        part, splits.kind, splits.label_names if labelled else None, library.settings, no_label if labelled else ()
    )
    examples = replace(examples, left_out=[*(LeftOut(*entry) for entry in part.left_out.items()), *examples.left_out])
    return splits.known(examples) if labelled else examples


def _unseen(examples: Examples, splits: Splits) -> Examples:
    """What the model or the monitor was fitted on would flatter them."""
    seen = np.isin(examples.digests, np.concatenate([splits.train.digests, splits.val.digests]))
    if seen.all():
        raise DataError(f"{examples.origin} has only copies of training and validation inputs.")
    copies = [LeftOut(name, "a copy of an input in training or validation") for name in examples.ids[seen].tolist()]
    return replace(examples[~seen], left_out=[*examples.left_out, *copies])


@dataclass
class NovelData(Shift):
    """Another data set, all of whose inputs count as novel. It is brought to the model's form.

    Its `distance` is near if it shows other classes in the same style, and far if it comes from another domain.
    """

    path: str | None = None
    distance: Distance | None = None
    samples: int | None = None

    def sets(self, name: str, splits: Splits, library: Library) -> list[EvaluationSet]:
        if self.distance not in ("near", "far", None):
            raise ConfigError(f"shift.{name}.distance must be near, far or null, not {self.distance!r}.")
        examples = _collected(library.data_set(name, self.path, ("test",)), splits, library, labelled=False)
        return [EvaluationSet(name, "novel", examples.sample(self.samples), name, distance=self.distance)]


@dataclass
class HeldOutClasses(Shift):
    """Test inputs of the classes that training left out. The config hands `classes` on to `data.held_out`."""

    classes: object = None

    def sets(self, name: str, splits: Splits, library: Library) -> list[EvaluationSet]:
        if not len(splits.held_out):
            raise ConfigError(
                "shift=held_out needs a model that was trained with data.held_out, and test inputs of those classes."
            )
        origin = f"{splits.held_out.origin}: the classes {', '.join(np.unique(splits.held_out.labels))}, held out"
        return [EvaluationSet(name, "novel", replace(splits.held_out, origin=origin), name, distance="near")]


@dataclass
class LabelledData(Shift):
    """Inputs of the model's own classes, from elsewhere."""

    path: str

    def sets(self, name: str, splits: Splits, library: Library) -> list[EvaluationSet]:
        examples = _collected(library.data_set(name, self.path, ()), splits, library)
        if library.settings.rules > 1:
            examples = _unseen(examples, splits)
        return [EvaluationSet(name, "corrupted", examples, name)]


@dataclass
class SpokenDigits(Shift):
    """The Free Spoken Digit Dataset: digits that the model knows, from another corpus."""

    path: str | None = None

    def sets(self, name: str, splits: Splits, library: Library) -> list[EvaluationSet]:
        parts = read_fsdd(library.speech_folder("fsdd", self.path), splits.classes)
        return [EvaluationSet(name, "corrupted", _collected(parts, splits, library), name)]


@dataclass
class OfficialCorruptions(Shift):
    """MNIST-C or CIFAR-10-C: `samples` images of each corruption, pooled. A copy in another format is read whole."""

    url: str
    md5: str
    megabytes: int
    folder: str
    corruptions: list[str]
    samples: int
    path: str | None = None

    def sets(self, name: str, splits: Splits, library: Library) -> list[EvaluationSet]:
        download = archive(self.url, self.md5, self.megabytes, self.folder)
        parts = library.corrupted_set(name, self.path, download, self.corruptions, self.samples)
        return [EvaluationSet(name, "corrupted", _collected(parts, splits, library), name)]
