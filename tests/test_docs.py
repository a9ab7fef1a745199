"""Runs every command and every piece of Python in the manual, on small stand-ins for the data and short schedules."""

import inspect
import io
import re
import shlex
import shutil
import sys
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest
import soundfile
import torch
from backbones import save_bert, save_timm
from support import BARE, QUICK, REPOSITORY, composed, run_cli, tone, write_class_folders, write_edf
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import misgiving
from misgiving.cli.train import CONF
from misgiving.networks.pretrained import DEFAULT_SOURCES
from misgiving.runs import find_runs

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
SHORT = [setting for setting in QUICK if not setting.startswith(("recipe.", "net."))]
SHORT += ["recipe.epochs=1", "statistical.sigmas=[0.1]", "streams.count=2"]
# Installing is the business of .ci/run and test_packaging, and starting processes of test_scaling_out.
NOT_RUN = ("make ", "pip install ", "source ", "python benchmarks/")
ONLY_COMPOSED = re.compile(r"launcher=|trainer\.(devices|num_nodes)=")
CIFAR = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]


def blocks(page):
    return BLOCK.findall(page.read_text("utf-8"))


@pytest.fixture(scope="module")
def files(tmp_path_factory, digits):
    """All that the manual's examples name."""
    home, random = tmp_path_factory.mktemp("manual"), np.random.default_rng(0)
    x, y = digits[0][:120, 8:20, 8:20], np.arange(120) % 10
    for name in ("mnist", "mnist_c", "fashion_mnist", "svhn", "cifar10", "cifar100", "cifar10_c"):
        write_class_folders(home / "data_root" / name, x, np.array(CIFAR)[y] if "cifar" in name else y)
    for name in ("my/images", "my/other_site", "my/unknown", "photos", "frames"):
        write_class_folders(home / name, np.roll(x, "site" in name, 2), y % 2)
    for index in range(160):
        word = ("zero", "one", "bed")[index % 3]
        names = [f"data_root/speech_commands/{word}/s{index // 2}_nohash_0", f"my/sounds/{word}/{index}"]
        for name in [*names, *([f"data_root/fsdd/{index % 2}_ann_{index}", f"clips/{index}"] * (index < 9))]:
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(home / f"{name}.wav", tone(300 * (1 + index % 3) + index / 10, 0.2, 8000, 0.5), 8000)
    soundfile.write(home / "meeting.flac", random.uniform(-1, 1, 50_000), 16_000)
    for name in ("night.edf", *(f"my/eeg/{index}.edf" for index in range(8))):
        write_edf(home / name, {channel: random.normal(size=6000) * 30 for channel in ("C3", "C4", "F3", "F4")}, 100)
    rows = (f"{index}.edf,{times},{label}" for index in range(8) for times, label in (("0,20", "fit"), (",", "rest")))
    (home / "my/eeg/intervals.csv").write_text("\n".join(["file,start,end,label", *rows]))
    np.savez(home / "few_digits.npz", x=digits[0][:1500, 6:22, 6:22], y=digits[1][:1500])
    for name in ("bonn.npz", "delhi.npz"):
        np.savez(home / name, x=random.normal(size=(120, 1, 200)) * 30, y=y % 2, sample_rate=100)
    topics = {"billing": "refund my order", "account": "reset my password"}
    tickets = [f"Please {request} number {index},{topic}" for index in range(100) for topic, request in topics.items()]
    for name in ("tickets.csv", "new_tickets.csv"):
        (home / name).write_text("\n".join(["text,label", *tickets]))
    (home / "arrivals.txt").write_text("photos/0/0.png\nphotos/1/1.png\n")
    write_class_folders(
        home / "my/labelled", np.roll(digits[0][digits[1] < 8][:150], 1, 2), digits[1][digits[1] < 8][:150]
    )
    network = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 2))
    torch.save(network.state_dict(), home / "checkpoint.pt")
    save_timm(home / "backbones/images")
    save_bert(home / "backbones/text")
    return home


def names_in_python():
    x, y = torch.rand(400, 1, 8, 8), torch.arange(400) % 2
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(144, 2))
    train, val = (DataLoader(TensorDataset(x[rows], y[rows]), 50) for rows in (slice(200), slice(200, None)))
    names = {"model": model, "train_loader": train, "val_loader": val, "batch": x[:5], "images": x[:5]}
    names |= {"site_images": torch.rand(200, 1, 28, 28), "clips": torch.randn(3, 44_100)}
    for prefix in ("train_", "val_", ""):
        names |= {f"{prefix}embeddings": torch.randn(200, 8), f"{prefix}logits": torch.randn(200, 2)}
    return names | {"train_labels": y[:200], "val_labels": y[:200]}


def run_line(line, monkeypatch):
    words = shlex.split(line.replace("python train.py", "misgiving train"), comments=True)
    if words[:2] == ["tail", "-f"]:
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path(words[2]).read_bytes())))
    arguments = words[words.index("misgiving") + 1 :]
    if ONLY_COMPOSED.search(line):
        assert composed(*(word.split(",")[0] for word in arguments[1:] if word != "-m"))
    elif arguments[0] == "train":
        # One seed, and for the long studies no shift.
        arguments = [re.sub(r"^(seed=0),.*", r"\1", word) for word in arguments]
        fewer = [] if "sweep=" not in line else ["seed=0"] + ["shift=none"] * bool(re.search("paper|abla|lapse", line))
        fewer += ["scores_only=true"] * bool(
            re.search("sweep=(?!paper_cifar10(_short)? )", line)
        )  # the comparison is still built
        fewer += ["recipe.plain_start.epochs=1"] * bool(re.search("cifar10_(cpu|taught)", line))
        fewer += ["teaching.recipe.epochs=1", "teaching.student.epochs=1", "model=exvdp"] * ("taught" in line)
        fewer += ["model=exvdp,bbb"] * bool(re.search("paper_mnist|cifar10_cpu", line))
        fewer += ["row=digits", "data.split_seed=0,1"] * ("sweep=real_world" in line)
        fewer += ["net.width=0.125"] * (not re.search(r"\bnet[=.]|capacity|real_world|tickets", line))
        fewer += ["data.path=few_digits.npz"] * (not re.search(r"data[=.]|sweep=|warm_start=|tickets", line))
        run_cli("train", *SHORT, *arguments[1:], *fewer, *(BARE if "warm_start=" in line else []))
    else:
        run_cli(*arguments, *["shift.pgd.samples=20"] * ("shift=pgd" in line))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_examples_run(page, files, trained_run, tmp_path, monkeypatch):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True, copy_function=lambda old, new: Path(new).hardlink_to(old))
    shutil.copytree(trained_run, "RUN")
    monkeypatch.syspath_prepend(tmp_path)
    for kind in DEFAULT_SOURCES:
        monkeypatch.setitem(DEFAULT_SOURCES, kind, f"backbones/{kind}")
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)  # test_service starts the real one
    names = names_in_python()
    for language, code in blocks(page):
        if file := re.match(r"# (\w+\.py)\n", code):
            Path(file[1]).write_text(code)
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            for line in code.replace("\\\n", "").splitlines():
                if not line.startswith(NOT_RUN):
                    run_line(line, monkeypatch)
    assert not find_runs(tmp_path)[1]
    for sweep in Path("outputs/sweeps").glob("*"):
        assert (sweep / "report.html").exists()


def test_every_ready_sweep_is_in_an_example():
    shown = {name for page in PAGES for _, code in blocks(page) for name in re.findall(r"sweep=(\w+)", code)}
    assert shown == {path.stem for path in (CONF / "sweep").glob("*.yaml")}


def test_the_reference_documents_each_argument_with_an_example():
    entries = re.findall(
        r"^::: (\S+)(?:\n +.*?)*?(?:members: \[(.*)\])?$(?!\n )", (REPOSITORY / "docs/api.md").read_text(), re.M
    )
    assert {f"misgiving.{name}" for name in misgiving.__all__} <= {name for name, _ in entries}
    found = [resolve_name(f"{name}.{part}".rstrip(".")) for name, parts in entries for part in parts.split(", ")]
    functions = [function for function in found if inspect.isfunction(function) or inspect.ismethod(function)]
    assert len(functions) > 20
    for function in functions:
        named = set(re.findall(r"^ +\**(\w+): ", function.__doc__, re.MULTILINE))
        assert named == set(inspect.signature(function).parameters) - {"self"} and ">>>" in function.__doc__, function


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings], anchor
