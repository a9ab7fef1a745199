"""Digests of the code and the files that decide a result, so that an edit to any of them makes it anew."""

import ast
import hashlib
import json
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hydra.utils import get_class
from xxhash import xxh3_64

import misgiving

_DATA_SUFFIXES = {".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".npy", ".npz", ".pkl", ".json", ".yaml", ".yml"}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


@cache
def code_version(*places: str) -> str:
    """A digest of the package's source under `places`, or of all of it."""
    package = Path(misgiving.__file__).parent
    files = [
        file for file in sorted(package.rglob("*.py")) if file.relative_to(package).as_posix().startswith(places or "")
    ]
    return digest([file.read_text("utf-8") for file in files])


def plugged_in_code(*groups: dict[str, Any]) -> list[str]:
    """A digest for each of these settings whose `_target_` lies outside this package."""
    own = [group for group in groups if not group["_target_"].startswith("misgiving.")]
    return [users_code(get_class(group["_target_"]).__module__, group) for group in own]


def users_code(module: str, settings: dict[str, Any]) -> str:
    """Of a module, the user's own modules that it imports, and the checkpoints and configs that any of them names."""
    first = getattr(sys.modules.get(module), "__file__", None)
    waiting = [*([Path(first)] if first else []), *_own_files(module)]
    sources, named = set[Path](), {Path(value) for value in settings.values() if isinstance(value, str)}
    while waiting:
        if (file := waiting.pop()) in sources or file.suffix != ".py":
            continue
        sources.add(file)
        with suppress(SyntaxError):  # of a file in the package that nothing imports
            for node in ast.walk(ast.parse(file.read_bytes())):
                waiting += [found for name in _imported(node) for found in _own_files(name)]
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    named |= {Path(node.value), file.parent / node.value}
    data = {path.resolve() for path in named if path.suffix.lower() in _DATA_SUFFIXES and _is_file(path)}
    return digest(sorted(map(_content, sources | data)))


def _imported(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    return [node.module] if isinstance(node, ast.ImportFrom) and node.module and not node.level else []


def _own_files(module: str) -> Iterator[Path]:
    """All of its top package, unless that is Python's, ours or an installed one."""
    top = module.partition(".")[0]
    if top in sys.stdlib_module_names or top in ("misgiving", "__main__") or (spec := find_spec(top)) is None:
        return
    for place in map(Path, spec.submodule_search_locations or [spec.origin or ""]):
        if not place.is_relative_to(sysconfig.get_path("purelib")) and "site-packages" not in place.parts:
            yield from place.rglob("*.py") if place.is_dir() else [place]


def _is_file(path: Path) -> bool:
    with suppress(OSError, ValueError):  # any text may end like the name of a file
        return path.is_file()
    return False


def _content(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, xxh3_64).hexdigest()  # type: ignore[arg-type]
