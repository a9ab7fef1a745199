"""What a model takes, one kind a file."""

from dataclasses import asdict
from typing import Any

from pydantic import TypeAdapter

from misgiving.errors import ConfigError
from misgiving.inputs.audio import Audio
from misgiving.inputs.base import InputKind
from misgiving.inputs.custom import CustomInputs
from misgiving.inputs.eeg import EEG
from misgiving.inputs.images import Images
from misgiving.inputs.signals import Signals
from misgiving.inputs.text import Text
from misgiving.utils.registry import Registry

__all__ = ["EEG", "KINDS", "Audio", "CustomInputs", "Images", "InputKind", "Text", "Waveforms", "register"]

KINDS = Registry[type[InputKind]]("kind of input", Images, Audio, EEG, Text, CustomInputs)
register = KINDS.register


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


def kind_to_json(kind: InputKind) -> dict[str, Any]:
    return {"kind": kind.name, **asdict(kind.as_stored())}


def kind_from_json(stored: dict[str, Any]) -> InputKind:
    fields = {name: value for name, value in stored.items() if name != "kind"}
    return TypeAdapter(KINDS[stored["kind"]]).validate_python(fields)
