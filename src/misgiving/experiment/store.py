"""Trained weights, keyed by everything that decides them, so that jobs share them and resume."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import Callback
from safetensors.torch import load

from misgiving.errors import TrainingError
from misgiving.experiment.checkpoints import EpochCheckpoint, History, Log
from misgiving.experiment.locks import owning
from misgiving.experiment.processes import from_first
from misgiving.experiment.provenance import code_version, digest
from misgiving.models import Method
from misgiving.utils.console import say
from misgiving.utils.files import atomic
from misgiving.utils.tensors import save_tensors

TRAINING_CODE = (
    "nn/",
    "networks/",
    "models/",
    "data/",
    "inputs/",
    "experiment/data_module.py",
    "experiment/training.py",
)
_WEIGHTS, _CURVES, _CHECKPOINT = "weights.safetensors", "history.json", "last.ckpt"


@dataclass(frozen=True)
class Entry:
    """One model's folder in the store."""

    folder: Path

    @classmethod
    def of(cls, store: Path, identity: dict[str, Any]) -> Entry:
        return cls(from_first(lambda: store / digest({**identity, "code": code_version(*TRAINING_CODE)})))

    def load_or_train(
        self,
        module: Method,
        data: pl.LightningDataModule,
        make_trainer: Callable[[list[Callback]], pl.Trainer],
        log: Log,
        before: History,
    ) -> History:
        """Leave the trained weights in `module`, and return the curves after those `before`."""
        with owning(self.folder):
            if from_first((self.folder / _WEIGHTS).exists):
                say(f"Reusing the weights in {self.folder}")
                for values in from_first(self._curves):
                    log(values)
            else:
                checkpoint = EpochCheckpoint(self.folder / _CHECKPOINT, log, len(before))
                self._train(module, data, make_trainer([checkpoint]))
                from_first(lambda: self._keep(module, checkpoint.history))
        module.classifier.load_state_dict(load(from_first((self.folder / _WEIGHTS).read_bytes)))
        return before + from_first(self._curves)

    def _curves(self) -> History:
        return json.loads((self.folder / _CURVES).read_text())

    def _train(self, module: Method, data: pl.LightningDataModule, trainer: pl.Trainer) -> None:
        last = self.folder / _CHECKPOINT
        resume = from_first(last.exists)
        say(f"{'Resuming' if resume else 'Training'} {module.method}; checkpoints go to {self.folder}")
        try:
            trainer.fit(module, datamodule=data, ckpt_path=last if resume else None, weights_only=True)
        except TrainingError as error:
            kept = f" The last good checkpoint is {last}." if last.exists() else ""
            raise TrainingError(f"{error} Try a lower recipe.learning_rate.{kept}") from error

    def _keep(self, module: Method, history: History) -> None:
        with atomic(self.folder / _CURVES) as path:
            path.write_text(json.dumps(history))
        with atomic(self.folder / _WEIGHTS) as path:
            save_tensors(module.classifier.state_dict(), path)
        (self.folder / _CHECKPOINT).unlink(missing_ok=True)
