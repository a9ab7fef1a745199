"""Speech Commands and the Free Spoken Digit Dataset, as their archives unpack."""

from pathlib import Path

from misgiving.data.chunks import UNSPLIT, Part
from misgiving.data.decoding import audio
from misgiving.data.download import archive
from misgiving.data.labels import find_class
from misgiving.data.readers import folder
from misgiving.data.readers.layout import Entries, places_of
from misgiving.errors import DataError

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_LISTS = {"val": "validation_list.txt", "test": "testing_list.txt"}

DOWNLOADS = {
    "speech_commands": archive(
        "https://storage.googleapis.com/download.tensorflow.org/data/speech_commands_v0.02.tar.gz",
        "6b74f3901214cb2c2934e98196829835",
        2429,
        "speech_commands",
        inside=".",
    ),
    "fsdd": archive(
        "https://zenodo.org/record/1342401/files/Jakobovski/free-spoken-digit-dataset-v1.0.8.zip",
        "54f48186ecb1d5ac4e971143086d529b",
        10,
        "fsdd",
        inside="Jakobovski-free-spoken-digit-dataset-e9e1155/recordings",
    ),
}


def _clips(root: Path) -> list[Path]:
    if not (clips := folder.only(audio.SUFFIXES, list(folder.walk(root)))):
        raise DataError(f"{root} holds no sound files.")
    return clips


def read_commands(root: Path) -> dict[str, Part]:
    """Split by the official lists, where the folder has them."""
    clips = [clip for clip in _clips(root) if clip.parent.name != "_background_noise_"]
    listed = {
        line.rpartition(".")[0]: split
        for split, name in _LISTS.items()
        if (root / name).exists()
        for line in (root / name).read_text("utf-8-sig").split()
    }
    entries = Entries.at(root, clips, places_of(root, clips, None, training=False, may_doubt=False))
    if listed:
        entries.splits = [listed.get(f"{clip.parent.name}/{clip.stem}", "train") for clip in clips]
    return entries.parts()


def read_fsdd(root: Path, classes: list[str]) -> dict[str, Part]:
    """The clips of those digits that are among `classes`, as words or as numerals."""
    names = {
        f"{digit}_": find_class(word, classes) or find_class(str(digit), classes) for digit, word in enumerate(DIGITS)
    }
    if not (clips := [clip for clip in _clips(root) if names.get(clip.name[:2])]):
        raise DataError(f"{root} holds no clip named DIGIT_SPEAKER_NUMBER of a digit that the model knows.")
    return Entries(root, clips, [UNSPLIT] * len(clips), [str(names[clip.name[:2]]) for clip in clips]).parts()
