"""The Lightning view of the splits."""

import pytorch_lightning as pl
import torch

from misgiving.data.batches import OrderedBatches, Share, TrainingBatches
from misgiving.data.labels import class_numbers
from misgiving.data.splits import Splits
from misgiving.inputs.augmentation import Augmentation

_MOST_PROCESSES = 1024


class SplitsModule(pl.LightningDataModule):
    def __init__(self, splits: Splits, batch_size: int, augment: Augmentation, seed: int, share: Share) -> None:
        super().__init__()
        self.splits, self.batch_size, self.augment, self.seed, self.share = splits, batch_size, augment, seed, share

    def train_dataloader(self) -> TrainingBatches:
        train = self.splits.train
        labels = torch.from_numpy(class_numbers(train.labels, self.splits.classes))
        return TrainingBatches(train, labels, self.batch_size, self.augment, self._start_epoch, self.share)

    def val_dataloader(self) -> OrderedBatches:
        return OrderedBatches(self.splits.val, self.splits.classes, self.share)

    def _start_epoch(self) -> int:
        """Seed dropout and weight draws afresh for each epoch, so that resuming repeats them too."""
        assert self.trainer is not None
        seed = 2 * _MOST_PROCESSES * (self.seed * 100_003 + self.trainer.current_epoch)
        torch.manual_seed(seed + _MOST_PROCESSES + self.share.rank)
        return seed
