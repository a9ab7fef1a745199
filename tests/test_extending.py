"""A kind of input, a cue and a detector from another package, each in one file. The manual shows these very files."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import BARE, REPOSITORY, in_new_process, metric

import misgiving
from misgiving.errors import ConfigError


def test_a_plugin_adds_a_kind_of_input_a_cue_and_a_detector(tmp_path):
    site, random = tmp_path / "site", np.random.default_rng(0)
    (site / "plugin-1.dist-info").mkdir(parents=True)
    manual = (REPOSITORY / "docs" / "extending.md").read_text("utf-8")
    for code, name in re.findall(r"```python\n(# (\w+\.py)\n.*?)```", manual, re.DOTALL):
        (site / name).write_text(code)
    (site / "plugin-1.dist-info" / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (site / "plugin-1.dist-info" / "entry_points.txt").write_text("[misgiving.plugins]\na = spectra\nb = sparsity\n")
    for index in range(300):
        Path(f"data/{index % 2}").mkdir(parents=True, exist_ok=True)
        np.savetxt(f"data/{index % 2}/{index}.spectrum", random.normal(size=12) + 3 * (index % 2))
    installed = {"env": os.environ | {"PYTHONPATH": str(site)}}
    additions = ["monitor.cues=[sparsity]", "+detector.length._target_=length.Length", "monitor.ablation=true"]
    settings = [setting for setting in BARE if setting != "shift=none"] + ["shift=[noise,fgsm]", "hydra.run.dir=run"]
    in_new_process("train", "data=custom", "data.path=data", *settings, *additions, **installed)
    assert metric("run", "test", "model", "accuracy") > 0.9
    assert {"length", "risk_without_sparsity", "novelty_without_sparsity"} <= set(pd.read_parquet("run/scores.parquet"))

    shutil.copytree("data/1", "new")
    Path("new/broken.spectrum").write_text("no numbers")
    in_new_process("score", "run", "new", "-o", "out.csv", **installed)
    table = pd.read_csv("out.csv").set_index("id")
    assert table.loc["broken.spectrum", "verdict"] == "reject" and (table["prediction"] == 1).mean() > 0.9
    with pytest.raises(ConfigError, match="no cue named 'sparsity'"):
        misgiving.load("run")
