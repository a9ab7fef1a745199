"""A comparison as a W&B report."""

import re
from typing import Any

from misgiving.errors import ConfigError
from misgiving.report.headline import headline, warnings
from misgiving.report.study import Study
from misgiving.report.tables import HEADLINE, Table
from misgiving.utils.extras import require


def _literal(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$])", r"\\\1", " ".join(text.split()))


def markdown(table: Table) -> str:
    rule = [":--" if index < table.labels else "--:" for index in range(len(table.header))]
    lines = [[_literal(cell) for cell in table.header], rule, *([_literal(cell) for cell in row] for row in table.rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def publish(study: Study) -> str:
    """Save the report in the runs' project and return its address. Its charts fill in once the runs are synced."""
    wr = require("wandb_workspaces.reports.v2", "reports")
    import wandb

    blocks: list[Any] = [wr.H1("Verdict")]
    for variant in study.variants:
        lines = [f"- **{_literal(heading)}.** {_literal(sentence)}" for heading, sentence in headline(variant)]
        blocks += [wr.H2(variant.label), wr.MarkdownBlock("\n".join(lines))]
    blocks += [wr.CalloutBlock(note) for note in warnings(study)]
    for table in (table for make in HEADLINE for table in make(study)):
        blocks += [wr.H2(table.title), wr.P(table.caption), wr.MarkdownBlock(markdown(table))]
    settings = study.runs[0].config["logger"]
    try:
        entity = settings["entity"] or wandb.Api().default_entity or ""
        if ids := [run.record.wandb_id for run in study.runs if run.record.wandb_id]:
            bars = [f"{name}/risk/failure_auroc" for name in study.having("corrupted")]
            bars += [f"{name}/novelty/auroc" for name in study.having("novel")]
            charts: list[Any] = [wr.LinePlot(x="epoch", y=[name]) for name in ("val/accuracy", "train/loss")]
            charts += [wr.BarPlot(metrics=[name]) for name in ("test/model/accuracy", *bars)]
            runset = wr.Runset(entity, settings["project"], filters=f"ID in {ids!r}")
            blocks += [wr.H1("Runs"), wr.PanelGrid(runsets=[runset], panels=charts)]
        title = f"misgiving: {study.title}"[:128]
        return (
            wr.Report(project=settings["project"], entity=entity, title=title, blocks=blocks, width="fluid").save().url
        )
    except wandb.Error as error:
        raise ConfigError(f"W&B did not take the report: {error}") from error
