"""Data sets in torchvision's layout."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torchvision import datasets

from misgiving.data.chunks import Part, array_part
from misgiving.data.download import Download
from misgiving.errors import DataError


@dataclass(frozen=True)
class Official:
    """`open(root, split, download)` returns torchvision's data set."""

    title: str
    megabytes: int
    entry: str
    advice: str
    open: Callable[[Path, str, bool], Any]

    def download(self, splits: tuple[str, ...]) -> Download:
        # SVHN has a file for each split; the others come whole.
        entries = tuple(dict.fromkeys(self.entry.format(split=split) for split in splits))

        def fetch(staging: Path) -> None:
            for split in splits:
                self.open(staging, split, True)

        return Download(self.title, self.megabytes, entries, fetch, self.advice)

    def read(self, root: Path, split: str) -> Part:
        place = root / self.entry.format(split=split)
        try:
            data = self.open(root, split, False)
        except Exception as error:  # torchvision raises whatever its parser meets in a cut-off file
            raise DataError(f"{place} is incomplete, truncated or damaged. Delete it to fetch it again.") from error
        labels = data.labels if isinstance(data, datasets.SVHN) else data.targets  # torchvision maps SVHN's 10 to 0
        return array_part(f"{self.title} at {place}", np.asarray(data.data), np.asarray(labels))


def _by_flag(kind: type) -> Callable[[Path, str, bool], Any]:
    return lambda root, split, download: kind(root, train=split == "train", download=download)


OFFICIAL = {
    "mnist": Official(
        "MNIST", 12, "MNIST/raw", "the four unpacked idx files, as MNIST/raw/*-ubyte,", _by_flag(datasets.MNIST)
    ),
    "fashion_mnist": Official(
        "Fashion-MNIST",
        31,
        "FashionMNIST/raw",
        "the four unpacked idx files, as FashionMNIST/raw/*-ubyte,",
        _by_flag(datasets.FashionMNIST),
    ),
    "cifar10": Official(
        "CIFAR-10",
        171,
        "cifar-10-batches-py",
        "the folder cifar-10-batches-py/ from cifar-10-python.tar.gz",
        _by_flag(datasets.CIFAR10),
    ),
    "svhn": Official(
        "SVHN",
        246,
        "{split}_32x32.mat",
        "train_32x32.mat and test_32x32.mat",
        lambda root, split, download: datasets.SVHN(root, split, download=download),
    ),
}
