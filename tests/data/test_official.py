"""Official layouts, and downloads from a server on loopback."""

import hashlib
import io
import pickle
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import scipy.io
from torchvision import datasets

from misgiving.data.download import archive
from misgiving.data.examples import collect
from misgiving.data.library import Library
from misgiving.data.readers import corrupted
from misgiving.errors import DataError, MissingDataError


@pytest.fixture
def server(monkeypatch):
    """Serves `server.files`. Under /forbidden/ it answers 403, and under /cut/ it stops halfway."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.content = served.files[self.path.rsplit("/", 1)[1]]
            self.send_response(403 if "/forbidden/" in self.path else 200)
            self.send_header("Content-Length", str(len(self.content)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(self.content[: len(self.content) // 2] if "/cut/" in self.path else self.content)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.files, served.url = {}, f"http://127.0.0.1:{served.server_port}"
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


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
    return [path.name for path in root.iterdir() if path.suffix != ".lock"]


def test_an_archive_is_announced_fetched_and_sampled(server, tmp_path, capsys):
    part = Library(tmp_path, True).corrupted_set("mnist_c", None, mnist_c(server), ["fog"], 20)["test"]
    examples = collect(part, (1, 28, 28))
    assert "247 MB" in capsys.readouterr().err
    assert visible(tmp_path) == ["mnist_c"]
    assert len(examples) == 20 and (examples.images == 7).all()
    assert examples.labels.tolist() == [name[-1] for name in examples.ids]


@pytest.mark.parametrize(("route", "md5"), [("/forbidden", None), ("/cut", None), ("", "0" * 32)])
def test_a_failed_download_leaves_nothing_and_says_what_to_put_where(server, tmp_path, route, md5):
    with pytest.raises(MissingDataError, match=f"Put the folder mnist_c/ from .* in {tmp_path}"):
        mnist_c(server, route, md5).ensure(tmp_path, allowed=True)
    assert visible(tmp_path) == []


def test_mnist_comes_through_torchvision(shared, server, tmp_path, monkeypatch):
    server.files = {path.name: path.read_bytes() for path in (shared / "data" / "mnist").iterdir()}
    monkeypatch.setattr(datasets.MNIST, "mirrors", [f"{server.url}/"])
    repacked = [(name, hashlib.md5(content).hexdigest()) for name, content in server.files.items()]
    monkeypatch.setattr(datasets.MNIST, "resources", repacked)
    parts = Library(tmp_path, True).data_set("mnist", None, ("train", "test"))
    assert (parts["train"].size, parts["test"].size, visible(tmp_path)) == (60_000, 10_000, ["MNIST"])
    file = tmp_path / "MNIST" / "raw" / "t10k-images-idx3-ubyte"
    file.write_bytes(file.read_bytes()[:1000])
    with pytest.raises(DataError, match="MNIST/raw is incomplete, truncated"):
        Library(tmp_path, False).data_set("mnist", None, ("test",))


def test_svhn_calls_its_zero_ten(tmp_path, monkeypatch):
    pixels = np.random.default_rng(0).integers(256, size=(32, 32, 3, 2), dtype=np.uint8)
    scipy.io.savemat(tmp_path / "test_32x32.mat", {"X": pixels, "y": np.array([[10], [3]], np.uint8)})
    monkeypatch.setattr(datasets.SVHN, "_check_integrity", lambda self: True)
    examples = collect(Library(tmp_path, False).data_set("svhn", None, ("test",))["test"], (3, 32, 32))
    assert examples.labels.tolist() == ["0", "3"]
    np.testing.assert_array_equal(examples.images, pixels.transpose(3, 2, 0, 1))


def test_cifar10_in_its_official_layout(tmp_path, monkeypatch):
    pixels, folder = (
        np.random.default_rng(0).integers(256, size=(2, 3072), dtype=np.uint8),
        tmp_path / "cifar-10-batches-py",
    )
    folder.mkdir()
    (folder / "test_batch").write_bytes(pickle.dumps({"data": pixels, "labels": [1, 0]}))
    (folder / "batches.meta").write_bytes(pickle.dumps({"label_names": ["airplane", "automobile"]}))
    monkeypatch.setattr(datasets.cifar, "check_integrity", lambda *_: True)
    part = Library(tmp_path, False).data_set("cifar10", None, ("test",))["test"]
    examples = collect(part, (3, 32, 32), ["airplane", "automobile"])
    assert examples.labels.tolist() == ["automobile", "airplane"]
    np.testing.assert_array_equal(examples.images.flatten(1), pixels)


def test_cifar10_c_has_five_severity_blocks_and_byte_labels(tmp_path):
    severity = np.repeat(np.arange(1, 6, dtype=np.uint8), 10)
    np.save(tmp_path / "fog.npy", np.broadcast_to(severity[:, None, None, None], (50, 32, 32, 3)))
    np.save(tmp_path / "labels.npy", np.arange(50, dtype=np.uint8) % 10)
    examples = collect(corrupted.read(tmp_path, ["fog"], 30), (3, 32, 32))
    assert examples.columns["severity"].tolist() == examples.images[:, 0, 0, 0].tolist()
    assert examples.labels.tolist() == [name[-1] for name in examples.ids]
    with pytest.raises(DataError, match=r"frost\.npy is missing"):
        corrupted.read(tmp_path, ["frost"], 30)


def test_one_root_finds_the_local_copies(real_root):
    library = Library(real_root, False)
    assert library.data_set("cifar10", None, ("train", "test"))["train"].size == 50_000
    assert library.data_set("svhn", None, ("test",))["test"].size == 10_000
