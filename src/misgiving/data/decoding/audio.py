"""Sound files, through libsndfile."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from misgiving.data.chunks import File
from misgiving.data.decoding.recording import BLOCK_VALUES, Recording, check_rate
from misgiving.errors import DataError
from misgiving.utils.extras import require

SUFFIXES = {".wav", ".wave", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff", ".m4a", ".aac"}
# libsndfile reads what is left of a cut-off file, and says so only in its log.
_SHORTER_THAN_DECLARED = re.compile(r"(?:data|SSND) : (\d+) \(should be (\d+)\)")
_SIZE_OF_A_PIPE = 0x7FFF_0000  # a recorder that cannot seek back declares this much, or more


@contextmanager
def open_audio(file: File) -> Iterator[Recording]:
    """Mixed down to one channel. Raises DataError with the reason if it cannot be read."""
    soundfile = require("soundfile", "audio")
    try:
        with ExitStack() as stack:
            stream = stack.enter_context(file.open("rb", buffering=0)) if isinstance(file, Path) else file
            if not stream.seek(0, 2):
                raise DataError("the file is empty")
            stream.seek(0)
            sound = stack.enter_context(soundfile.SoundFile(stream))
            sizes = _SHORTER_THAN_DECLARED.search(sound.extra_info)
            if sizes and int(sizes[2]) + 1 < int(sizes[1]) < _SIZE_OF_A_PIPE:
                raise DataError(f"the file is cut off: it holds {int(sizes[2]):,} of {int(sizes[1]):,} bytes of sound")
            rate = check_rate(sound.samplerate)
            yield Recording([rate], sound.frames / rate, None, lambda: _blocks(sound))
    except soundfile.LibsndfileError as error:
        raise DataError(f"cut off, or not WAV, FLAC, Ogg, MP3 or AIFF ({error.error_string.rstrip('.')})") from error
    except OSError as error:
        raise DataError(f"unreadable file: {error.strerror}") from error


def _blocks(sound: Any) -> Iterator[list[np.ndarray]]:
    read = 0
    while len(block := sound.read(BLOCK_VALUES // sound.channels, "float32", always_2d=True)):
        read += len(block)
        yield [block @ np.full(sound.channels, 1 / sound.channels, np.float32)]
    if not read or (read < sound.frames and sound.format != "MP3"):  # an MP3's length is an estimate
        raise DataError(f"the file is cut off: it holds {read:,} of {sound.frames:,} samples")
