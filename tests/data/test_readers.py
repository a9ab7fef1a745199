import gzip
import json
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from support import png, write_class_folders

from misgiving.data import readers
from misgiving.data.collecting import collect
from misgiving.data.settings import DataSettings
from misgiving.data.splits import make_splits
from misgiving.errors import ConfigError, DataError, MissingDataError
from misgiving.inputs import Images

IMAGES = np.random.default_rng(0).integers(256, size=(40, 8, 9), dtype=np.uint8)
LABELS = np.arange(40) % 4


def splits_of(path, held_out=(), size=None):
    return make_splits(
        readers.read(Path(path), Images), Images, DataSettings(size=size, held_out=list(held_out), validation_share=0.2)
    )


def whole(path):
    return collect(readers.read(Path(path), Images)["all"], Images((1, 8, 9)))


def write_parquet(path, images, labels, names=None, **columns):
    cells = [{"bytes": png(image), "path": None} for image in images]
    info = {"huggingface": json.dumps({"info": {"features": {"label": {"names": names}}}})} if names else None
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"image": cells, "label": labels, **columns}, metadata=info), path)


@pytest.mark.parametrize(
    "x",
    [
        IMAGES,
        IMAGES[..., None],
        IMAGES[:, None],
        np.asfortranarray(IMAGES),
        IMAGES / 255,
        (IMAGES / 255).astype(">f4"),
        np.stack([IMAGES] * 3, -1),
        np.stack([IMAGES] * 3, 1),
    ],
)
def test_npz_layouts_read_the_same(x):
    np.savez_compressed("a.npz", X=x, y=LABELS[:, None].astype(np.uint8), site=np.array(["p", "q"] * 20), rate=3.0)
    examples = whole("a.npz")
    pixels = examples.read()[:, 0].numpy()
    np.testing.assert_allclose(pixels * (1 if x.dtype == np.uint8 else 255), IMAGES, atol=1e-3)
    assert examples.labels.tolist() == LABELS.astype(str).tolist()
    assert list(examples.columns) == ["site"]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": IMAGES.astype(float), "y": LABELS}, r"floats must lie in \[0, 1\]"),
        ({"x": IMAGES.astype(int), "y": LABELS}, "must be uint8"),
        ({"x": IMAGES * np.nan, "y": LABELS}, "NaN"),
        ({"x": IMAGES.reshape(40, -1), "y": LABELS}, "images are N×H×W"),
        ({"x": IMAGES, "y": LABELS[:-1]}, "one label for each of 40"),
        ({"x": IMAGES, "y": LABELS / 3}, "fractions"),
        ({"x": IMAGES}, "has no label"),
        ({"x": IMAGES, "y": LABELS * 0}, "at least 2 classes"),
        ({"images": IMAGES}, "needs an array x.*holds images"),
        ({"x_test": IMAGES, "y_test": LABELS}, "no training split"),
        (
            {"x_train": IMAGES, "y_train": LABELS, "x_test": IMAGES, "y_test": LABELS + 1},
            "class '4', which the training",
        ),
    ],
)
def test_bad_arrays_are_refused_with_the_cause(arrays, message):
    np.savez("a.npz", **arrays)
    with pytest.raises(DataError, match=message):
        splits_of("a.npz")


@pytest.mark.parametrize("name", ["a.npz", "a.parquet"])
def test_a_truncated_file_is_named(name):
    np.savez("a.npz", x=IMAGES, y=LABELS)
    write_parquet("a.parquet", IMAGES, LABELS)
    Path(name).write_bytes(Path(name).read_bytes()[:-100])
    with pytest.raises(DataError, match=f"{name} is truncated"):
        splits_of(name)


def test_a_missing_path_is_named():
    with pytest.raises(MissingDataError, match="nowhere does not exist"):
        splits_of("nowhere")


def test_parquet_shards_splits_and_class_names():
    names = ["zebra", "ant", "mole", "bee"]
    write_parquet("set/data/train-00000-of-00002.parquet", IMAGES[:20], LABELS[:20], names)
    write_parquet("set/data/train-00001-of-00002.parquet", IMAGES[20:], LABELS[20:], names)
    write_parquet("set/data/Test.PARQUET", IMAGES[:8] // 2, 3 - LABELS[:8], names[::-1], site=list("abababab"))
    splits = splits_of("set")
    assert splits.classes == names
    assert len(splits.train) + len(splits.val) == 40
    assert splits.test.labels.tolist() == names * 2
    assert splits.test.columns["site"].tolist() == list("abababab")
    np.testing.assert_array_equal(splits.test.read()[:, 0], IMAGES[:8] // 2)


def test_class_folders_as_people_save_them(tmp_path):
    write_class_folders(tmp_path / "Train", IMAGES, np.array(["Äpfel", "c10", "c2", "Dog"])[LABELS])
    write_class_folders(tmp_path / "TEST", IMAGES[:4] // 2, ["A\u0308pfel", "c10", "c2", "dog"])
    write_class_folders(tmp_path / "Train" / ".ipynb_checkpoints", IMAGES[:1], ["x"])
    for stray in ("Train/Dog/Thumbs.db", "Train/Dog/._0.png", "Train/notes.txt", ".DS_Store"):
        (tmp_path / stray).write_text("stray")
    (tmp_path / "Train" / "Dog" / "loop").symlink_to(tmp_path)
    splits = splits_of(tmp_path)
    assert splits.classes == ["c2", "c10", "Dog", "Äpfel"]
    assert len(splits.train) + len(splits.val) == 40
    assert sorted(splits.test.labels) == sorted(splits.classes)


def test_an_unreadable_training_image_is_named(tmp_path):
    write_class_folders(tmp_path, IMAGES, LABELS)
    (tmp_path / "1" / "5.png").write_bytes(png(IMAGES[5])[:50])
    with pytest.raises(DataError, match=r"1/5\.png: unreadable"):
        splits_of(tmp_path)


def test_the_shape_comes_from_the_data(tmp_path):
    write_class_folders(tmp_path, IMAGES, LABELS)
    assert splits_of(tmp_path).kind.shape == (1, 8, 9)
    Image.new("RGB", (30, 20), "red").save(tmp_path / "3" / "other.jpg")
    assert splits_of(tmp_path).kind.shape == (3, 8, 9)
    assert splits_of(tmp_path, size=6).kind.shape == (3, 6, 6)
    with pytest.raises(ConfigError, match="up to 2,048 pixels"):
        splits_of(tmp_path, size=20_000)


def test_idx_files(tmp_path):
    for name, array in (("images-idx3", IMAGES), ("labels-idx1", LABELS.astype(np.uint8))):
        content = np.array([2048 + array.ndim, *array.shape], ">u4").tobytes() + array.tobytes()
        (tmp_path / f"train-{name}-ubyte.gz").write_bytes(gzip.compress(content))
    np.testing.assert_array_equal(
        collect(readers.read(tmp_path, Images)["train"], Images((1, 8, 9))).read()[:, 0], IMAGES
    )


def test_splits_are_disjoint_and_repeat():
    np.savez("a.npz", x=IMAGES, y=LABELS)
    first, again = splits_of("a.npz", [3]), splits_of("a.npz", [3])
    ids = [name for part in (first.train, first.val, first.test, first.held_out) for name in part.ids]
    assert len(ids) == len(set(ids))
    assert first.val.fingerprint == again.val.fingerprint != first.test.fingerprint
    assert first.classes == sorted(set(first.train.labels)) == sorted(set(first.val.labels)) == ["0", "1", "2"]
    assert set(first.held_out.labels) == {"3"}
    with pytest.raises(ConfigError, match="names 'cat'"):
        splits_of("a.npz", ["cat"])


def test_a_class_may_be_called_train(tmp_path):
    write_class_folders(tmp_path, IMAGES, np.array(["bus", "car", "train", "valid"])[LABELS])
    assert splits_of(tmp_path).classes == ["bus", "car", "train", "valid"]


def test_data_under_an_unknown_split_is_not_left_out_in_silence(tmp_path):
    write_class_folders(tmp_path / "train", IMAGES, LABELS)
    (tmp_path / "preview.png").write_bytes(png(IMAGES[0]))
    assert len(splits_of(tmp_path).classes) == 4
    write_class_folders(tmp_path / "eval", IMAGES, LABELS)
    with pytest.raises(DataError, match=r"eval/0/0\.png lies in no split"):
        splits_of(tmp_path)


def test_one_hot_labels():
    np.savez("a.npz", x=IMAGES, y=np.eye(4)[LABELS])
    assert whole("a.npz").labels.tolist() == LABELS.astype(str).tolist()


def with_header(shape, dtype="|u1"):
    with zipfile.ZipFile("a.npz", "w") as archive, archive.open("x.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": dtype, "fortran_order": False, "shape": shape})
        member.write(bytes(1000))


@pytest.mark.parametrize(
    ("shape", "cause"),
    [((10**12, 28, 28), "too short for its shape"), ((-1, 5, 5), "too short"), ((10**15, 0, 5), "up to 100,000,000")],
)
def test_an_array_header_is_not_believed(shape, cause):
    with_header(shape)
    with pytest.raises(DataError, match=cause):
        splits_of("a.npz")


def test_an_idx_header_and_an_image_size_past_the_limits(tmp_path):
    for name in ("images-idx3", "labels-idx1"):
        (tmp_path / f"train-{name}-ubyte").write_bytes(np.array([2051, 10**9, 999, 999], ">u4").tobytes())
    with pytest.raises(DataError, match="GiB at once; the limit is 2"):
        readers.read(tmp_path, Images)
    Path("huge.pgm").write_bytes(b"P5 12000 12000 255 ")
    with pytest.raises(DataError, match="over the limit of 120,000,000 pixels"):
        whole("huge.pgm")


def test_doubtful_splits_are_named():
    patients = {"patient_train": np.arange(40) // 4, "patient_test": np.array([9, 11, 11])}
    np.savez("a.npz", x_train=IMAGES, y_train=LABELS, x_test=IMAGES[:3] // 2, y_test=LABELS[:3], **patients)
    settings = DataSettings(known=["0", "1", "2", "3", "ctt"])
    lacking, typo, shared = make_splits(readers.read(Path("a.npz"), Images), Images, settings).account.notes
    assert typo.endswith(": ctt.") and lacking.endswith("of them: 0, 3.") and shared.endswith("left out of it: 9.")
