"""What a report says of runs whose winner is known, and the files that it writes for papers."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import run_cli

from misgiving.experiment.results import write_results
from misgiving.report.headline import headline
from misgiving.report.study import Study
from misgiving.report.table import Table
from misgiving.report.table_files import write_tables
from misgiving.runs import FAILURE, UNFINISHED, Run, find_runs

NAMES = ["50%_a&b", "[x]", "*y", '$^~#{}\\<|>"', "naïve Straße", "猫\n🐈", "=1+1"]


@pytest.fixture(scope="module")
def grid(trained_run, tmp_path_factory):
    """Three seeds of two coreset sizes. With the larger, knn is far better at novel inputs than any other method."""
    home, source, random = tmp_path_factory.mktemp("grid"), Run(trained_run), np.random.default_rng(0)
    kept = [entry for entry in source.record.sets if entry.role in ("clean", "novel") or entry.name == "val"]
    detectors = ["variance", "msp", "knn", "risk", "novelty"]
    for job, (coreset, seed) in enumerate((size, seed) for size in (0.01, 0.1) for seed in range(3)):
        shutil.copytree(trained_run, home / str(job), ignore=shutil.ignore_patterns("figures", "tables", "wandb"))
        scores = source.scores[source.scores["set"].isin([entry.name for entry in kept])].copy()
        scores[detectors] = random.random((len(scores), len(detectors)))
        scores["knn"] += scores["label"].isna() * (coreset > 0.05)
        scores.to_parquet(home / str(job) / "scores.parquet")
        config = source.config | {"seed": seed, "streams": {"count": 0}}
        config |= {"monitor": config["monitor"] | {"coreset": coreset}, "recipe": config["recipe"] | {"name": "paper"}}
        config |= {"data": config["data"] | {"name": "mnist"}}
        changes = {"config": config, "overrides": [f"monitor.coreset={coreset}"], "sets": kept, "detectors": detectors}
        write_results(home / str(job), source.record.model_copy(update=changes))
    (home / "6").mkdir()
    (home / "6" / FAILURE).write_text(UNFINISHED)
    return home


def test_a_winner_is_named_and_a_tie_is_a_tie(grid):
    lines = dict(headline(Study(find_runs(grid)[0])))
    (novel,) = (sentence for title, sentence in lines.items() if "novel" in title)
    assert re.match(r"knn on \w+ monitor.coreset=0.1 wins with AUROC 1.0000 .*knn beats msp by 0.\d+ AUROC", novel)
    assert lines["Accuracy on the test set"].startswith("A tie")
    assert lines["Finding errors on the test set"].startswith("A tie") and "AUGRC" in str(lines)


def test_a_sweeps_files_and_its_summary(grid, capsys, drawing):
    run_cli("report", grid, "-o", "out")
    console = capsys.readouterr().out.strip().splitlines()
    assert len(console) <= 22 and max(map(len, console[:-1])) <= 80 and console[-1].startswith("  misgiving score ")
    assert "The job 6 failed: It was killed" in Path("out/report.html").read_text("utf-8")
    assert re.search(r"& knn & .*\\textbf\{1.0000 \$\\pm\$ 0.0000\} \\\\", Path("out/tables/all_tasks.tex").read_text())
    assert (
        len(pd.read_csv("out/tables/all_tasks.csv")) == 10 and "**1.0000" in Path("out/tables/all_tasks.md").read_text()
    )
    assert "163.57" in Path("out/tables/published_and_measured_mnist_against_fashion_mnist.md").read_text()
    for figure in ("setting", "leaders", "risk_coverage"):
        content = Path(f"out/figures/{figure}.pdf").read_bytes()
        assert b"/FontFile2" in content and b"/Type3" not in content


def test_a_runs_summary_fits_the_console(trained_run, capsys, drawing):
    shutil.copytree(trained_run, "run")
    run_cli("report", "run")
    console = capsys.readouterr().out.strip().splitlines()
    assert len(console) <= 24 and max(map(len, console)) <= 80 and console[-1] == "  misgiving score run FILES"
    accepted = Run(Path("run")).scores.query("set == 'test' and verdict == 'accept'")
    assert f"({(accepted.label != accepted.prediction).sum()} of {len(accepted)})" in " ".join(
        " ".join(console).split()
    )


def test_names_stay_text_in_csv():
    write_tables([Table("../a", "", ["Class", "Gap"], [[name, "+0.5"] for name in NAMES])], Path())
    assert pd.read_csv("tables/a.csv").values.tolist() == [[name, 0.5] for name in (*NAMES[:-1], "'=1+1")]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex with booktabs")
def test_the_tables_compile(trained_run):
    shutil.copytree(trained_run / "tables", "tables")
    rows = [[name, "0.5 ± 0.1†"] for name in NAMES * 20]
    write_tables([Table(NAMES[0], NAMES[5], NAMES[1:3], rows, bold=frozenset([(0, 0), (1, 1)]))], Path())
    inputs = "\n\n".join(f"\\input{{{file}}}" for file in Path("tables").glob("*.tex"))
    Path("paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{inputs}\end{{document}}"
    )
    done = subprocess.run(["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"], capture_output=True)
    assert done.returncode == 0 and b"Overfull \\hbox" not in done.stdout, done.stdout[-1000:]


def test_a_further_detector_does_not_make_another_model(trained_run):
    first, added, changed = (Run(trained_run) for _ in range(3))
    for run, name, override in ((added, "mine", "+detector.mine.k=3"), (changed, "knn", "detector.knn.k=3")):
        config = run.config | {"detector": run.config["detector"] | {name: {"k": 3}}}
        vars(run)["record"] = run.record.model_copy(update={"config": config, "overrides": [override]})
    assert [variant.label for variant in Study([first, added, changed]).variants] == ["exvdp", "exvdp detector.knn.k=3"]
