"""What a user waits for: start-up, an epoch, a whole evaluation, a report, scoring. Needs the MNIST sets."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pytorch_lightning as pl
from models import batch_for, config_of, step
from PIL import Image
from timing import command, measured, print_table

import misgiving
from misgiving.experiment import training
from misgiving.experiment.checkpoints import EpochCheckpoint


class EpochAgainstBareSteps(pl.Callback):
    """Times whole epochs, validation and checkpoint included, and between them as many bare steps on one batch."""

    def __init__(self, bare_step) -> None:
        self.bare_step, self.pairs, self.started = bare_step, [], None

    def on_train_epoch_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.on_train_end(trainer, module)
        self.started = time.perf_counter()

    def on_train_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if self.started:
            ended = time.perf_counter()
            for _ in range(trainer.num_training_batches):
                self.bare_step()
            self.pairs.append((ended - self.started, time.perf_counter() - ended))


def epoch_row(home: Path, model: str, data: str, epochs: int) -> list[object]:
    config = config_of(f"model={model}", f"data={data}", f"recipe.epochs={epochs}")
    splits = training.load_splits(config)
    module, bare = (training.build_module(config, splits) for _ in range(2))
    recipe = module.recipe
    timer = EpochAgainstBareSteps(step(bare, *batch_for(bare, recipe.batch_size_for(len(splits.train)))))
    trainer = training.make_trainer(config, [timer, EpochCheckpoint(home / "last.ckpt", lambda values: None)])
    trainer.fit(module, training.data_module(splits, recipe, 0))
    whole, steps = map(sum, zip(*timer.pairs, strict=True))
    return [model, data, f"{whole / epochs:.1f} s", f"{whole / steps:.2f}×"]


def command_rows(home: Path) -> Iterator[list[object]]:
    Image.new("L", (28, 28)).save(home / "one.png")
    run, store = home / "run", f"store={home / 'store'}"
    mnist = ["train", "data=mnist", "recipe.epochs=1", store, f"hydra.run.dir={run}"]
    command(*mnist, "shift=none", "detector=none")
    commands = {
        "`--help`": ["--help"],
        "`train`, all defaults": ["train", store, f"hydra.run.dir={home / 'default'}"],
        "`train data=mnist` with stored weights: the full evaluation and report": mnist,
        "`report` of that run": ["report", run],
        "`score`, 1 image": ["score", run, home / "one.png"],
    }
    unit, _ = measured("import torch")
    for name, arguments in commands.items():
        seconds, peak = command(*arguments)
        yield [name, f"{seconds:.2f} s", f"{seconds / unit:.2f}×", f"{peak:,.0f} MB"]


if __name__ == "__main__":
    misgiving.keep_freed_memory()
    with tempfile.TemporaryDirectory() as folder:
        cases = [("plain", "mnist", 2), ("exvdp", "mnist", 1), ("plain", "cifar10", 1)]
        print_table(
            ["Model", "Data", "An epoch", "Against its bare steps"], [epoch_row(Path(folder), *case) for case in cases]
        )
        print_table(["Command", "Time", "Against `import torch`", "Peak memory"], command_rows(Path(folder)))
