"""Finds a pretrained model's files: in a folder, in the Hugging Face cache, or by download, in that order."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from misgiving.errors import ConfigError
from misgiving.utils.console import say
from misgiving.utils.extras import require

CONFIG = "config.json"
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_SECONDS_TO_ANSWER = 20


def _hub() -> Any:
    return require("huggingface_hub", "pretrained")


def _repository(source: str) -> str:
    """timm's own names, such as resnet18, stand for a repository on the hub."""
    name = source.removeprefix("hf-hub:").removeprefix("hf_hub:")
    if "/" not in name:
        with suppress(RuntimeError):  # an unknown tag
            known = require("timm", "pretrained").get_pretrained_cfg(name)
            return (known and known.hf_hub_id) or name
    return name


@dataclass(frozen=True)
class ModelFiles:
    """`repository` is None for a local folder. Only the files that are asked for are fetched, and never code."""

    source: str
    repository: str | None
    folder: Path

    @classmethod
    def find(cls, source: str) -> ModelFiles:
        """Fetches the config alone, so that a model can be refused before its weights are downloaded."""
        path = Path(source).expanduser()
        if (path / CONFIG).is_file():
            return cls(source, None, path)
        if path.is_file() or path.is_absolute() or source.startswith((".", "~")):
            raise ConfigError(
                f"{source} is no folder with a {CONFIG}, as Hugging Face and timm save one. For a checkpoint of your "
                "own, use net=own net.source=package.module:function."
            )
        repository = _repository(source)
        if (config := cls(source, repository, path)._fetch(CONFIG)) is None:
            raise ConfigError(f"{source} has no {CONFIG}, so it is no timm or Hugging Face model.")
        return cls(source, repository, config.parent)

    def complete(self, small_files: tuple[str, ...]) -> None:
        """Puts the weights into the folder, with those of the `small_files` that the model has."""
        if self.repository is None:
            return
        has_small_files = not small_files or any((self.folder / name).exists() for name in small_files)
        if has_small_files and any((self.folder / name).exists() for name in _WEIGHTS):
            return
        # The weights come last, so that a download which was cut short is taken up again.
        for name in small_files:
            self._fetch(name)
        if not any(self._fetch(name, announce=True) for name in _WEIGHTS):
            raise ConfigError(
                f"{self.source} has no weights in one file, {' or '.join(_WEIGHTS)}. Download it to a folder, and "
                "name that."
            )

    def _fetch(self, name: str, announce: bool = False) -> Path | None:
        hub = _hub()
        try:
            if isinstance(cached := hub.try_to_load_from_cache(self.repository, name), str):
                return Path(cached)
            size = hub.get_hf_file_metadata(hub.hf_hub_url(self.repository, name), timeout=_SECONDS_TO_ANSWER).size
            if announce:
                say(f"Downloading {self.repository} from Hugging Face: {(size or 0) / 1e6:,.1f} MB, once")
            return Path(hub.hf_hub_download(self.repository, name, etag_timeout=_SECONDS_TO_ANSWER))
        except (hub.errors.HfHubHTTPError, hub.errors.HFValidationError) as error:
            status = getattr(getattr(error, "response", None), "status_code", 404)
            if status not in (401, 403, 404):
                raise ConfigError(f"Hugging Face answered {status} for {self.source}. Try again later.") from error
            if name != CONFIG:
                return None
            raise ConfigError(
                f"There is no model named {self.source!r}: it is no folder, and Hugging Face does not offer it. "
                "Check the name; a private or gated model needs `hf auth login`."
            ) from error
        except Exception as error:  # the hub's HTTP library has its own errors for a missing network
            raise ConfigError(
                f"{self.source} is not on this machine, and Hugging Face cannot be reached "
                f"({type(error).__name__}). Connect once, or name a folder that holds the model."
            ) from error
