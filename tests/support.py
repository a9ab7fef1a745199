"""What several test files need."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hydra import compose, initialize_config_dir
from PIL import Image
from pyedflib import highlevel

from misgiving.cli import main
from misgiving.cli.train import CONF
from misgiving.experiment import training
from misgiving.experiment.settings import resolve
from misgiving.features.extractor import Extractor
from misgiving.features.finding_logits import Example, find_logits
from misgiving.features.inspection import inspect_model
from misgiving.monitor import bundle
from misgiving.monitor.fitting import gather_reference
from misgiving.monitor.sampling import LabelledBatch
from misgiving.nn.replica import replicate

REPOSITORY = Path(__file__).parent.parent
QUICK = [
    "recipe.epochs=2", "recipe.vdp_steps=20", "net.width=0.125",
    "statistical.samples=100", "streams.count=20", "streams.length=2000",
    "logger=none", "trainer.enable_progress_bar=false", "trainer.accelerator=cpu", "data.download=false",
]  # fmt: skip
BARE = [*QUICK, "shift=none", "detector=none"]


def composed(*overrides):
    with initialize_config_dir(str(CONF), version_base="1.3"):
        return compose("config", list(overrides))


def config_of(*overrides):
    return resolve(composed(*QUICK, *overrides), list(overrides))


def trained(*overrides):
    config = config_of(*overrides)
    splits = training.load_splits(config)
    module = training.build_module(config, splits)
    return module, training.train(config, module, splits, lambda values: None)


def extractor_for(model, x):
    replica, examples = replicate(model), [Example(x, None)]
    return Extractor(model, inspect_model(replica, find_logits(replica, examples, False), examples)[0])


def reference_of(model, train, val, kind=None, **options):
    """`train` and `val` are (inputs, labels)."""
    batches = [[LabelledBatch(x, y, [str(row) for row in range(len(x))])] for x, y in (train, val)]
    return gather_reference(model and extractor_for(model, train[0]), kind, *batches, **options)[0]


def run_cli(*arguments):
    """In this process, which saves the imports."""
    argv = sys.argv
    try:
        main([str(argument) for argument in arguments])
    finally:
        sys.argv = argv


def scored(run, source, command="score", *options):
    run_cli(command, Path(run) / "bundle", source, "-o", "out.csv", "--overwrite", *options)
    return pd.read_csv("out.csv", dtype={"id": str})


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
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


def metric(run, name, detector, wanted):
    metrics = pd.read_csv(Path(run) / "metrics.csv").set_index(["set", "detector", "metric"])["value"]
    return metrics.to_dict()[name, detector, wanted]


def assert_same(found, expected, rows=slice(None)):
    """Two assessments, but for rounding."""
    for (name, mine), theirs in zip(found.columns().items(), expected.columns().values(), strict=True):
        if mine.dtype.kind == "f":
            np.testing.assert_allclose(mine, theirs[rows], rtol=2e-4, atol=2e-4 if name == "mistrust" else 1e-9)
        elif name != "reason":
            np.testing.assert_array_equal(mine, theirs[rows])


def weights_of(run):
    return bundle.read(Path(run)).manifest.weights_fingerprint


def relative_error(found, expected):
    found, expected = (torch.as_tensor(values).detach().double() for values in (found, expected))
    return float((found - expected).norm() / expected.norm())


def tone(hertz, seconds, rate, amplitude=1.0):
    return amplitude * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)


def write_edf(path, channels, rate=200, unit="uV"):
    """By pyEDFlib, which shares no code with our reader. `rate` may be a list, with one for each channel."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    limit = float(f"{1.2 * max(np.abs(values).max() for values in channels.values()):.2g}")
    top = 2**23 if str(path).lower().endswith(".bdf") else 2**15
    headers = [
        highlevel.make_signal_header(name, unit, own_rate, -limit, limit, -top, top - 1)
        for name, own_rate in zip(channels, np.broadcast_to(rate, len(channels)).tolist(), strict=True)
    ]
    highlevel.write_edf(str(path), list(channels.values()), headers, file_type=3 if top > 2**15 else 1)
    return Path(path)


def png(image):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "PNG")
    return file.getvalue()


def write_class_folders(root, images, names):
    for index, (image, name) in enumerate(zip(images, names, strict=True)):
        (root / str(name)).mkdir(parents=True, exist_ok=True)
        (root / str(name) / f"{index}.png").write_bytes(png(image))
    return root
