"""Writes a monitor as one ONNX file, once that file has given the monitor's own answers."""

import json
import logging
import warnings
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from misgiving.data import pixels
from misgiving.decisions.assessment import VERDICTS, Assessment
from misgiving.errors import DataError, ExportError
from misgiving.features.extractor import weight_of
from misgiving.inputs import CustomInputs, Images, InputKind, Text, kind_to_json
from misgiving.inputs.text import texts_in
from misgiving.monitor import Monitor
from misgiving.serving import decompositions
from misgiving.serving.graph import OUTPUTS, Graph, describe_input, refuse_what_has_no_graph, text_backbone_of
from misgiving.utils.batches import Inputs, columns_of, count_of, map_columns, take
from misgiving.utils.extras import require
from misgiving.utils.files import atomic

_PROBES, _TRACED = 7, 3
_TEXTS = [
    "Where is it?",
    "Please tell me how to change the address",
    "",
    "ok",
    "naïve café 42",
    "two\nlines",
    "no " * 30,
]
_RELATIVE, _ABSOLUTE = 5e-3, 2e-2  # on the logarithms of risk and probabilities, and on novelty
_MOST_BYTES = 2**31 - 2**24


def _made_up(kind: InputKind) -> Any:
    """Smooth random inputs, where the user has given no example."""
    generator = torch.Generator().manual_seed(0)

    def waves() -> Tensor:
        coarse = torch.rand(
            _PROBES, kind.shape[0], *(max(1, side // 4) for side in kind.shape[1:]), generator=generator
        )
        return F.interpolate(coarse, kind.shape[1:]) if 1 < len(kind.shape) < 5 else coarse

    if isinstance(kind, Text):
        return _TEXTS
    if isinstance(kind, Images):
        return pixels.to_bytes(waves()) if kind.normalisation is None else kind.normalisation.apply(waves())
    if not isinstance(kind, CustomInputs):
        return (waves() - 0.5) * (100 if kind.windowed else 1)
    columns = {
        name: waves() * known.largest_peak if known.floats else torch.ones(_PROBES, *kind.shape, dtype=torch.long)
        for name, known in kind.ranges.items()
    }
    return columns if kind.format.names else next(iter(columns.values())) if len(columns) == 1 else (*columns.values(),)


def _as_file_inputs(monitor: Monitor, batch: Any) -> tuple[Inputs, Assessment]:
    """A batch as the file takes it, and the monitor's answers for just that."""
    kind = monitor.kind
    assert kind is not None
    inputs = map_columns(lambda x: x.cpu() if isinstance(x, Tensor) else x, kind.admit(batch)[0])
    inputs = take(inputs, [row % count_of(inputs) for row in range(max(_PROBES, count_of(inputs)))])
    if isinstance(kind, Images) and isinstance(inputs, Tensor):
        inputs = pixels.to_bytes(inputs) if kind.normalisation is None else kind.normalisation.apply(inputs)
    inputs = map_columns(lambda x: x.contiguous() if isinstance(x, Tensor) else x, inputs)
    if (backbone := text_backbone_of(monitor)) is None or not isinstance(inputs, Tensor):
        return inputs, monitor.assess(inputs)
    tokens, mask = backbone.padded(backbone.tokens_of(texts_in(inputs)))
    return {"input_ids": tokens, "attention_mask": mask}, monitor.assess(inputs)


def _traced(graph: Graph, inputs: Inputs) -> Any:
    columns: Any = tuple(columns_of(take(inputs, list(range(_TRACED)))).values())
    free = torch.export.Dim.DYNAMIC
    # Texts and tokens come in any length.
    shapes = tuple(
        {0: free} | ({1: torch.export.Dim.AUTO} if x.dim() == 2 and not x.is_floating_point() else {}) for x in columns
    )
    for library in ("torch.onnx", "torch.export", "onnxscript", "onnx_ir"):
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()), torch.no_grad():
        program = torch.export.export(graph, columns, dynamic_shapes=(shapes,))
        program = program.run_decompositions(decompositions.table())
        return torch.onnx.export(program, input_names=graph.names, output_names=list(OUTPUTS), verbose=False)


def _root_cause(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def _check(content: bytes, graph: Graph, inputs: Inputs, expected: Assessment) -> None:
    runtime = require("onnxruntime", "export")
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    session = runtime.InferenceSession(content, options, ["CPUExecutionProvider"])
    for rows in (slice(None), slice(1)):
        columns: Any = columns_of(take(inputs, rows)).values()
        feed = {name: x.numpy() for name, x in zip(graph.names, columns, strict=True)}
        for name, found in zip(OUTPUTS[1:4], session.run(OUTPUTS[1:4], feed), strict=True):
            wanted = getattr(expected, name)[rows]
            found, wanted = (x if name == "novelty" else np.log(x.astype(float).clip(1e-30)) for x in (found, wanted))
            if not np.allclose(found, wanted, _RELATIVE, _ABSOLUTE, equal_nan=True):
                raise ExportError(f"The ONNX graph gives another {name} than the monitor does, so it was not written.")


def _metadata(monitor: Monitor) -> dict[str, str]:
    assert monitor.kind is not None
    backbone = text_backbone_of(monitor)
    values = {"classes": monitor.classes, "verdicts": VERDICTS, "inputs": kind_to_json(monitor.kind)}
    texts = {"preprocessing": describe_input(monitor.kind, backbone is not None)}
    texts |= {"tokenizer": backbone.tokenizer.to_str()} if backbone else {}
    texts |= {"promise": str(promise)} if (promise := monitor.calibration.from_labels.promise) else {}
    return {name: json.dumps(value) for name, value in values.items()} | texts


def export(monitor: Monitor, path: Path, example: Any = None) -> None:
    """`Monitor.export` describes the arguments."""
    onnx, _ = require("onnx", "export"), require("onnxscript", "export")
    if monitor.kind is None or monitor.scorer.extractor is None:
        raise ExportError("A monitor of embeddings has no model to export. `misgiving serve` can deploy it.")
    if weight_of(monitor.scorer.extractor).device.type != "cpu":
        raise ExportError("Exporting needs the model on the CPU.")
    if sum(x.nbytes for x in monitor.scorer.state_dict().values()) > _MOST_BYTES:
        raise ExportError("This monitor cannot be exported: one ONNX file holds at most 2 GiB.")
    refuse_what_has_no_graph(monitor, monitor.scorer.extractor)
    try:
        inputs, expected = _as_file_inputs(monitor, _made_up(monitor.kind) if example is None else example)
    except DataError as error:
        if example is not None:
            raise
        raise ExportError(f"Give one batch of real inputs, as export(path, example=batch). {error}") from error
    graph = Graph(monitor, inputs).eval()
    try:
        model = _traced(graph, inputs).model_proto
        for node in model.graph.node:
            del node.metadata_props[:]  # stack traces, with the paths of this machine
        for value in (*model.graph.input, *model.graph.output):
            value.type.tensor_type.shape.dim[0].dim_param = "batch"
        onnx.helper.set_model_props(model, _metadata(monitor))
        _check(content := model.SerializeToString(), graph, inputs, expected)
    except ExportError:
        raise
    except Exception as error:  # the exporter and the runtime raise many kinds
        raise ExportError(f"This monitor cannot be exported to ONNX. {_root_cause(error)}") from error
    with atomic(path) as file:
        file.write_bytes(content)
