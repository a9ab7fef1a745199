"""The Lightning view of the splits."""

import pytorch_lightning as pl
import torch

from misgiving.data.batches import Augmentation, OrderedBatches, TrainingBatches
from misgiving.data.labels import class_numbers
from misgiving.data.splits import Splits


class SplitsModule(pl.LightningDataModule):
    def __init__(self, splits: Splits, batch_size: int, augment: Augmentation, seed: int) -> None:
        super().__init__()
        self.splits, self.batch_size, self.augment, self.seed = splits, batch_size, augment, seed

    def train_dataloader(self) -> TrainingBatches:
        train = self.splits.train
        labels = torch.from_numpy(class_numbers(train.labels, self.splits.classes))
        return TrainingBatches(train.images, labels, self.batch_size, self.augment, self._start_epoch)

    def val_dataloader(self) -> OrderedBatches:
        return OrderedBatches(self.splits.val, self.splits.classes)

    def _start_epoch(self) -> int:
        """Seed dropout and weight draws afresh for each epoch, so that resuming repeats them too."""
        assert self.trainer is not None
        seed = 2 * (self.seed * 100_003 + self.trainer.current_epoch) + 1
        torch.manual_seed(seed)
        return seed + 1
