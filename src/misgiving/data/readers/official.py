"""Data sets in torchvision's layout."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torchvision import datasets

from misgiving.data.chunks import Part, array_part
from misgiving.data.download import Download, RemoteFile
from misgiving.errors import DataError


@dataclass(frozen=True)
class Official:
    """`open(root, split, download)` returns torchvision's data set. `files(split)` are those that it would fetch."""

    title: str
    megabytes: int
    entry: str
    advice: str
    open: Callable[[Path, str, bool], Any]
    files: Callable[[str], list[RemoteFile]]

    def download(self, splits: tuple[str, ...]) -> Download:
        # SVHN has a file for each split; the others come whole.
        entries = tuple(dict.fromkeys(self.entry.format(split=split) for split in splits))
        files = {file.place: file for split in splits for file in self.files(split)}

        def unpack(staging: Path) -> None:
            """torchvision finds its files there, and fetches nothing."""
            for split in splits:
                self.open(staging, split, True)

        return Download(self.title, self.megabytes, entries, list(files.values()), unpack, self.advice)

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


def _idx_files(data_set: Any) -> Callable[[str], list[RemoteFile]]:
    return lambda split: [
        RemoteFile([mirror + name for mirror in data_set.mirrors], md5, f"{data_set.__name__}/raw/{name}")
        for name, md5 in data_set.resources
    ]


def _svhn_files(split: str) -> list[RemoteFile]:
    url, name, md5 = datasets.SVHN.split_list[split]
    return [RemoteFile([url], md5, name)]


OFFICIAL = {
    "mnist": Official(
        "MNIST",
        12,
        "MNIST/raw",
        "the four unpacked idx files, as MNIST/raw/*-ubyte,",
        _by_flag(datasets.MNIST),
        _idx_files(datasets.MNIST),
    ),
    "fashion_mnist": Official(
        "Fashion-MNIST",
        31,
        "FashionMNIST/raw",
        "the four unpacked idx files, as FashionMNIST/raw/*-ubyte,",
        _by_flag(datasets.FashionMNIST),
        _idx_files(datasets.FashionMNIST),
    ),
    "cifar10": Official(
        "CIFAR-10",
        171,
        "cifar-10-batches-py",
        "the folder cifar-10-batches-py/ from cifar-10-python.tar.gz",
        _by_flag(datasets.CIFAR10),
        lambda split: [RemoteFile([datasets.CIFAR10.url], datasets.CIFAR10.tgz_md5, datasets.CIFAR10.filename)],
    ),
    "cifar100": Official(
        "CIFAR-100",
        169,
        "cifar-100-python",
        "the folder cifar-100-python/ from cifar-100-python.tar.gz",
        _by_flag(datasets.CIFAR100),
        lambda split: [RemoteFile([datasets.CIFAR100.url], datasets.CIFAR100.tgz_md5, datasets.CIFAR100.filename)],
    ),
    "svhn": Official(
        "SVHN",
        246,
        "{split}_32x32.mat",
        "train_32x32.mat and test_32x32.mat",
        lambda root, split, download: datasets.SVHN(root, split, download=download),
        _svhn_files,
    ),
}
