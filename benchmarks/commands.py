"""What a user waits for: start-up, an epoch, a whole evaluation, a report, scoring. Needs the MNIST sets."""

import io
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pytorch_lightning as pl
from hydra import compose, initialize_config_dir
from models import batch_for, step
from omegaconf import OmegaConf
from PIL import Image
from timing import in_new_process, print_table

import misgiving
from misgiving.cli.train import CONF
from misgiving.experiment import training
from misgiving.experiment.store import EpochCheckpoint

_WITH_PEAK = (
    f"import sys; sys.path.append({str(Path(__file__).parent)!r}); import atexit, timing, misgiving.cli;"
    "atexit.register(lambda: print(timing.own_peak_megabytes())); misgiving.cli.main()"
)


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


def config_of(*overrides: str) -> training.Config:
    with initialize_config_dir(str(CONF), version_base="1.3"):
        return OmegaConf.to_container(compose("config", list(overrides)), resolve=True)


def epoch_row(home: Path, model: str, data: str, epochs: int) -> list[object]:
    config = config_of(f"model={model}", f"data={data}", f"recipe.epochs={epochs}")
    splits = training.load_splits(config)
    module, bare = (training.build_module(config, splits) for _ in range(2))
    recipe = module.recipe
    timer = EpochAgainstBareSteps(step(bare, *batch_for(bare, recipe.batch_size)))
    trainer = training.make_trainer(config, [timer, EpochCheckpoint(home / "last.ckpt", None)])
    trainer.fit(module, training.data_module(splits, recipe, 0))
    whole, steps = map(sum, zip(*timer.pairs, strict=True))
    return [model, data, f"{whole / epochs:.1f} s", f"{whole / steps:.2f}×"]


def command_rows(home: Path) -> Iterator[list[object]]:
    test = training.load_splits(config_of("data=mnist")).test.images[:, 0].numpy()
    for index, pixels in enumerate(test):
        Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
        for copy in range(10):
            (home / "images" / str(copy)).mkdir(parents=True, exist_ok=True)
            (home / "images" / str(copy) / f"{index}.png").write_bytes(file.getvalue())
    run, store = home / "run", f"store={home / 'store'}"
    in_new_process(
        "-m",
        "misgiving",
        "train",
        "data=mnist",
        "recipe.epochs=1",
        "shift=none",
        "detector=none",
        store,
        f"hydra.run.dir={run}",
    )
    commands = {
        "`--help`": ["--help"],
        "`train`, all defaults": ["train", store, f"hydra.run.dir={home / 'default'}"],
        "`train data=mnist` with stored weights: the full evaluation and report": [
            "train",
            "data=mnist",
            "recipe.epochs=1",
            store,
            f"hydra.run.dir={run}",
        ],
        "`report` of that run": ["report", run],
        "`score`, 1 image": ["score", run, home / "images" / "0" / "0.png"],
        "`score`, 10,000 PNG files": ["score", run, home / "images" / "0", "-o", home / "some.csv"],
        "`score`, 100,000 PNG files": ["score", run, home / "images", "-o", home / "all.csv"],
    }
    start = time.perf_counter()
    in_new_process("-c", "import torch")
    unit = time.perf_counter() - start
    for name, arguments in commands.items():
        start = time.perf_counter()
        peak = float(in_new_process("-c", _WITH_PEAK, *arguments))
        seconds = time.perf_counter() - start
        yield [name, f"{seconds:.2f} s", f"{seconds / unit:.2f}×", f"{peak:,.0f} MB"]


if __name__ == "__main__":
    misgiving.keep_freed_memory()
    with tempfile.TemporaryDirectory() as folder:
        cases = [("plain", "mnist", 2), ("exvdp", "mnist", 1), ("plain", "cifar10", 1)]
        print_table(
            ["Model", "Data", "An epoch", "Against its bare steps"], [epoch_row(Path(folder), *case) for case in cases]
        )
        print_table(["Command", "Time", "Against `import torch`", "Peak memory"], command_rows(Path(folder)))
