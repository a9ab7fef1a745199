"""Scores an archive of files with Ray Data: python examples/ray_archive.py BUNDLE FOLDER OUTPUT [CLUSTER_ADDRESS]

Without an address it runs on this machine alone. On a cluster, every node must see the three paths.
"""

import os
import sys
from pathlib import Path

os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
if len(sys.argv) < 5:
    os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # listen on loopback alone

import pandas as pd
import ray

import misgiving
from misgiving.experiment.launchers import start_ray
from misgiving.serving.requests import from_files


class Score:
    """Each of Ray's workers loads the bundle once. A file that cannot be read gets its reject row."""

    def __init__(self, bundle: str, folder: str) -> None:
        self.monitor, self.folder = misgiving.load(bundle), folder

    def __call__(self, batch: dict) -> pd.DataFrame:
        files = [
            (os.path.relpath(path, self.folder), content)
            for path, content in zip(batch["path"], batch["bytes"], strict=True)
        ]
        return pd.concat(
            pd.DataFrame(piece.names | self.monitor.assess(piece.inputs).with_rejected(piece.problems).columns())
            for piece in from_files(self.monitor.kind, files, in_time_order=False, most=sys.maxsize)
        )


if __name__ == "__main__":
    bundle, folder, output = (str(Path(path).resolve()) for path in sys.argv[1:4])
    start_ray({"address": sys.argv[4] if len(sys.argv) > 4 else "local"})
    workers = max(1, int(ray.cluster_resources()["CPU"]) - 1)  # one is left for reading and writing
    archive = ray.data.read_binary_files(folder, include_paths=True)
    pool = ray.data.ActorPoolStrategy(size=workers)
    archive.map_batches(
        Score, fn_constructor_args=(bundle, folder), batch_size=256, compute=pool, num_cpus=1
    ).write_parquet(output)
