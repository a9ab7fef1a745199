import gc
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import settings
from matplotlib.figure import Figure
from PIL import Image
from support import QUICK, run_cli

from misgiving.data.collecting import collect
from misgiving.data.readers import digits as mlxtend_digits
from misgiving.inputs import Images

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")
gc.set_threshold(100_000)  # the libraries hold millions of objects, which it would keep searching
_SAVEFIG = Figure.savefig


def pytest_collection_modifyitems(items):
    """The slowest files come first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: not (item.path.name == "test_docs.py" or item.path.parent.name == "experiment"))


@pytest.fixture(scope="session", autouse=True)
def _without_drawing():
    """Figures are put together, but saved as one pixel. Drawing is slow, so only some tests ask for it."""
    with patch.object(Figure, "savefig", lambda _, to, **options: Image.new("L", (1, 1)).save(to, "PNG")):
        yield


@pytest.fixture
def drawing(monkeypatch):
    monkeypatch.setattr(Figure, "savefig", _SAVEFIG)


@pytest.fixture(autouse=True)
def _seeded_and_isolated(tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MISGIVING_DATA", str(tmp_path / "data_root"))


@pytest.fixture(scope="session")
def shared():
    if not os.environ.get("MISGIVING_SHARED"):
        pytest.skip("MISGIVING_SHARED does not name the folder with reference weights and real data")
    return Path(os.environ["MISGIVING_SHARED"])


@pytest.fixture(scope="session")
def real_root(shared, tmp_path_factory):
    """A data root with MNIST, Fashion-MNIST and MNIST-C in their official layouts, and copies of the others."""
    root = tmp_path_factory.mktemp("real")
    subprocess.run([sys.executable, shared / "data" / "unpack.py", root], check=True)
    for name in ("cifar10", "cifar10_c", "svhn"):
        (root / name).symlink_to(shared / "data" / name)
    return root


@pytest.fixture(scope="session")
def digits():
    """5,000 real digits in random order, as uint8 N×28×28, and their labels."""
    examples = collect(mlxtend_digits.read()["all"], Images((1, 28, 28)))
    order = np.random.default_rng(0).permutation(len(examples))
    return examples.read()[order, 0].numpy(), examples.labels[order].astype(int)


@pytest.fixture
def server(monkeypatch):
    """Serves `server.files`. Under /forbidden/ it answers 403, and under /cut/ it stops halfway.

    It honours a Range header, except under /cut/, and sends at most `server.most` bytes an answer.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.content = served.files[self.path.rsplit("/", 1)[1]]
            start = 0 if "/cut/" in self.path else int(self.headers.get("Range", "bytes=0-")[6:-1])
            self.content = self.content[start:]
            self.send_response(403 if "/forbidden/" in self.path else 206 if start else 200)
            self.send_header("Content-Length", str(len(self.content)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            served.sent += self.wfile.write(
                self.content[: len(self.content) // 2 if "/cut/" in self.path else served.most]
            )

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.files, served.url = {}, f"http://127.0.0.1:{served.server_port}"
        served.most, served.sent = None, 0
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


@pytest.fixture
def small(digits):
    """An override for 300 digits of 16 × 16 pixels."""
    np.savez("small.npz", x=digits[0][:300, 6:22, 6:22], y=digits[1][:300])
    return "data.path=small.npz"


@pytest.fixture(scope="session")
def trained_run(tmp_path_factory):
    """A short but whole run on the default data, with all detectors."""
    home = tmp_path_factory.mktemp("trained")
    shifts = ["shift=[noise,fgsm,generated,held_out]", "shift.noise.samples=100", "shift.fgsm.samples=100"]
    run_cli(
        "train",
        *QUICK,
        *shifts,
        "shift.generated.samples=10",
        f"store={home / 'store'}",
        f"hydra.run.dir={home / 'run'}",
    )
    return home / "run"
