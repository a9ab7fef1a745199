"""Fetches one file, and goes on where a broken connection left off."""

import hashlib
from http import HTTPStatus
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from tqdm import tqdm

from misgiving.errors import DataError

_TIMEOUT_SECONDS = 60
_BLOCK_BYTES = 1 << 16


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0


def _fetch_rest(url: str, file: Path) -> None:
    start = _size(file)
    headers = {"User-Agent": "misgiving"} | ({"Range": f"bytes={start}-"} if start else {})
    try:
        response = urlopen(Request(url, headers=headers), timeout=_TIMEOUT_SECONDS)
    except HTTPError as error:
        if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # it is all here
            return
        raise
    start = start if response.status == HTTPStatus.PARTIAL_CONTENT else 0
    total = response.length and start + response.length
    with response, file.open("ab" if start else "wb") as target:
        with tqdm(initial=start, total=total, unit="B", unit_scale=True, leave=False, delay=2) as bar:
            while block := response.read1(_BLOCK_BYTES):
                bar.update(target.write(block))
        if response.length:
            raise IncompleteRead(b"", response.length)


def fetch(url: str, md5: str, file: Path) -> None:
    """It tries again for as long as each try brings more. What has arrived stays in `file` for the next call."""
    while True:
        before = _size(file)
        try:
            _fetch_rest(url, file)
            break
        except OSError, HTTPException:
            if _size(file) <= before:
                raise
    with file.open("rb") as opened:
        intact = hashlib.file_digest(opened, lambda: hashlib.md5(usedforsecurity=False)).hexdigest() == md5
    if not intact:
        file.unlink()
        raise DataError(f"the checksum of {url} is wrong")
