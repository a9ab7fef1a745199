"""Each feature through Python, the command line and a sweep, on a small and a large input. Needs Fashion-MNIST."""

import contextlib
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torchvision
from PIL import Image
from timing import command, print_table

import misgiving
from misgiving.data.library import data_root

SIZES = (400, 4000)
WITNESS = "timm/resnet18.a1_in1k"
NETWORK = """
from torch import nn, manual_seed

def load():
    manual_seed(0)
    layers = nn.Conv2d(1, 32, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(1600, 10))
"""


def write_images(folder: str, x: torch.Tensor, y: torch.Tensor) -> None:
    Path(folder).mkdir()
    for row, image in enumerate(x.numpy()):
        Image.fromarray(image).save(f"{folder}/{row}.png")
    pd.DataFrame({"file": [f"{row}.png" for row in range(len(x))], "label": y}).to_csv(
        f"{folder}/labels.csv", index=False
    )


def write_inputs(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Two folders of images with tables of labels, made-up texts, and a network. Returns the unseen images."""
    source, random = torchvision.datasets.FashionMNIST(data_root(None)), np.random.default_rng(0)
    x, y = source.data[-count:], source.targets[-count:]
    write_images("images", source.data[:count], source.targets[:count])
    write_images("unseen", x, y)
    words = ["cheap", "warm", "torn", "blue", "for", "my", "sister", "winter", "please", "return", "the", "large"]
    texts = [" ".join([*random.choice(words, 9), source.classes[label]]) for label in y]
    pd.DataFrame({"text": texts, "label": y}).to_csv("texts.csv", index=False)
    Path("own_network.py").write_text(NETWORK)
    return x.unsqueeze(1) / 255, y


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def trained(name: str, *settings: str) -> list[float]:
    """One run, and each job of a sweep of two that finds the weights in the store."""
    shared = ["data=custom", "shift=none", "detector=none", "logger=none", *settings]
    alone = command("train", *shared, f"hydra.run.dir={name}")[0]
    return [alone, command("train", "-m", *shared, "monitor.window=11,12")[0] / 2]


def timings(count: int) -> Iterator[tuple[str, list[float | None]]]:
    x, y = write_inputs(count)
    exec(NETWORK, names := {})
    model, cut = names["load"](), int(0.68 * count)
    train, val = (x[:cut], y[:cut]), (x[cut : int(0.8 * count)], y[cut : int(0.8 * count)])
    rates = {"reject_rate": 0.05, "flag_rate": 0.05}
    images, own = ["data.path=images", "model=plain"], ["net=own", "net.source=own_network:load", "recipe.epochs=1"]

    def fit(network: torch.nn.Module = model, **options: str) -> None:
        misgiving.Monitor.fit(network, train, val, **rates, **options)

    fit()  # the imports
    yield "Training from a table of labels", [None, *trained("run", *images, "recipe.epochs=6", "net.width=0.25")]
    monitor = misgiving.load("run")
    calls = {
        "Scoring": (lambda: monitor.assess(x), ["score", "run", "unseen", "-o", "verdicts.csv"]),
        "A stream": (lambda: monitor.stream().update(x), ["monitor", "run", "unseen", "-o", "stream.csv"]),
        "A bound on the errors": (
            lambda: monitor.calibrate([(x, y)], max_error=0.3),
            ["calibrate", "run", "unseen", "-o", "bounded", "--max-error", "0.3"],
        ),
        "Exporting": (lambda: monitor.export("a.onnx"), ["export", "run", "-o", "b.onnx"]),
        "Reviewing": (None, ["review", "run", "verdicts.csv", "--inputs", "unseen", "--training", "images"]),
    }
    for name, (call, arguments) in calls.items():
        yield name, [call and seconds(call), command(*arguments)[0], None]
    yield "A monitor for your own network", [seconds(fit), *trained("own", *images, *own)]
    yield "With a witness", [seconds(lambda: fit(witness=WITNESS)), *trained("w", *images, *own, f"witness={WITNESS}")]
    in_python = seconds(lambda: fit(misgiving.laplace(model, train, val)))
    yield "With a Laplace posterior", [in_python, *trained("laplace", *images, *own, "model=laplace")]
    yield "A pretrained network for text", [None, *trained("text", "data.path=texts.csv", "net=pretrained")]


if __name__ == "__main__":
    misgiving.keep_freed_memory()
    found = [{} for _ in SIZES]
    for size, seconds_of in zip(SIZES, found, strict=True):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for name, times in timings(size):
                seconds_of[name] = times
                print(size, name, times, file=sys.stderr)
    rows = [
        [
            name,
            *(
                "–" if small is None else f"{small:.1f} / {large:.1f}"
                for small, large in zip(times, found[1][name], strict=True)
            ),
        ]
        for name, times in found[0].items()
    ]
    print_table(["Seconds for 400 / 4,000 inputs", "Python", "Command line", "A job of a sweep"], rows)
