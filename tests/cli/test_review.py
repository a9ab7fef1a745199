from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import BARE, failure, run_cli, write_class_folders

import misgiving
from misgiving.inputs import Images
from misgiving.review.examples import find_examples


@pytest.fixture(scope="module")
def home(tmp_path_factory, digits):
    """A run with a promise, and its verdicts on new files, of which the last are noise."""
    home, (x, y) = tmp_path_factory.mktemp("review"), digits
    names = np.array(["<b>even", "=odd"])[y % 2]
    write_class_folders(home / "train", x[:900], names[:900])
    write_class_folders(home / "new" / "monday", x[900:1200], names[900:1200])
    write_class_folders(
        home / "new" / "tuesday",
        np.random.default_rng(0).integers(256, size=(40, 28, 28), dtype=np.uint8),
        ["noise"] * 40,
    )
    places = f"data.path={home / 'train'}", f"store={home / 'store'}", f"hydra.run.dir={home / 'run'}"
    run_cli("train", *BARE, "model=plain", "data=custom", "net=compact", "monitor.max_error=0.3", *places)
    for suffix in ("csv", "parquet"):
        run_cli("monitor", home / "run", home / "new", "-o", home / f"verdicts.{suffix}")
    return home


def test_the_page_agrees_with_the_table_and_shows_inputs_beside_training_examples(home, drawing):
    rows = pd.read_parquet(home / "verdicts.parquet").assign(label=lambda rows: rows["id"].str.split("/").str[1])
    rows[["id", "label"]].rename(columns=str.upper).to_csv("labels.csv", sep=";", index=False)
    accepted = rows[rows["verdict"] == "accept"]
    for suffix in ("csv", "parquet"):
        options = "--labels", "labels.csv", "--inputs", home / "new", "--training", home / "train", "--overwrite"
        run_cli("review", home / "run", home / f"verdicts.{suffix}", "-o", "review.html", *options)
        page = Path("review.html").read_text("utf-8")
        assert f"({len(accepted)} of 340)" in page
        assert f"({(accepted['label'] != accepted['prediction']).sum()} of {len(accepted)})" in page
        assert "for data like the labelled sample" in page and "By folder" in page and "missing" not in page
        assert (
            page.count("data:image/png") >= 1 + 12 * 4
            and "<b>even" not in page
            and "http" not in page.split("<body>")[1]
        )
    assert "for data like the labelled sample" in (home / "run" / "report.html").read_text("utf-8")


def test_times_and_missing_files(home, tmp_path):
    rows = pd.read_csv(home / "verdicts.csv")
    rows.assign(time=pd.date_range("2026-01-01", periods=340, freq="37min"), site=rows.index % 2).to_csv(
        "timed.csv", index=False
    )
    write_class_folders(tmp_path / "elsewhere", np.zeros((1, 8, 8), np.uint8), ["a"])
    run_cli("review", home / "run", "timed.csv", "--inputs", "elsewhere", "--group", "Site")
    page = Path("review.html").read_text("utf-8")
    assert "doubtful inputs are missing from elsewhere" in page and "By site" in page


def test_examples_are_found_inside_one_file(digits):
    np.savez("digits.npz", x=digits[0][:20], y=digits[1][:20])
    assert set(find_examples({"3", "17", "99"}, Path("digits.npz"), Images((1, 28, 28)), "training")) == {"3", "17"}


def test_what_cannot_be_reviewed_is_named(home, capsys):
    rows, run = pd.read_csv(home / "verdicts.csv"), home / "run"
    rows[:0].to_csv("empty.csv", index=False)
    rows.assign(prediction="cat").to_csv("other.csv", index=False)
    Path("labels.csv").write_text("id,label\nnowhere.png,=odd\n")
    assert "only a header" in failure(capsys, "review", run, "empty.csv")
    assert "no class of this bundle" in failure(capsys, "review", run, "other.csv")
    assert "not a table from score" in failure(capsys, "review", run, "labels.csv")
    assert "'nowhere.png'" in failure(capsys, "review", run, home / "verdicts.csv", "--labels", "labels.csv")


def test_calibrate_proves_a_bound_from_class_folders(home, capsys):
    run_cli(
        "calibrate", home / "run", home / "new" / "monday", "-o", "site", "--max-error", "0.25", "--coverage", "0.8"
    )
    assert "for data like the labelled sample" in capsys.readouterr().err
    assert misgiving.load("site").calibration.from_labels.promise.labelled == 300
    assert "can promise" in failure(
        capsys, "calibrate", "site", home / "new/monday", "-o", "no", "--max-error", "0.001"
    )
