"""The usual size against ten times that: `python benchmarks/scale.py [CASE...]`. Needs 10 GB of temporary space."""

import io
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import edfio
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import timm
from PIL import Image
from timing import command, measured, print_table

from misgiving.data.collecting import collect
from misgiving.data.readers import digits
from misgiving.inputs import Images

RANDOM = np.random.default_rng(0)
_STREAM = """
import sys, numpy as np, misgiving
from misgiving import Monitor, Outputs
random, weights = np.random.default_rng(0), np.random.default_rng(1).normal(size=(16, 4))
def batch(count, offset=0):
    features = random.normal(size=(count, 16)) + offset
    return Outputs.of(features, features @ weights), (features @ weights).argmax(1)
stream = Monitor.from_outputs(*batch(2000), *batch(2000)).stream()
for step in range(int(sys.argv[1]) // 10_000):
    stream.update(batch(10_000, offset=3 * (step % 10 == 9))[0])
"""


@cache
def encoded_digits(for_test: bool = False) -> list[tuple[bytes, str]]:
    """Those for the test are a little darker, or they would be left out as copies."""
    examples, files = collect(digits.read()["all"], Images((1, 28, 28))), []
    for pixels in examples.read()[:, 0].numpy():
        Image.fromarray(pixels & 0xFE if for_test else pixels).save(file := io.BytesIO(), "PNG")
        files.append(file.getvalue())
    return list(zip(files, examples.labels.tolist(), strict=True))


def class_folders(root: Path, count: int) -> Path:
    """The 5,000 digits over and over, as hard links."""
    for index in range(count):
        content, label = encoded_digits(root.name == "test")[index % 5000]
        (root / label).mkdir(parents=True, exist_ok=True)
        if index < 5000:
            (root / label / f"{index}.png").write_bytes(content)
        else:
            (root / label / f"{index}.png").hardlink_to(root / label / f"{index % 5000}.png")
    return root


def train(home: Path, path: Path, *settings: str) -> tuple[float, float]:
    """One epoch of a narrow network, then the monitor, all detectors on the test split, and the report."""
    short = ["model=plain", "net=compact", "net.width=0.125", "recipe.epochs=1", "shift=none", "logger=none"]
    places = [f"data.path={path}", f"store={home / 'store'}", f"hydra.run.dir={home / 'run'}"]
    return command("train", "data=custom", *short, *places, *settings)


def folders(home: Path, factor: int) -> tuple[str, float, float]:
    count = 60_000 * factor
    class_folders(home / "images" / "test", 1000 * factor)
    return f"`train` on {count:,} PNG files", *train(home, class_folders(home / "images" / "train", count).parent)


def parquet(home: Path, factor: int) -> tuple[str, float, float]:
    (home / "tables").mkdir()
    for split, copies in (("train", 12 * factor), ("test", 1)):
        files, labels = zip(*encoded_digits(split == "test"), strict=True)
        table = pa.table({"image": files, "label": labels})
        pq.write_table(pa.concat_tables([table] * copies), home / "tables" / f"{split}.parquet", row_group_size=5000)
    title = f"`train` on {60_000 * factor:,} images in Parquet, {60_000 * factor * 96**2 / 1e9:.1f} GB decoded"
    return title, *train(home, home / "tables", "data.size=96")


def classes(home: Path, factor: int) -> tuple[str, float, float]:
    labels = np.arange(100 * factor).repeat(60)
    pixels = RANDOM.integers(200, size=(100 * factor, 32, 32, 3), dtype=np.uint8)[labels]
    np.savez(home / "classes.npz", x=pixels + RANDOM.integers(56, size=pixels.shape, dtype=np.uint8), y=labels)
    return f"`train` on {100 * factor:,} classes of 60 images", *train(home, home / "classes.npz", "net.width=1.0")


def scoring(home: Path, factor: int) -> tuple[str, float, float]:
    command("train", "shift=none", "detector=none", f"store={home / 'store'}", f"hydra.run.dir={home / 'run'}")
    files = class_folders(home / "files", 10_000 * factor)
    return f"`score` on {10_000 * factor:,} PNG files", *command("score", home / "run", files, "-o", home / "out.csv")


def backbone(home: Path, factor: int) -> tuple[str, float, float]:
    """On a tiny backbone with random weights."""
    count, source = 10_000 * factor, home / "backbone"
    timm.models._hub.save_for_hf(timm.create_model("test_resnet"), source, safe_serialization=True)
    for index in range(count):
        (folder := home / "photos" / str(index % 10)).mkdir(parents=True, exist_ok=True)
        pixels = RANDOM.integers(200, size=(6, 8, 3), dtype=np.uint8) + np.uint8(5 * (index % 10))
        Image.fromarray(pixels).resize((160, 120)).save(folder / f"{index}.jpg")
    network = "net=pretrained", f"net.source={source}", "net.size=96", "recipe.epochs=1", "shift=none", "logger=none"
    places = f"data.path={home / 'photos'}", f"store={home / 'store'}", f"hydra.run.dir={home / 'run'}"
    return f"`train net=pretrained` on {count:,} photos", *command("train", "data=custom", *network, *places)


def review(home: Path, factor: int) -> tuple[str, float, float]:
    command("train", "shift=none", "detector=none", f"store={home / 'store'}", f"hydra.run.dir={home / 'run'}")
    command("monitor", home / "run", class_folders(home / "files", 5000), "-o", home / "few.csv")
    header, rows = (home / "few.csv").read_text("utf-8").split("\n", 1)
    with (home / "many.csv").open("w", encoding="utf-8") as file:
        file.writelines([header + "\n", *[rows] * (200 * factor)])
    seconds, peak = command("review", home / "run", home / "many.csv", "-o", home / "review.html")
    size = (home / "review.html").stat().st_size / 1e6
    return f"`review` of {10**6 * factor:,} rows of CSV, to a page of {size:.1f} MB", seconds, peak


def stream(home: Path, factor: int) -> tuple[str, float, float]:
    return f"`stream.update` on {10**6 * factor:,} embeddings", *measured(_STREAM, 10**6 * factor)


def eeg(home: Path, factor: int) -> tuple[str, float, float]:
    def waves(*shape: int) -> np.ndarray:
        return RANDOM.normal(size=shape).astype(np.float32) * 30

    labels = np.arange(600) % 2
    np.savez(home / "eeg.npz", x=waves(600, 1, 1000) * (1 + labels[:, None, None]), y=labels, sample_rate=173.61)
    places = [f"data.path={home / 'eeg.npz'}", f"store={home / 'store'}", f"hydra.run.dir={home / 'run'}"]
    command("train", "data=eeg", "recipe.epochs=3", "shift=none", "detector=none", *places)
    signal = edfio.EdfSignal(waves(256 * 8640 * factor), 256, label="Fp1", physical_dimension="uV")
    edfio.Edf([signal]).write(home / "day.edf")
    seconds, peak = command("monitor", home / "run", home / "day.edf", "-o", home / "out.csv")
    return f"`monitor` on {2.4 * factor:g} hours of EEG, {8640 * factor / seconds:,.0f}× real time", seconds, peak


def rows(names: list[str]) -> Iterator[list[str]]:
    for case in (folders, parquet, classes, backbone, scoring, review, stream, eeg):
        if case.__name__ in names or not names:
            results = []
            for factor in (1, 10):
                with tempfile.TemporaryDirectory() as home:
                    results.append(case(Path(home), factor))
            (_, short, small), (title, long, large) = results
            yield [title, f"{long:.0f} s", f"{long / short:.1f}×", f"{large:,.0f} MB", f"{large / small:.2f}×"]


if __name__ == "__main__":
    print_table(["Job", "Time", "Against a tenth of it", "Peak memory", "Against a tenth of it"], rows(sys.argv[1:]))
