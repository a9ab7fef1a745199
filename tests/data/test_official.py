"""Official layouts, and downloads from a server on loopback."""

import hashlib
import io
import pickle
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.io
import soundfile
from support import config_of, tone
from torchvision import datasets

from misgiving.data import archives
from misgiving.data.collecting import collect
from misgiving.data.download import archive
from misgiving.data.library import Library
from misgiving.data.readers import corrupted, speech
from misgiving.errors import DataError, MissingDataError
from misgiving.experiment.training import load_splits
from misgiving.inputs import Images


def mnist_c(server, route="", md5=None):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as packed:
        for name, array in (("images", np.full((30, 28, 28, 1), 7, np.uint8)), ("labels", np.arange(30) % 10)):
            with packed.open(f"mnist_c/fog/test_{name}.npy", "w") as member:
                np.save(member, array)
    server.files["mnist_c.zip"] = content.getvalue()
    return archive(
        f"{server.url}{route}/mnist_c.zip", md5 or hashlib.md5(content.getvalue()).hexdigest(), 247, "mnist_c"
    )


def visible(root):
    return [path.name for path in root.iterdir() if path.suffix not in (".lock", ".part")]


def test_an_archive_is_announced_fetched_and_sampled(server, tmp_path, capsys):
    part = Library(tmp_path, True, Images).corrupted_set("mnist_c", None, mnist_c(server), ["fog"], 20)["test"]
    examples = collect(part, Images((1, 28, 28)))
    assert "247 MB" in capsys.readouterr().err
    assert visible(tmp_path) == ["mnist_c"]
    assert len(examples) == 20 and (examples.read() == 7).all()
    assert examples.labels.tolist() == [name[-1] for name in examples.ids]


@pytest.mark.parametrize(("route", "md5"), [("/forbidden", None), ("/cut", None), ("", "0" * 32)])
def test_a_failed_download_leaves_nothing_and_says_what_to_put_where(server, tmp_path, route, md5):
    with pytest.raises(MissingDataError, match=f"Put the folder mnist_c/ from .* in {tmp_path}"):
        mnist_c(server, route, md5).ensure(tmp_path, allowed=True)
    assert visible(tmp_path) == []


def test_a_broken_download_goes_on_where_it_stopped(server, tmp_path):
    with pytest.raises(MissingDataError, match="goes on where this download stopped"):
        mnist_c(server, "/cut").ensure(tmp_path, allowed=True)
    size, server.sent, server.most = len(server.files["mnist_c.zip"]), 0, 1000
    mnist_c(server).ensure(tmp_path, allowed=True)
    assert server.sent == size - size // 2
    assert visible(tmp_path) == ["mnist_c"] and not list(tmp_path.glob("*.part"))


def test_mnist_comes_through_torchvision(shared, server, tmp_path, monkeypatch):
    server.files = {path.name: path.read_bytes() for path in (shared / "data" / "mnist").iterdir()}
    monkeypatch.setattr(datasets.MNIST, "mirrors", [f"{server.url}/"])
    repacked = [(name, hashlib.md5(content).hexdigest()) for name, content in server.files.items()]
    monkeypatch.setattr(datasets.MNIST, "resources", repacked)
    parts = Library(tmp_path, True, Images).data_set("mnist", None, ("train", "test"))
    assert (parts["train"].size, parts["test"].size, visible(tmp_path)) == (60_000, 10_000, ["MNIST"])
    file = tmp_path / "MNIST" / "raw" / "t10k-images-idx3-ubyte"
    file.write_bytes(file.read_bytes()[:1000])
    with pytest.raises(DataError, match="MNIST/raw is incomplete, truncated"):
        Library(tmp_path, False, Images).data_set("mnist", None, ("test",))


def test_svhn_calls_its_zero_ten(tmp_path, monkeypatch):
    pixels = np.random.default_rng(0).integers(256, size=(32, 32, 3, 2), dtype=np.uint8)
    scipy.io.savemat(tmp_path / "test_32x32.mat", {"X": pixels, "y": np.array([[10], [3]], np.uint8)})
    monkeypatch.setattr(datasets.SVHN, "_check_integrity", lambda self: True)
    examples = collect(Library(tmp_path, False, Images).data_set("svhn", None, ("test",))["test"], Images((3, 32, 32)))
    assert examples.labels.tolist() == ["0", "3"]
    np.testing.assert_array_equal(examples.read(), pixels.transpose(3, 2, 0, 1))


def test_cifar10_in_its_official_layout(tmp_path, monkeypatch):
    pixels, folder = (
        np.random.default_rng(0).integers(256, size=(2, 3072), dtype=np.uint8),
        tmp_path / "cifar-10-batches-py",
    )
    folder.mkdir()
    (folder / "test_batch").write_bytes(pickle.dumps({"data": pixels, "labels": [1, 0]}))
    (folder / "batches.meta").write_bytes(pickle.dumps({"label_names": ["airplane", "automobile"]}))
    monkeypatch.setattr(datasets.cifar, "check_integrity", lambda *_: True)
    part = Library(tmp_path, False, Images).data_set("cifar10", None, ("test",))["test"]
    examples = collect(part, Images((3, 32, 32)), ["airplane", "automobile"])
    assert examples.labels.tolist() == ["automobile", "airplane"]
    np.testing.assert_array_equal(examples.read().flatten(1), pixels)


def test_cifar10_c_has_five_severity_blocks_and_byte_labels(tmp_path):
    severity = np.repeat(np.arange(1, 6, dtype=np.uint8), 10)
    np.save(tmp_path / "fog.npy", np.broadcast_to(severity[:, None, None, None], (50, 32, 32, 3)))
    np.save(tmp_path / "labels.npy", np.arange(50, dtype=np.uint8) % 10)
    examples = collect(corrupted.read(tmp_path, ["fog"], 30), Images((3, 32, 32)))
    assert examples.columns["severity"].tolist() == examples.read()[:, 0, 0, 0].tolist()
    assert examples.labels.tolist() == [name[-1] for name in examples.ids]
    with pytest.raises(DataError, match=r"frost\.npy is missing"):
        corrupted.read(tmp_path, ["frost"], 30)


def test_one_root_finds_the_local_copies(real_root):
    library = Library(real_root, False, Images)
    assert library.data_set("cifar10", None, ("train", "test"))["train"].size == 50_000
    assert library.data_set("svhn", None, ("test",))["test"].size == 10_000


def packed(members):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as tarred:
        for name, value in members.items():
            entry = tarfile.TarInfo(name)
            if isinstance(value, str):
                entry.type, entry.linkname, value = tarfile.SYMTYPE, value, b""
            entry.size = len(value)
            tarred.addfile(entry, io.BytesIO(value))
    return content.getvalue()


def served(server, members, folder="set", inside=None):
    content = server.files["set.tar.gz"] = packed(members)
    return archive(f"{server.url}/set.tar.gz", hashlib.md5(content).hexdigest(), 1, folder, inside)


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"../../escaped": b"x"}, "outside its folder"),
        ({"set/link": ".."}, "a link or a device"),
        ({"set/large": bytes(2000)}, "over the limits"),
    ],
)
def test_an_archive_stays_in_its_folder_and_within_its_limits(server, tmp_path, monkeypatch, members, cause):
    monkeypatch.setattr(archives, "MAX_BYTES", 1000)
    with pytest.raises(MissingDataError, match=cause):
        served(server, members).ensure(tmp_path / "root", allowed=True)
    assert visible(tmp_path) == ["root"] and visible(tmp_path / "root") == []


def test_jobs_that_need_one_download_fetch_it_once(server, tmp_path, capsys):
    download = served(server, {"set/a": b"x"})
    (tmp_path / ".partial-set-killed").mkdir()
    with ThreadPoolExecutor(4) as jobs:
        list(jobs.map(lambda _: download.ensure(tmp_path, allowed=True), range(4)))
    assert (capsys.readouterr().err.count("Downloading"), visible(tmp_path)) == (1, ["set"])


def test_speech_commands_is_split_by_its_lists(server, tmp_path, monkeypatch):
    def clip(hertz):
        soundfile.write(file := io.BytesIO(), tone(hertz, 1, 16_000, 0.1), 16_000, format="WAV")
        return file.getvalue()

    names = [f"{word}/{speaker}_nohash_0.wav" for word in ("one", "two", "bed") for speaker in "abcd"]
    members = {f"./{name}": clip(400 + i) for i, name in enumerate([*names, "_background_noise_/tap.wav"])}
    for title, speaker in (("validation", "/a_"), ("testing", "/b_")):
        members[f"./{title}_list.txt"] = "\n".join(name for name in names if speaker in name).encode()
    monkeypatch.setitem(speech.DOWNLOADS, "speech_commands", served(server, members, "speech_commands", "."))
    splits = load_splits(config_of("data=speech_commands", f"data.root={tmp_path}", "data.download=true"))
    speakers = [set(part.columns["speaker"]) for part in (splits.train, splits.val, splits.test)]
    assert speakers == [{"c", "d"}, {"a"}, {"b"}] and splits.kind.shape == (1, 8000)
    assert (splits.classes, splits.held_out.ids.tolist()) == (["one", "two"], ["bed/b_nohash_0.wav"])
