import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
from PIL import Image
from support import failure, metric, run_cli, scored, write_class_folders
from torchvision import datasets, transforms

import misgiving
from misgiving.errors import BundleError, DataError
from misgiving.runs import Run

FAST = ["train", "data=custom", "net=own", "logger=none", "streams.count=0", "statistical.sigmas=[]", "detector=none"]
NAMES = ["10", "2", "3"]  # as torchvision sorts them, which is not by value
MODULE = """
import timm, torch
from torchvision import transforms as T

transform = T.Compose([T.Resize(20), T.CenterCrop(16), T.ToTensor(), T.Normalize([0.5] * 3, [0.5] * 3)])

def bare():
    network = timm.create_model("test_resnet", num_classes=3)
    network.load_state_dict(torch.load({weights!r}))
    return network

def trained():
    return bare(), transform

def ten_classes():
    return timm.create_model("test_resnet", num_classes=10), transform

def augmented():
    return bare(), T.Compose([T.RandomHorizontalFlip(), transform])

class Small(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.linear = torch.nn.Conv2d(3, 4, 3, 2), torch.nn.Linear(196, 3)

    def forward(self, x):
        return self.linear(self.conv(x).relu().view(-1, 196))

def fresh():
    return Small(), transform
"""


@pytest.fixture(scope="module")
def outside(tmp_path_factory, digits):
    """A data set, and a timm network that was trained on it by code that knows nothing of this package."""
    home, rows = tmp_path_factory.mktemp("outside"), np.flatnonzero(digits[1] < 3)
    for split, part in (("train", rows[:400]), ("test", rows[400:520])):
        write_class_folders(home / "data" / split, digits[0][part], np.array(NAMES)[digits[1][part]])
    (home / "their_code.py").write_text(MODULE.format(weights=str(home / "weights.pt")))
    steps = [transforms.Resize(20), transforms.CenterCrop(16), transforms.ToTensor(), transforms.Normalize(0.5, 0.5)]
    train, test = (
        next(
            iter(
                torch.utils.data.DataLoader(datasets.ImageFolder(home / "data" / split, transforms.Compose(steps)), 400)
            )
        )
        for split in ("train", "test")
    )
    torch.manual_seed(0)
    network = timm.create_model("test_resnet", num_classes=3)
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    for batch in torch.randint(400, (60, 32)):
        optimizer.zero_grad()
        F.cross_entropy(network(train[0][batch]), train[1][batch]).backward()
        optimizer.step()
    torch.save(network.state_dict(), home / "weights.pt")
    return home, network.eval(), test


@pytest.fixture
def arguments(outside, monkeypatch):
    monkeypatch.syspath_prepend(outside[0])
    yield [*FAST, f"data.path={outside[0] / 'data'}"]
    sys.modules.pop("their_code", None)


def test_a_checkpoint_is_judged_as_its_own_code_judges_it(outside, arguments):
    home, network, (x, y) = outside
    options = [
        "net.source=their_code:trained",
        "recipe=none",
        "net.classes=[10,2,3]",
        "shift=fgsm",
        "shift.fgsm.samples=8",
    ]
    run_cli(*arguments, *options, "hydra.run.dir=run")
    assert metric("run", "test", "model", "accuracy") == pytest.approx((network(x).argmax(1) == y).double().mean())
    tested = Run(Path("run")).scores.query("set == 'test'")
    found = scored("run", home / "data" / "test", "score", "--model", "their_code:trained")
    assert found["verdict"].tolist() == tested["verdict"].tolist()
    monitor = misgiving.load("run", model=network)
    np.testing.assert_allclose(np.sort(monitor.assess(x).risk), np.sort(tested["risk"]), rtol=1e-3)
    with pytest.raises(DataError, match="what your preprocessing returns"):
        monitor.assess(np.array(Image.open(next(home.glob("data/test/2/*")))))
    with pytest.raises(BundleError, match="needs it"):
        misgiving.load("run")
    with pytest.raises(BundleError, match="not fitted to this model"):
        misgiving.load("run", model=timm.create_model("test_resnet", num_classes=3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["net.source=their_code:ten_classes"], "returns 10 class scores for each input, but the data has 3"),
        (["net.source=their_code:trained"], "in the order of its outputs as net.classes"),
        (["net.source=their_code:trained", "net.classes=[cat,dog]"], "The network's classes are cat, dog"),
        (["net.source=their_code:augmented"], "preprocessing is random"),
        (["net.source=their_code:absent"], "cannot be imported"),
        ([], "needs net.source"),
    ],
)
def test_a_network_that_does_not_suit_the_data_is_refused(arguments, capsys, options, message):
    assert message in failure(capsys, *arguments, "recipe=none", *options)


@pytest.mark.parametrize("model", ["unvdp", "first_order", "laplace"])
def test_a_fresh_network_is_trained_and_converted(outside, arguments, model):
    options = ["net.source=their_code:fresh", f"model={model}", "recipe.epochs=6", "recipe.vdp_steps=5", "shift=none"]
    options += ["recipe.learning_rate=0.02"]
    run_cli(*arguments, *options, "hydra.run.dir=run")
    assert metric("run", "test", "model", "accuracy") > 0.8
    found = scored("run", outside[0] / "data" / "test", "score", "--model", "their_code:fresh")
    np.testing.assert_allclose(found["variance"], Run(Path("run")).scores["variance"], rtol=1e-2)
