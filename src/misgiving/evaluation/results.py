"""Turns a run's score tables into its other results."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from omegaconf import OmegaConf

from misgiving import runs
from misgiving.evaluation.metrics import Measurement
from misgiving.files import atomic
from misgiving.spreadsheet import as_text_cell


def save_arrays(target: Path, arrays: dict[str, Any]) -> None:
    with atomic(target) as path, path.open("wb") as file:
        np.savez_compressed(file, **arrays)


def write_results(folder: Path, facts: dict[str, Any]) -> None:
    """metrics.csv, the streams, the config and, last, run.json."""
    scores, calibration = (pd.read_parquet(folder / name) for name in (runs.SCORES, runs.CALIBRATION))
    measurement = Measurement(scores, calibration, facts)
    metrics = measurement.measure()
    with atomic(folder / runs.METRICS) as path:
        metrics.assign(set=metrics["set"].map(as_text_cell)).to_csv(path, index=False)
    save_arrays(folder / runs.STREAMS, measurement.stream_arrays)
    with atomic(folder / runs.CONFIG) as path:
        OmegaConf.save(facts["config"], path)
    with atomic(folder / runs.FACTS) as path:
        path.write_text(json.dumps({"format": runs.FORMAT, **facts}, indent=1))
