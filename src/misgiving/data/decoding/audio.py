"""Sound files, through FFmpeg's decoders."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from misgiving.data.chunks import File
from misgiving.data.decoding.recording import BLOCK_VALUES, Recording, check_rate
from misgiving.errors import DataError
from misgiving.utils.extras import require

SUFFIXES = {".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".aifc", ".m4a", ".aac"}
SUFFIXES |= {".wma", ".caf", ".au", ".amr", ".weba", ".webm", ".mka"}
# FFmpeg also knows playlists, and would open the files and addresses that those name.
_OPTIONS = {
    "format_whitelist": "wav,w64,flac,ogg,mp3,aiff,mov,aac,asf,caf,au,amr,matroska,nistsphere",
    "probesize": "32",
}
_FORMATS = {b"fLaC": "flac", b"OggS": "ogg", b"RIFF": "wav"}  # which saves asking every other one
_SIZE_OF_A_PIPE = 0x7FFF_0000  # a recorder that cannot seek back declares this much, or more
_LONGEST_OGG_PAGE = 65_307
_ENCODER_PADDING_SECONDS = 0.15


def _checked_start(stream: BinaryIO) -> bytes:
    """Its first four bytes. FFmpeg would read what is left of some cut-off containers without a word."""
    if not (size := stream.seek(0, os.SEEK_END)):
        raise DataError("the file is empty")
    stream.seek(0)
    start = stream.read(8)
    if start[:4] in (b"RIFF", b"FORM"):
        declared = int.from_bytes(start[4:], "little" if start[:4] == b"RIFF" else "big")
        if size + 1 < declared < _SIZE_OF_A_PIPE:
            raise DataError(f"the file is cut off: it holds {size:,} of {declared + 8:,} bytes")
    elif start[:4] == b"OggS":
        stream.seek(max(0, size - _LONGEST_OGG_PAGE))
        page = stream.read().rpartition(b"OggS\0")[2]
        if len(page) < 22 or len(page) < 22 + page[21] + sum(page[22 : 22 + page[21]]):
            raise DataError("the file is cut off in the middle of its last page")
    stream.seek(0)
    return start[:4]


@contextmanager
def open_audio(file: File) -> Iterator[Recording]:
    """Mixed down to one channel. Raises DataError with the reason if it cannot be read."""
    av = require("av", "audio")
    try:
        with ExitStack() as stack:
            stream = stack.enter_context(file.open("rb", buffering=0)) if isinstance(file, Path) else file
            start = _checked_start(stream)
            # By its name FFmpeg reads a file without Python's lock, but it takes only UTF-8.
            source = f"file:{file}" if isinstance(file, Path) and str(file).isascii() else stream
            container = stack.enter_context(av.open(source, "r", _FORMATS.get(start), options=_OPTIONS))
            if not container.streams.audio:
                raise DataError("the file holds no sound")
            blocks = _blocks(av, container)
            # Headers state no length or a wrong one, so the first block shows it. Past that, a file is simply long.
            rate, first = next(blocks)
            seconds = len(first) / rate
            if len(first) >= BLOCK_VALUES:
                seconds = max(seconds, _stated_seconds(container) or np.inf)
            yield Recording([check_rate(rate)], seconds, None, lambda: _joined(first, blocks))
    except av.FFmpegError as error:
        raise DataError(f"cut off, damaged, or no sound file that FFmpeg knows ({error.strerror})") from error
    except OSError as error:
        raise DataError(f"unreadable file: {error.strerror}") from error


def _joined(first: np.ndarray, rest: Iterator[tuple[int, np.ndarray]]) -> Iterator[list[np.ndarray]]:
    yield [first]
    yield from ([block] for _, block in rest)


def _stated_seconds(container: Any) -> float:
    """0 where FFmpeg could only guess from the bit rate, as for an MP3 without the header that states its delay."""
    sound, name = container.streams.audio[0], container.format.name
    is_guess = name in ("aac", "amr", "asf") or (name == "mp3" and not sound.start_time)
    return 0 if is_guess or not sound.duration else float(sound.duration * sound.time_base)


def _blocks(av: Any, container: Any) -> Iterator[tuple[int, np.ndarray]]:
    """With their sample rate."""
    waiting, sound = av.AudioFifo(), container.streams.audio[0]
    if sound.codec_context is None:
        raise DataError("FFmpeg has no decoder for its sound")
    sound.codec_context.thread_count = 1  # starting threads takes longer than a clip does
    for frame in container.decode(sound):
        frame.pts = None
        try:
            waiting.write(frame)
        except ValueError as error:
            raise DataError("its sample rate or its channels change midway; save it again at one rate") from error
        if waiting.samples >= BLOCK_VALUES:
            yield waiting.sample_rate, _mixed_down(waiting.read())
    if not waiting.samples_written:
        raise DataError("the file is cut off, or holds no samples")
    seconds, stated, name = (
        waiting.samples_written / waiting.sample_rate,
        _stated_seconds(container),
        container.format.name,
    )
    if name not in ("wav", "aiff") and seconds < stated - (0.01 if name == "flac" else _ENCODER_PADDING_SECONDS):
        raise DataError(f"the file is cut off: it holds {seconds:.3g} of {stated:.3g} seconds")
    if waiting.samples:
        yield waiting.sample_rate, _mixed_down(waiting.read())


def _mixed_down(frame: Any) -> np.ndarray:
    """Floats from −1 to 1."""
    stored, channels = frame.to_ndarray(), frame.layout.nb_channels
    samples = stored.astype(np.float32, copy=False)
    if stored.dtype.kind != "f":
        full_scale = np.float32(2 ** (8 * stored.itemsize - 1))
        samples = samples - full_scale if stored.dtype.kind == "u" else samples
        samples *= 1 / full_scale
    if channels == 1:
        return samples[0]
    weights = np.full(channels, 1 / channels, np.float32)
    return weights @ samples if frame.format.is_planar else samples.reshape(-1, channels) @ weights
