"""A comparison as a W&B report."""

from typing import Any

from misgiving.errors import ConfigError
from misgiving.report import published, standings, tables
from misgiving.report.headline import headline, how_to_read, warnings
from misgiving.report.study import Study
from misgiving.report.table_files import as_markdown, markdown
from misgiving.utils.extras import require

_TABLES = (tables.acceptance, standings.overview, published.beside_ours, tables.paper_thresholds, tables.paper_rates)


def publish(study: Study) -> str:
    """Save the report in the runs' project and return its address. Its charts fill in once the runs are synced."""
    wr = require("wandb_workspaces.reports.v2", "reports")
    import wandb

    lines = [f"- **{as_markdown(heading)}.** {as_markdown(sentence)}" for heading, sentence in headline(study)]
    blocks: list[Any] = [wr.H1("In short"), wr.MarkdownBlock("\n".join(lines)), wr.P(how_to_read(study))]
    blocks += [wr.CalloutBlock(note) for note in warnings(study)]
    for table in (table for make in _TABLES for table in make(study)):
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
