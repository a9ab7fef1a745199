"""What several test files need."""

import io
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from PIL import Image

from misgiving.cli import main

REPOSITORY = Path(__file__).parent.parent
QUICK = [
    "recipe.epochs=2", "recipe.vdp_steps=20", "net.width=0.125",
    "statistical.samples=100", "streams.count=20", "streams.length=2000",
    "logger=none", "trainer.enable_progress_bar=false", "trainer.accelerator=cpu", "data.download=false",
]  # fmt: skip
BARE = [*QUICK, "shift=none", "detector=none"]


def run_cli(*arguments):
    """In this process, which saves the imports."""
    argv = sys.argv
    try:
        main([str(argument) for argument in arguments])
    finally:
        sys.argv = argv


def failure(capsys, *arguments):
    """The message of a command that must fail without a traceback."""
    with pytest.raises(SystemExit) as exit:
        run_cli(*arguments)
    assert exit.value.code not in (0, None)
    message = exit.value.code if isinstance(exit.value.code, str) else capsys.readouterr().err
    assert "Traceback" not in message
    return message


def in_new_process(*arguments, **options):
    command = [sys.executable, "-m", "misgiving", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True, **options)


def metric(run, name, detector, wanted):
    metrics = pd.read_csv(Path(run) / "metrics.csv").set_index(["set", "detector", "metric"])["value"]
    return metrics.to_dict()[name, detector, wanted]


def relative_error(found, expected):
    found, expected = (torch.as_tensor(values).detach().double() for values in (found, expected))
    return float((found - expected).norm() / expected.norm())


def png(image):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "PNG")
    return file.getvalue()


def write_class_folders(root, images, names):
    for index, (image, name) in enumerate(zip(images, names, strict=True)):
        (root / str(name)).mkdir(parents=True, exist_ok=True)
        (root / str(name) / f"{index}.png").write_bytes(png(image))
    return root
