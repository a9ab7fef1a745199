"""Turns a run's score tables into its other results."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from omegaconf import OmegaConf

from misgiving import runs
from misgiving.data.examples import LeftOut
from misgiving.metrics.measurement import Measurement
from misgiving.runs.migrations import FORMAT, RENAMED_METRICS
from misgiving.runs.record import RunRecord
from misgiving.utils.files import atomic
from misgiving.utils.spreadsheet import as_text_cell


def save_arrays(target: Path, arrays: dict[str, Any]) -> None:
    with atomic(target) as path, path.open("wb") as file:
        np.savez_compressed(file, **arrays)


def write_left_out(folder: Path, left_out: list[LeftOut]) -> None:
    """The console names only the first few."""
    if left_out:
        with atomic(folder / runs.LEFT_OUT) as path:
            pd.DataFrame(left_out).map(as_text_cell).to_csv(path, index=False)


def write_results(folder: Path, record: RunRecord) -> None:
    """metrics.csv, the streams, the config and, last, run.json."""
    scores, calibration = (pd.read_parquet(folder / name) for name in (runs.SCORES, runs.CALIBRATION))
    measurement = Measurement(scores, calibration, record)
    metrics = measurement.measure()
    # The manual of release 0.1 has other names for some, which programs may look for.
    repeated = [metrics[metrics["metric"] == new].assign(metric=old) for old, new in RENAMED_METRICS.items()]
    metrics = pd.concat([metrics, *repeated])
    with atomic(folder / runs.METRICS) as path:
        metrics.assign(set=metrics["set"].map(as_text_cell)).to_csv(path, index=False)
    save_arrays(folder / runs.STREAMS, measurement.stream_arrays)
    with atomic(folder / runs.CONFIG) as path:
        OmegaConf.save(record.config, path)
    with atomic(folder / runs.RECORD) as path:
        path.write_text(json.dumps({"format": FORMAT, **record.model_dump()}, indent=1))
