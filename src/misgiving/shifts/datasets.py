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
from misgiving.errors import ConfigError
from misgiving.shifts.base import EvaluationSet, Shift


def _collected(parts: dict[str, Part], splits: Splits, library: Library, labelled: bool = True) -> Examples:
    part, no_label = evaluation_part(parts), ("",) if NO_LABEL in splits.all_classes else ("", NO_LABEL)
    examples = collect(
        part, splits.kind, splits.label_names if labelled else None, library.settings, no_label if labelled else ()
    )
    examples = replace(examples, left_out=[*(LeftOut(*entry) for entry in part.left_out.items()), *examples.left_out])
    return splits.known(examples) if labelled else examples


@dataclass
class NovelData(Shift):
    """Another data set, all of whose inputs count as novel. It is brought to the model's form."""

    path: str | None = None

    def sets(self, name: str, splits: Splits, library: Library) -> list[EvaluationSet]:
        parts = library.data_set(name, self.path, ("test",))
        return [EvaluationSet(name, "novel", _collected(parts, splits, library, labelled=False), name)]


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
        return [EvaluationSet(name, "novel", replace(splits.held_out, origin=origin), name)]


@dataclass
class LabelledData(Shift):
    """Inputs of the model's own classes, from elsewhere."""

    path: str

    def sets(self, name: str, splits: Splits, library: Library) -> list[EvaluationSet]:
        return [
            EvaluationSet(name, "corrupted", _collected(library.data_set(name, self.path, ()), splits, library), name)
        ]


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
