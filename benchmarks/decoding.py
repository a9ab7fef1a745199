"""Decoding each format against a plain loop over the same library, and what finding copies adds to loading."""

import csv
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import av
import edfio
import numpy as np
import pillow_heif
import pydicom
import soundfile
from PIL import Image
from timing import print_table, race
from xxhash import xxh3_64_intdigest

import misgiving
from misgiving.data import account, readers
from misgiving.data.chunks import Chunk
from misgiving.data.decoding.tones import Tones
from misgiving.data.settings import DataSettings
from misgiving.data.splits import make_splits
from misgiving.inputs import EEG, Audio, Images, InputKind

generator = np.random.default_rng(0)


def photo(side: int) -> Image.Image:
    coarse = Image.fromarray(generator.integers(256, size=(side // 4, side // 4, 3), dtype=np.uint8))
    return coarse.resize((side, side), Image.Resampling.BICUBIC)


def write_dicom(path: Path) -> None:
    data = pydicom.Dataset()
    data.SOPClassUID, data.SOPInstanceUID = pydicom.uid.CTImageStorage, "1.2.3"
    data.set_pixel_data(generator.integers(4096, size=(512, 512), dtype=np.uint16), "MONOCHROME2", 12)
    data.RescaleSlope, data.RescaleIntercept = 1, -1024
    data.save_as(path, enforce_file_format=True)


def plain_dicom(path: Path) -> np.ndarray:
    data = pydicom.dcmread(path)
    return ((pydicom.pixels.apply_modality_lut(data.pixel_array, data) + 1024) / 4095 * 255).astype(np.uint8)


def write_sound(path: Path, seconds: int) -> None:
    samples = generator.normal(0, 0.1, 16_000 * seconds).astype(np.float32)
    if path.suffix != ".m4a":
        soundfile.write(path, samples, 16_000)
        return
    with av.open(path, "w") as container:
        stream, frame = (
            container.add_stream("aac", 16_000, layout="mono"),
            av.AudioFrame.from_ndarray(samples[None], "fltp", "mono"),
        )
        frame.sample_rate = 16_000
        container.mux([*stream.encode(frame), *stream.encode(None)])


def plain_sound(path: Path) -> np.ndarray:
    with av.open(path) as container:
        return np.concatenate([frame.to_ndarray() for frame in container.decode(audio=0)], 1).astype(np.float32)


def write_eeg(path: Path) -> None:
    file, signal = (edfio.Bdf, edfio.BdfSignal) if path.suffix == ".bdf" else (edfio.Edf, edfio.EdfSignal)
    values = generator.normal(0, 30, (16, 256 * 600))
    file([signal(row, 256, label=f"C{i}", physical_dimension="uV") for i, row in enumerate(values)]).write(path)


def plain_eeg(path: Path) -> np.ndarray:
    read = edfio.read_bdf if path.suffix == ".bdf" else edfio.read_edf
    return np.stack([signal.data for signal in read(path).signals]).astype(np.float32)


def plain_image(path: Path) -> np.ndarray:
    return np.array(Image.open(path).convert("RGB"))


def cases() -> Iterator[tuple[str, str, int, Callable, Callable, InputKind]]:
    pillow_heif.register_heif_opener()
    for suffix, side, count in (
        ("png", 32, 500),
        ("png", 512, 100),
        ("jpg", 224, 200),
        ("tif", 512, 100),
        ("webp", 512, 60),
        ("jp2", 256, 20),
        ("heic", 512, 40),
    ):
        yield (
            f"{suffix}, {side} pixels",
            suffix,
            count,
            lambda path, side=side: photo(side).save(path),
            plain_image,
            Images((3, side, side)),
        )
    yield "dcm, 512 pixels", "dcm", 100, write_dicom, plain_dicom, Images((1, 512, 512), Tones((-1024, 3071)))
    for suffix, seconds in (("wav", 1), ("wav", 10), ("flac", 1), ("flac", 10), ("mp3", 10), ("ogg", 10), ("m4a", 10)):
        yield (
            f"{suffix}, {seconds} s",
            suffix,
            max(100, 300 // seconds),
            partial(write_sound, seconds=seconds),
            plain_sound,
            Audio((1, 16_000 * seconds), 16_000),
        )
    for suffix in ("edf", "bdf"):
        yield f"{suffix}, 16 channels, 10 minutes", suffix, 20, write_eeg, plain_eeg, EEG((16, 1280), 256)


def decoding_rows(folder: Path) -> Iterator[list[str]]:
    for title, suffix, count, write, plain, kind in cases():
        files = [folder / f"{number}.{suffix}" for number in range(count)]
        for file in files:
            write(file)
        chunk = Chunk(list(map(str, files)), files)
        assert not any(decoded.problems for decoded in kind.decode(chunk))
        candidates = {
            "ours": lambda kind=kind, chunk=chunk: list(kind.decode(chunk)),
            "plain": lambda plain=plain, files=files: np.stack(list(map(plain, files))),
        }
        ours, loop = race(candidates, 2).values()
        yield [title, f"{count / ours:,.0f}", f"{loop / ours:.2f}×"]


def copies_row(folder: Path, side: int, count: int) -> list[str]:
    images = [photo(side) for _ in range(2 * count // 3)]
    with (folder / "labels.csv").open("w", newline="") as table:
        csv.writer(table).writerows(
            [("file", "label"), *((f"{number}.jpg", number % len(images) % 10) for number in range(count))]
        )
    for number in range(count):
        images[number % len(images)].save(folder / f"{number}.jpg")

    def load():
        return make_splits(readers.read(folder, Images), Images, DataSettings())

    splits = load()
    sets, stored = (splits.train, splits.val, splits.test), np.zeros((count, side, side, 3), np.uint8)

    def find_copies() -> None:
        digests = np.fromiter(map(xxh3_64_intdigest, stored), np.uint64)
        for _ in range(3):  # once for each split
            np.unique(digests, return_index=True, return_inverse=True)
            np.isin(digests[: count // 5], digests)
        account.copies_in(sets)

    loading, finding = race({"load": load, "find": find_copies}, 3).values()
    return [f"{count:,} JPEG files of {side} pixels", f"{loading:.2f} s", f"{finding / (loading - finding):.1%}"]


if __name__ == "__main__":
    misgiving.keep_freed_memory()
    with tempfile.TemporaryDirectory() as home:
        print_table(["Files", "Files a second", "Speed against a plain loop"], decoding_rows(Path(home)))
    rows = []
    for side, count in ((32, 15_000), (224, 1500)):
        with tempfile.TemporaryDirectory() as home:
            rows.append(copies_row(Path(home), side, count))
    print_table(["Data, a third of it copies", "Loading", "What finding the copies adds"], rows)
