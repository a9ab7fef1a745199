"""report.html: one file that needs no network."""

import base64
import io
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import numpy as np
import pandas as pd
from PIL import Image

from misgiving import runs
from misgiving.report import paper_figures, score_figures, tables, trust
from misgiving.report.canvas import Plot
from misgiving.report.headline import headline, not_applicable, warnings
from misgiving.report.study import Study, Variant
from misgiving.utils.files import atomic
from misgiving.utils.spreadsheet import as_text_cell

COMPARISON = "comparison.csv"

# Section: what it shows of any study, and what it adds for a single run.
_SECTIONS: dict[str, tuple[list[Any], list[Any]]] = {
    "Acceptance": ([tables.acceptance], []),
    "The paper's tables": ([tables.paper_thresholds, tables.paper_rates], []),
    "The paper's figures": ([paper_figures.against_snr, paper_figures.by_corruption, paper_figures.counts], []),
    "Detectors": (
        [tables.error_detection, tables.novelty_detection],
        [score_figures.roc, score_figures.histograms, score_figures.risk_coverage],
    ),
    "Other sources": ([trust.counterfactual, trust.controls, trust.generalisation], []),
    "Streams": ([tables.streams], [score_figures.streams]),
    "Calibration": ([tables.calibration], [score_figures.reliability_diagram]),
    "Details": ([tables.perturbations, tables.by_class, tables.groups, tables.sources], []),
}


def template(name: str) -> jinja2.Template:
    return jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True).get_template(name)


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


def _sections(study: Study, figures: Path) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    for title, (general, single) in _SECTIONS.items():
        items = [item for make in general for item in make(study)]
        if len(study.runs) == 1:
            items += [item for make in single for item in make(study.variants[0])]
        blocks = [
            {"plot": item, "image": embedded(item.save(figures).read_bytes())}
            if isinstance(item, Plot)
            else {"table": item}
            for item in items
        ]
        if blocks:
            yield title, blocks


def write_report(study: Study, folder: Path, failed: Mapping[Path, str] | None = None) -> Path:
    """Write report.html and figures/ into `folder`; for several runs, also comparison.csv."""
    (folder / runs.FIGURES).mkdir(parents=True, exist_ok=True)
    page = template("report.html.j2").render(
        study=study,
        headlines=[(variant, headline(variant)) for variant in study.variants],
        warnings=[
            *warnings(study),
            *(f"The job {path.name} failed: {cause}" for path, cause in (failed or {}).items()),
        ],
        not_applicable=not_applicable(study),
        accounts={run.record.train.fingerprint: run.record for run in study.runs if run.record.account}.values(),
        sections=list(_sections(study, folder / runs.FIGURES)),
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
    return folder / runs.REPORT
