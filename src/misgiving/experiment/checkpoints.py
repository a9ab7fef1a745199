"""The checkpoint that a killed run goes on from."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins import TorchCheckpointIO

from misgiving.utils.console import say
from misgiving.utils.files import atomic

History = list[dict[str, float]]
Log = Callable[[dict[str, float]], None]


class _WholeCheckpoints(TorchCheckpointIO):
    """Lightning's own goes through the temporary folder, from which a move to another disk is not atomic."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        torch.save(checkpoint, content := io.BytesIO())  # torch would not say that the disk is full
        with atomic(Path(path)) as file:
            file.write_bytes(content.getbuffer())


class EpochCheckpoint(Checkpoint):
    """Saves after each epoch, and keeps the curves in the checkpoint so that they survive a restart."""

    def __init__(self, path: Path, log: Log, epochs_before: int = 0) -> None:
        self.path, self.log_epoch, self.epochs_before = path, log, epochs_before
        self.history: History = []

    def setup(self, trainer: pl.Trainer, module: pl.LightningModule, stage: str) -> None:
        trainer.strategy.checkpoint_io = _WholeCheckpoints()

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        values = {name: float(value) for name, value in trainer.callback_metrics.items()}
        epoch = self.epochs_before + trainer.current_epoch + 1
        self.history.append({"epoch": epoch, **values})
        trainer.save_checkpoint(self.path, weights_only=False)
        self.log_epoch(self.history[-1])
        say(f"Epoch {epoch}: " + ", ".join(f"{name} {value:.4g}" for name, value in values.items()))

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history = state_dict["history"]
        for values in self.history:
            self.log_epoch(values)
