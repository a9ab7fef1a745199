"""What `net=pretrained` costs: `python benchmarks/pretrained.py PHOTOS TEXTS NOVEL_TEXTS FOLDER`.

The runs stay in FOLDER, which must be new, so that no features are at hand. The backbones must be in the hub's cache.
"""

import sys
import time
from pathlib import Path

import torch
from timing import command, print_table

import misgiving
from misgiving.experiment.origins import origin_of
from misgiving.runs import Run


def bare_seconds(run: Run) -> float:
    """One pass of the backbone over all three splits, from a sample."""
    origin = origin_of(run.config)
    splits = origin.load_splits()
    sample = splits.train.sample(128 if splits.kind.continuous else 2048)
    batches = [sample.for_network(slice(start, start + 32)) for start in range(0, len(sample), 32)]
    with torch.no_grad():
        origin.backbone(batches[0])
        start = time.perf_counter()
        for batch in batches:
            origin.backbone(batch)
    return (time.perf_counter() - start) * (len(splits.train) + len(splits.val) + len(splits.test)) / len(sample)


def row(name: str, home: Path, path: str, *shifts: str) -> list[str]:
    def train(store: str, folder: str, *settings: str) -> tuple[float, float]:
        places = f"data.path={path}", f"store={home / store}", f"hydra.run.dir={home / folder}"
        return command("train", "data=custom", "net=pretrained", *places, *settings)

    seconds, peak = train("store", name, *shifts)
    first = train("other_store", f"{name}_first", "shift=none")[0]
    second = train("other_store", f"{name}_second", "shift=none", "model=mcdropout")[0]
    run = Run(home / name)
    accuracy = run.metrics.query("set == 'test' and metric == 'accuracy'")["value"].item()
    costs = f"{seconds:.0f} s", f"{seconds / bare_seconds(run):.1f}", f"{peak:,.0f} MB"
    return [name, f"{accuracy:.1%}", *costs, f"{first:.0f} s", f"{second / first:.2f}×"]


if __name__ == "__main__":
    photos, texts, novel, folder = sys.argv[1:]
    misgiving.keep_freed_memory()
    jobs = ("photos", photos), ("texts", texts, "shift=[generated,novel]", f"shift.novel.path={novel}")
    header = ["Data", "Accuracy", "Time", "In bare passes", "Peak memory", "With `shift=none`", "A second `model=`"]
    print_table(header, (row(name, Path(folder), *rest) for name, *rest in jobs))
