"""Trained weights, keyed by everything that decides them, so that jobs share them and resume."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from filelock import FileLock
from pytorch_lightning.callbacks import Callback, Checkpoint
from pytorch_lightning.loggers import Logger
from safetensors.torch import load_file

import misgiving
from misgiving.console import say
from misgiving.errors import TrainingError
from misgiving.files import atomic
from misgiving.models import Method
from misgiving.tensors import save_tensors

History = list[dict[str, float]]

TRAINING_CODE = ("nn/", "networks/", "models/", "data/", "preprocessing.py", "experiment/training.py")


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


def _log(logger: Logger | None, epochs: History) -> None:
    for values in epochs:
        if logger is not None:
            logger.log_metrics(values)


class EpochCheckpoint(Checkpoint):
    """Saves after each epoch, and keeps the curves in the checkpoint so that they survive a restart."""

    def __init__(self, path: Path, logger: Logger | None, epochs_before: int = 0) -> None:
        self.path, self.logger, self.epochs_before = path, logger, epochs_before
        self.history: History = []

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        values = {name: float(value) for name, value in trainer.callback_metrics.items()}
        epoch = self.epochs_before + trainer.current_epoch + 1
        self.history.append({"epoch": epoch, **values})
        _log(self.logger, self.history[-1:])
        say(f"Epoch {epoch}: " + ", ".join(f"{name} {value:.4g}" for name, value in values.items()))
        with atomic(self.path) as path:
            trainer.save_checkpoint(path, weights_only=False)

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history = state_dict["history"]
        _log(self.logger, self.history)


@dataclass(frozen=True)
class Entry:
    """One model's folder in the store."""

    folder: Path

    @classmethod
    def of(cls, store: Path, identity: dict[str, Any]) -> "Entry":
        return cls(store / digest({**identity, "code": code_version(*TRAINING_CODE)}))

    def load_or_train(
        self,
        module: Method,
        data: pl.LightningDataModule,
        make_trainer: Callable[[list[Callback]], pl.Trainer],
        logger: Logger | None,
        before: History,
    ) -> History:
        """Leave the trained weights in `module`, and return the curves after those `before`."""
        weights, curves = self.folder / "weights.safetensors", self.folder / "history.json"
        checkpoint = EpochCheckpoint(self.folder / "last.ckpt", logger, len(before))
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):  # another job that needs the same weights waits
            if weights.exists():
                say(f"Reusing the weights in {self.folder}")
                _log(logger, json.loads(curves.read_text()))
            else:
                resume = checkpoint.path if checkpoint.path.exists() else None
                say(f"{'Resuming' if resume else 'Training'} {module.method}; checkpoints go to {self.folder}")
                try:
                    make_trainer([checkpoint]).fit(module, datamodule=data, ckpt_path=resume, weights_only=True)
                except TrainingError as error:
                    kept = f" The last good checkpoint is {checkpoint.path}." if checkpoint.path.exists() else ""
                    raise TrainingError(f"{error} Try a lower recipe.learning_rate.{kept}") from error
                curves.write_text(json.dumps(checkpoint.history))
                with atomic(weights) as path:
                    save_tensors(module.classifier.state_dict(), path)
                checkpoint.path.unlink(missing_ok=True)
        module.classifier.load_state_dict(load_file(weights))
        return before + json.loads(curves.read_text())
