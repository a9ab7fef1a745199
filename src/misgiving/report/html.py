"""report.html: one file that needs no network."""

import base64
import hashlib
import io
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import numpy as np
import pandas as pd
from PIL import Image

from misgiving import runs
from misgiving.report import paper_figures, published, score_figures, standings, sweep_figures, tables, trust
from misgiving.report.canvas import Plot
from misgiving.report.headline import headline, how_to_read, not_applicable, warnings
from misgiving.report.study import Study
from misgiving.report.table import Table
from misgiving.report.table_files import write_tables
from misgiving.report.variant import Variant
from misgiving.utils.files import atomic
from misgiving.utils.spreadsheet import as_text_cell

Maker = Callable[[Study], Iterator[Table | Plot]]

COMPARISON = "comparison.csv"
_MOST_PANELS = 6  # variants in the paper's figures; beyond that, each job's own report has them


def _of_one_run(make: Callable[[Variant], Iterator[Plot]]) -> Maker:
    return lambda study: make(study.variants[0]) if len(study.runs) == 1 else iter([])


def _of_few_models(make: Maker) -> Maker:
    return lambda study: make(study) if len(study.variants) <= _MOST_PANELS else iter([])


# The first section is open, and the others are folded.
_SECTIONS: dict[str, list[Maker]] = {
    "Overview": [
        tables.acceptance,
        score_figures.risk_coverage,
        sweep_figures.leaders,
        sweep_figures.against_a_setting,
    ],
    "Who won": [standings.overview, standings.rankings, standings.tests, tables.by_distance],
    "Beside the published figures": [published.beside_ours],
    "Scores": [_of_one_run(score_figures.roc), _of_one_run(score_figures.histograms)],
    "The Bayesian paper's tables and figures": [
        tables.paper_thresholds,
        tables.paper_rates,
        *map(_of_few_models, (paper_figures.against_snr, paper_figures.by_corruption, paper_figures.counts)),
    ],
    "Other sources": [trust.counterfactual, trust.controls, trust.generalisation],
    "Streams": [tables.streams, _of_one_run(score_figures.streams)],
    "Calibration": [tables.calibration, _of_one_run(score_figures.reliability_diagram)],
    "Noise, classes and groups": [tables.perturbations, tables.by_class, tables.groups],
    "The data": [tables.sources],
}


def template(name: str) -> jinja2.Template:
    """Its page may run the script that sorts tables, and no other."""
    script = Path(__file__).with_name("sorting.js").read_text("utf-8")
    known = {"script": script, "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}
    return jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True).get_template(
        name, globals=known
    )


def embedded(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def shown(image: np.ndarray) -> dict[str, str]:
    """An input as a text, or as an embedded image."""
    if image.dtype.kind == "U":
        return {"text": str(image)}
    file = io.BytesIO()
    Image.fromarray(image.squeeze(2) if image.shape[2] == 1 else image).save(file, "PNG")
    return {"image": embedded(file.getvalue())}


def _gallery(variant: Variant) -> Iterator[dict[str, Any]]:
    run = variant.runs[0]
    arrays = run.arrays(runs.GALLERY)
    for entry in variant.sets("clean", "corrupted", "novel"):
        name, score = entry.name, "novelty" if entry.role == "novel" else "risk"
        if f"{name}/rows" not in arrays:
            continue
        cards = [
            {
                **row,
                "label": None if pd.isna(row["label"]) else row["label"],
                "score": row[score],
                "shown": shown(image),
            }
            for row, image in zip(
                run.scores.iloc[arrays[f"{name}/rows"]].to_dict("records"), arrays[f"{name}/images"], strict=True
            )
        ]
        yield {"title": f"{name}: most trusted, by {score}", "cards": cards[: len(cards) // 2]}
        yield {"title": f"{name}: least trusted, by {score}", "cards": cards[len(cards) // 2 :][::-1]}


def _block(item: Table | Plot, figures: Path) -> dict[str, Any]:
    return (
        {"plot": item, "image": embedded(item.save(figures).read_bytes())}
        if isinstance(item, Plot)
        else {"table": item}
    )


def write_report(study: Study, folder: Path, failed: Mapping[Path, str] | None = None) -> None:
    """Write report.html, figures/ and tables/ into `folder`; for several runs, also comparison.csv."""
    sections = {title: [item for make in makers for item in make(study)] for title, makers in _SECTIONS.items()}
    write_tables([item for items in sections.values() for item in items if isinstance(item, Table)], folder)
    page = template("report.html.j2").render(
        study=study,
        lines=headline(study),
        how_to_read=how_to_read(study),
        warnings=[
            *warnings(study),
            *(f"The job {path.name} failed: {cause}" for path, cause in (failed or {}).items()),
        ],
        not_applicable=not_applicable(study),
        accounts={run.record.train.fingerprint: run.record for run in study.runs if run.record.account}.values(),
        sections={
            title: [_block(x, folder / runs.FIGURES) for x in items] for title, items in sections.items() if items
        },
        gallery=list(_gallery(study.variants[0])) if len(study.runs) == 1 else [],
        link=lambda run: quote(Path(os.path.relpath(run.folder / runs.REPORT, folder)).as_posix()),
    )
    if len(study.runs) > 1:
        summary = study.summary()
        with atomic(folder / COMPARISON) as path:
            summary.assign(**{name: summary[name].map(as_text_cell) for name in ("variant", "set")}).to_csv(
                path, index=False
            )
    with atomic(folder / runs.REPORT) as path:
        path.write_text(page, "utf-8")
