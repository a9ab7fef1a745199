import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from support import BARE, REPOSITORY, png


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def installed(site):
    files = [site / "bin" / "misgiving", *(site / "misgiving").rglob("*.*")]
    return {file.relative_to(site): file.read_bytes() for file in files}


def test_installed_from_a_wheel_or_from_git_it_works_in_an_empty_folder(tmp_path):
    project, site, from_git, empty = (tmp_path / name for name in ("project", "site", "from_git", "empty"))
    shutil.copytree(REPOSITORY / "src", project / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(REPOSITORY / name, project)
    pip, alone = [sys.executable, "-m", "pip"], ["--no-deps", "--no-build-isolation", "--no-index"]
    run(*pip, "wheel", *alone, project)
    for step in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
        run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", *step, cwd=project)
    run(*pip, "install", *alone, "--no-compile", "--target", site, *Path().glob("misgiving-*.whl"))
    run(*pip, "install", *alone, "--no-compile", "--target", from_git, f"git+{project.as_uri()}")
    assert installed(from_git) == installed(site)
    shutil.rmtree(project)
    empty.mkdir()
    there = {"cwd": empty, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert run(sys.executable, "-c", "import misgiving; print(misgiving.__file__)", **there).startswith(str(site))
    run(site / "bin" / "misgiving", "train", *BARE, "data.train_share=0.3", "hydra.run.dir=run", **there)
    (empty / "blank.png").write_bytes(png(np.full((28, 28), 255, np.uint8)))
    run(site / "bin" / "misgiving", "score", "run/bundle", "blank.png", "-o", "out.csv", **there)
    assert pd.read_csv(empty / "out.csv")["verdict"].tolist() == ["reject"]
