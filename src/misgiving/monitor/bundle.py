"""The bundle on disk: bundle.json and safetensors files, with checksums. docs/formats.md describes it."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors.torch import load
from torch import Tensor

from misgiving.errors import BundleError
from misgiving.files import atomic
from misgiving.tensors import save_tensors

FORMAT = 1
_MANIFEST = "bundle.json"
_PARTS = ("monitor", "weights")


def _checksum(facts: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


def write(folder: Path, facts: dict[str, Any], parts: Mapping[str, Mapping[str, Tensor]]) -> None:
    """An earlier bundle in `folder` is replaced; anything else there is left alone, with an error."""
    ours = {_MANIFEST, ".DS_Store", *(f"{part}.safetensors" for part in _PARTS)}
    found = {entry.name for entry in folder.iterdir()} if folder.is_dir() else set()
    if folder.is_file() or found - ours or (found - {".DS_Store"} and _MANIFEST not in found):
        raise BundleError(f"{folder} holds something other than a bundle. Choose a new or empty folder.")
    with atomic(folder) as staging:
        staging.mkdir()
        digests = {}
        for part, tensors in parts.items():
            save_tensors(tensors, staging / f"{part}.safetensors")
            digests[part] = hashlib.sha256((staging / f"{part}.safetensors").read_bytes()).hexdigest()
        facts = {"format": FORMAT, **facts, "sha256": digests}
        (staging / _MANIFEST).write_text(json.dumps({**facts, "checksum": _checksum(facts)}, indent=1))


def read(folder: Path) -> tuple[dict[str, Any], dict[str, dict[str, Tensor]]]:
    """`folder` is a bundle, or a run folder that holds one."""
    if not (folder / _MANIFEST).exists() and (folder / "bundle").is_dir():
        folder = folder / "bundle"
    try:
        facts = json.loads((folder / _MANIFEST).read_bytes())
        version, checksum = int(facts["format"]), facts.pop("checksum", None)
    except OSError as error:
        raise BundleError(f"{folder} is not a bundle: cannot read {_MANIFEST} ({error.strerror}).") from error
    except (ValueError, KeyError, TypeError) as error:
        raise BundleError(f"{folder / _MANIFEST} is truncated or damaged.") from error
    if version > FORMAT:
        raise BundleError(f"{folder} has format {version}, but this misgiving reads up to {FORMAT}. Upgrade it.")
    if checksum != _checksum(facts):
        raise BundleError(f"{folder / _MANIFEST} was altered after it was saved: its checksum does not match.")
    parts = {}
    for part in _PARTS:
        if part in facts["sha256"]:
            file = folder / f"{part}.safetensors"
            content = file.read_bytes() if file.is_file() else b""
            if hashlib.sha256(content).hexdigest() != facts["sha256"][part]:
                raise BundleError(f"{file} is missing, truncated or altered: its checksum does not match.")
            parts[part] = load(content)
    return facts, parts
