"""The functions that the config files call."""

import hashlib
import secrets
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf


def pick(key: str, choices: Mapping[str, Any], *otherwise: Any) -> Any:
    """`${pick:KEY,{a:1,b:2},DEFAULT}`: lets one recipe resolve for any model and data."""
    return choices.get(key, *otherwise) if otherwise else choices[key]


def digest(text: str, length: int = 6) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def sweep_name() -> str:
    """The same for the same command, so that a sweep that is started again finds its finished jobs."""
    return digest("\0".join(sys.argv[1:]), 10)


def job_name(*, _root_: Any) -> str:
    """The same for the same settings, so that a sweep with further values finds its finished jobs too."""
    return digest("\0".join(sorted(OmegaConf.to_container(_root_.hydra.overrides.task, resolve=False))))  # type: ignore[arg-type]


def family_of(kind: str | None, path: str | None, file_column: str | None) -> str:
    """Which of the recipe's settings suit a user's own files."""
    # Slow to import.
    from misgiving.data.settings import DataSettings
    from misgiving.inputs import KINDS, Images
    from misgiving.inputs.detection import kind_at

    if kind or path is None:
        return (KINDS[kind] if kind else Images).family()
    return kind_at(Path(str(path)), KINDS.all(), DataSettings(file_column=file_column)).family()


def benchmark_file(name: str, may_download: bool = False, *, _root_: Any) -> str | None:
    """`name` in the benchmark's folder, else in the data root. An official set that is missing there has no path."""
    from misgiving.data.library import data_root

    path = Path(_root_.benchmark.files or data_root(_root_.data.root)).expanduser() / name
    return None if may_download and not path.exists() else str(path)


def register() -> None:
    OmegaConf.register_new_resolver("pick", pick, replace=True)
    OmegaConf.register_new_resolver("job_name", job_name, replace=True)
    OmegaConf.register_new_resolver("family_of", family_of, replace=True)
    OmegaConf.register_new_resolver("benchmark_file", benchmark_file, replace=True)
    OmegaConf.register_new_resolver("sweep_name", sweep_name, replace=True, use_cache=True)
    OmegaConf.register_new_resolver("unique", lambda: secrets.token_hex(2), replace=True, use_cache=True)
