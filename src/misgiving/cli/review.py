"""`misgiving review`."""

from argparse import Namespace
from pathlib import Path

import pyarrow as pa

from misgiving.cli.writers import refuse_existing
from misgiving.data.names import column_key
from misgiving.data.readers.found_files import Purpose
from misgiving.errors import ConfigError, DataError, MissingDataError
from misgiving.inputs import CustomInputs, Images, InputKind, Text, kind_from_json
from misgiving.monitor import bundle
from misgiving.monitor.schema import Manifest
from misgiving.review.examples import find_examples
from misgiving.review.page import Pictures, headline, nearest_ids, render
from misgiving.review.totals import Totals
from misgiving.review.verdicts import Labels, as_typed, read_verdicts
from misgiving.utils.console import listing, progress, say
from misgiving.utils.files import atomic

_THUMBNAIL = (3, 96, 96)
_ROWS_CHECKED = 200


def _shown_as(stored: dict | None) -> InputKind:
    """A user's own network gets tensors, whose files can still be shown as images or texts."""
    kind = kind_from_json(stored) if stored else None
    if kind is None or isinstance(kind, CustomInputs):
        return Images(_THUMBNAIL) if kind is None or len(kind.shape) == 3 else Text(())
    return kind


def _found(ids: set[str], path: Path | None, kind: InputKind, purpose: Purpose, notes: list[str]) -> Pictures:
    option, title = ("--inputs", "doubtful inputs") if purpose == "scoring" else ("--training", "training examples")
    if path is None:
        notes += [f"To see the {title}, name their folder or file as {option}."] * bool(ids)
        return {}
    found = find_examples(ids, path, kind, purpose)
    if missing := sorted(ids - set(found)):
        notes.append(
            f"{len(missing)} of the {len(ids)} {title} are missing from {path}, or unreadable: {listing(missing, 3)}."
            + " For a service's log, name the folder of its --keep-inputs." * (purpose == "scoring")
        )
    return found


def _check_paths(arguments: Namespace) -> None:
    if arguments.output.suffix.lower() not in (".html", ".htm"):
        raise ConfigError(f"The output must end in .html, not {arguments.output.name}.")
    if not arguments.overwrite:
        refuse_existing(arguments.output)
    for path in filter(None, (*arguments.verdicts, arguments.inputs, arguments.training)):
        if not path.exists():
            raise MissingDataError(f"{path} does not exist.")


def _refuse_another_models(batch: pa.RecordBatch, manifest: Manifest, path: Path) -> None:
    """Its verdicts would be read on the wrong scale. Each row names training examples, which show whose it is."""
    if "nearest_1" in batch.schema.names:
        named = set(as_typed(batch["nearest_1"].slice(0, _ROWS_CHECKED)).to_pylist()) - {""}
        if len(foreign := named - set(manifest.coreset.ids)) > len(named) / 2:
            raise DataError(f"{path} is not from this bundle, which has no training example {min(foreign)!r}.")


def run(arguments: Namespace) -> None:
    _check_paths(arguments)
    manifest, groups = bundle.read(arguments.bundle).manifest, [column_key(name) for name in arguments.group]
    labels = arguments.labels and Labels.read(arguments.labels, manifest.classes)
    totals, notes = Totals(manifest.classes, manifest.from_labels.accuracy, labels, groups), list[str]()
    for path in arguments.verdicts:
        for batch in progress(read_verdicts(path, groups), f"Reading {path.name}"):
            _refuse_another_models(batch, manifest, path)
            totals.add(batch, str(path))
    if not totals.rows:
        raise DataError(f"There are no verdicts in {listing(list(map(str, arguments.verdicts)), 3)}, only a header.")
    if labels and not totals.periods["labelled"].any():
        raise DataError(
            f"No id in {labels.path} is among the verdicts. Its first is {labels.first_id!r}, and theirs is "
            f"{totals.first_id!r}."
        )
    rows, kind = [row for rows in totals.doubtful.values() for row in rows], _shown_as(manifest.inputs)
    inputs = _found({row["id"] for row in rows if not row.get("text")}, arguments.inputs, kind, "scoring", notes)
    training = _found({name for row in rows for name in nearest_ids(row)}, arguments.training, kind, "training", notes)
    with atomic(arguments.output) as file:
        file.write_text(render(totals, manifest.from_labels.promise, inputs, training, notes), "utf-8")
    for line in (*(f"{title}: {text}" for title, text in headline(totals, manifest.from_labels.promise)), *notes):
        say(line)
    print(f"Review: {arguments.output.resolve()}")
