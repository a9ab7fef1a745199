"""The bundle on disk: bundle.json and safetensors files, with checksums. docs/formats.md describes it."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError
from safetensors.torch import load
from torch import Tensor

from misgiving.errors import BundleError
from misgiving.monitor.migrations import migrated
from misgiving.monitor.schema import FORMAT, Manifest
from misgiving.utils.files import atomic
from misgiving.utils.tensors import save_tensors

_MANIFEST = "bundle.json"
_PARTS = ("monitor", "weights")


class Bundle(NamedTuple):
    """`weights` are those of a built-in network."""

    manifest: Manifest
    tensors: dict[str, Tensor]
    weights: dict[str, Tensor] | None


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def write(folder: Path, bundle: Bundle) -> None:
    """An earlier bundle in `folder` is replaced; anything else there is left alone, with an error."""
    ours = {_MANIFEST, ".DS_Store", *(f"{part}.safetensors" for part in _PARTS)}
    found = {entry.name for entry in folder.iterdir()} if folder.is_dir() else set()
    if folder.is_file() or found - ours or (found - {".DS_Store"} and _MANIFEST not in found):
        raise BundleError(f"{folder} holds something other than a bundle. Choose a new or empty folder.")
    with atomic(folder) as staging:
        staging.mkdir()
        digests = {}
        for part, tensors in zip(_PARTS, (bundle.tensors, bundle.weights), strict=True):
            if tensors is None:
                continue
            save_tensors(tensors, staging / f"{part}.safetensors")
            digests[part] = hashlib.sha256((staging / f"{part}.safetensors").read_bytes()).hexdigest()
        content = {"format": FORMAT, **bundle.manifest.model_dump(mode="json"), "sha256": digests}
        (staging / _MANIFEST).write_text(json.dumps({**content, "checksum": _checksum(content)}, indent=1))


def read(folder: Path) -> Bundle:
    """`folder` is a bundle, or a run folder that holds one."""
    if not (folder / _MANIFEST).exists() and (folder / "bundle").is_dir():
        folder = folder / "bundle"
    try:
        content = json.loads((folder / _MANIFEST).read_bytes())
        version, checksum = int(content["format"]), content.pop("checksum", None)
    except OSError as error:
        raise BundleError(f"{folder} is not a bundle: cannot read {_MANIFEST} ({error.strerror}).") from error
    except (ValueError, KeyError, TypeError) as error:
        raise BundleError(f"{folder / _MANIFEST} is truncated or damaged.") from error
    if version > FORMAT:
        raise BundleError(f"{folder} has format {version}, but this misgiving reads up to {FORMAT}. Upgrade it.")
    if checksum != _checksum(content):
        raise BundleError(f"{folder / _MANIFEST} was altered after it was saved: its checksum does not match.")
    parts = {}
    for part in _PARTS:
        if part in content["sha256"]:
            file = folder / f"{part}.safetensors"
            data = file.read_bytes() if file.is_file() else b""
            if hashlib.sha256(data).hexdigest() != content["sha256"][part]:
                raise BundleError(f"{file} is missing, truncated or altered: its checksum does not match.")
            parts[part] = load(data)
    fields = {name: value for name, value in content.items() if name not in ("format", "sha256")}
    try:
        fields, tensors = migrated(version, fields, parts["monitor"])
        return Bundle(Manifest.model_validate(fields), tensors, parts.get("weights"))
    except (KeyError, ValidationError) as error:
        raise BundleError(f"{folder / _MANIFEST} does not follow format {version}: {error}") from error
