"""Which channels of a recording hold EEG, and when two names mean one channel."""

import re
from collections.abc import Sequence
from functools import lru_cache

from misgiving.errors import DataError
from misgiving.utils.console import listing

_NEWER_NAMES = {"t3": "t7", "t4": "t8", "t5": "p7", "t6": "p8"}
_DECORATION = re.compile(r"^eeg[ _-]+|[ _-]+(ref|le|avg)$|\.+$")
_SCALP = re.compile(r"(n|fp|af|f|ft|fc|t|c|tp|cp|p|po|o|i|a|m|sp)(z|\d\d?h?)|eeg.*")  # the 10-5 system, and unnamed EEG
_OTHER_LEADS = re.compile(
    r"e[ckmo]g|exg|status|trig|marker|event|photic|resp|chin|ment(al)?\b|leg|tib|snor|flow|thor|chest|abd|pleth|pulse"
    r"|s[ap]o2|co2|vns|\b(loc|roc|luc|rlc|lat|rat|ibi|bursts|suppr|eye|dc ?\d+|x\d+)\b|\$|^[-. ]*$"
)
_EYES = ("e1", "e2")  # in a sleep study; a dense net numbers all of its electrodes so


def _electrodes(name: str) -> list[str]:
    return [_NEWER_NAMES.get(part, part) for part in re.split(r"\s*-\s*", _DECORATION.sub("", name.strip().casefold()))]


def eeg_among(names: Sequence[str]) -> list[str]:
    """Where most are places on the scalp, only those. Otherwise all but the known other leads."""
    first = {name: re.split(r"[:/]", _electrodes(name)[0].removeprefix("pol "))[0] for name in names}
    kept = [name for name in first if not _OTHER_LEADS.search(name.casefold().replace("_", " "))]
    if "e3" not in first.values():
        kept = [name for name in kept if first[name] not in _EYES]
    on_scalp = [name for name in kept if _SCALP.fullmatch(first[name])]
    is_numbered_by_cap = any(
        re.fullmatch(r"[a-h](1[1-9]|[2-9]\d)", first[name]) for name in kept
    )  # as BioSemi's A1 to H32
    return on_scalp if 2 * len(on_scalp) > len(kept) and not is_numbered_by_cap else kept


@lru_cache(maxsize=256)  # every row of an array asks again
def find_channels(present: tuple[str, ...], wanted: tuple[str, ...]) -> list[int]:
    """`EEG T3-REF` is `t7`, unless another channel has the very name."""
    places, electrodes = [], [_electrodes(name) for name in present]
    for name in wanted:
        sought = _electrodes(name)
        alike = [place for place, other in enumerate(electrodes) if other == sought]
        found = [place for place in alike if present[place] == name] or alike
        if not found:
            raise DataError(f"the channel {name} is missing; it has {listing(present)}")
        if len({present[place] for place in found}) > 1:
            raise DataError(f"the channel {name} could be any of {listing([present[place] for place in found])}")
        places.append(found[0])
    return places
