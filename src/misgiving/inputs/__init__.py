"""What a model takes, one kind a file."""

from collections import Counter
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from misgiving.data.readers import folder
from misgiving.errors import ConfigError
from misgiving.inputs.audio import Audio
from misgiving.inputs.base import InputKind
from misgiving.inputs.custom import CustomInputs
from misgiving.inputs.eeg import EEG
from misgiving.inputs.images import Images
from misgiving.inputs.signals import Signals
from misgiving.utils.registry import Registry

__all__ = ["EEG", "KINDS", "Audio", "CustomInputs", "Images", "InputKind", "Waveforms", "register"]

KINDS = Registry[type[InputKind]]("kind of input", Images, Audio, EEG, CustomInputs)
register = KINDS.register

_FILES_LOOKED_AT = 200


def Waveforms(kind: str, shape: tuple[int, int], sample_rate: float, channels: list[str] | None = None) -> Signals:
    """The signals that your own network takes, so that the commands can read sound or EEG files for it.

    Args:
        kind: "audio", which is mixed down to one channel, or "eeg", in microvolts.
        shape: Channels × samples of one input.
        sample_rate: In Hz.
        channels: The names of the EEG channels, in the network's order.

    Example:
        >>> Waveforms("eeg", (2, 1000), 200, ["C3", "C4"])
    """
    chosen = KINDS[kind]
    if not issubclass(chosen, Signals):
        raise ConfigError(f"Waveforms are audio or eeg, not {kind}.")
    return chosen(tuple(shape), sample_rate, channels)


def kind_at(path: Path) -> type[InputKind]:
    """What most of the first files at `path` hold; failing that, what the first table or array among them does."""
    path = path.expanduser()
    files = list(islice(folder.walk(path), _FILES_LOOKED_AT)) if path.is_dir() else [path]
    if found := Counter(kind for kind in KINDS.all() for _ in folder.only(kind.suffixes, files)):
        return found.most_common(1)[0][0]
    return next((kind for file in files if file.is_file() for kind in KINDS.all() if kind.is_held_by(file)), Images)


def kind_to_json(kind: InputKind) -> dict[str, Any]:
    return {"kind": kind.name, **asdict(kind)}


def kind_from_json(stored: dict[str, Any]) -> InputKind:
    fields = {name: value for name, value in stored.items() if name != "kind"}
    return TypeAdapter(KINDS[stored["kind"]]).validate_python(fields)
