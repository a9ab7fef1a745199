import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from backbones import save_bert, save_timm
from support import failure, run_cli
from tokenizers import Tokenizer
from torch import nn

import misgiving
from misgiving.decisions.thresholds import Rates
from misgiving.errors import ExportError
from misgiving.features.extractor import Extractor
from misgiving.features.finding_logits import Example, find_logits
from misgiving.features.inspection import inspect_model
from misgiving.inputs import EEG, Audio, Text
from misgiving.monitor.fitting import Findings, gather_reference
from misgiving.monitor.sampling import LabelledBatch
from misgiving.networks import Blueprint
from misgiving.networks.head import on_backbone
from misgiving.networks.pretrained import load_backbone
from misgiving.serving.decompositions import table

TEXTS = [f"{'refund' if n % 2 else 'password'} {n * 7919 % 1000} {'very ' * (n % 5)}soon" for n in range(240)]


def run_file(path, *inputs):
    session = onnxruntime.InferenceSession(str(path))
    feed = {entry.name: np.asarray(x) for entry, x in zip(session.get_inputs(), inputs, strict=True)}
    outputs = dict(zip((entry.name for entry in session.get_outputs()), session.run(None, feed), strict=True))
    return outputs, session.get_modelmeta().custom_metadata_map


def assert_same_answers(outputs, metadata, expected):
    assert np.array(json.loads(metadata["verdicts"]))[outputs["verdict"]].tolist() == expected.verdict.tolist()
    usable = expected.cause != "unusable"
    assert outputs["prediction"].tolist() == np.where(usable, expected.predicted, -1).tolist()
    for name in ("risk", "novelty", "probabilities"):
        np.testing.assert_allclose(outputs[name], getattr(expected, name), rtol=1e-2, atol=1e-6)


def monitor_of(model, kind, x):
    """As a run would fit it, but on an untrained network."""
    examples, y = [Example(x[:8], None)], torch.arange(len(x)) % 2
    model_map, _ = inspect_model(model.eval(), find_logits(model, examples, False), examples, may_be_padded=False)
    halves = ([LabelledBatch(x[rows], y[rows], [""] * len(y[rows]))] for rows in (slice(100), slice(100, 200)))
    reference, seen = gather_reference(Extractor(model, model_map), kind, *halves)
    return misgiving.Monitor.from_findings(Findings(reference, seen, ["a", "b"], []), Rates(), "all", ())


def test_a_vdp_bundle_is_one_file_for_uint8_batches_of_any_size(trained_run, digits, capsys):
    run_cli("export", trained_run, "-o", "monitor.onnx")
    images = np.concatenate([digits[0][:600], 255 - digits[0][:50], digits[0][:50].transpose(0, 2, 1)])[:, None]
    outputs, metadata = run_file("monitor.onnx", images)
    assert list(outputs) == ["prediction", "probabilities", "risk", "novelty", "verdict"]
    assert_same_answers(outputs, metadata, misgiving.load(trained_run).assess(images))
    assert set(outputs["verdict"]) == {0, 1, 2} and "uint8" in metadata["preprocessing"]
    assert json.loads(metadata["classes"]) == list("01234567")
    assert str(Path(misgiving.__file__).parent).encode() not in Path("monitor.onnx").read_bytes()
    assert "--overwrite" in failure(capsys, "export", trained_run, "-o", "monitor.onnx")


@pytest.mark.parametrize(
    ("method", "net", "kind"),
    [
        ("mcdropout", "audio", Audio((1, 1000), 4000.0)),
        ("bbb", "eeg", EEG((2, 300), 100.0)),
        ("ensemble", "ngrams", Text(())),
    ],
)
def test_sampled_models_of_signals_and_text_keep_their_guard(method, net, kind):
    options = {"members" if method == "ensemble" else "samples": 2}
    blueprint = Blueprint(method, net, kind.shape, 2, dropout=0.1, width=0.1, options=options, **kind.network_options())
    x = kind.admit(TEXTS)[0] if net == "ngrams" else torch.randn(240, *kind.shape) * torch.rand(240, 1, 1)
    (monitor := monitor_of(blueprint.build(), kind, x)).export("monitor.onnx")
    x[200] = 0
    assert_same_answers(*run_file("monitor.onnx", x[200:]), expected := monitor.assess(x[200:]))
    assert expected.cause[0] == "unusable"


def test_a_pretrained_text_model_takes_the_tokens_of_the_tokenizer_in_its_metadata(tmp_path):
    model = on_backbone(load_backbone(str(save_bert(tmp_path / "bert")), "text"), nn.Linear(16, 2))
    (monitor := monitor_of(model, Text(()), Text(()).admit(TEXTS)[0])).export("monitor.onnx")
    tokenizer = Tokenizer.from_str(
        onnxruntime.InferenceSession("monitor.onnx").get_modelmeta().custom_metadata_map["tokenizer"]
    )
    tokenizer.enable_padding()
    encodings = tokenizer.encode_batch(texts := ["", *TEXTS[200:]])
    outputs = run_file("monitor.onnx", [one.ids for one in encodings], [one.attention_mask for one in encodings])
    assert_same_answers(*outputs, monitor.assess(texts))


def test_a_users_own_network_with_its_witness_and_its_guard(tmp_path):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(144, 2))
    x, witness = torch.rand(240, 3, 8, 8), save_timm(tmp_path / "witness")
    y = model(x).argmax(1)
    (monitor := misgiving.Monitor.fit(model, (x[:100], y[:100]), (x[100:200], y[100:200]), witness=witness)).export(
        "own.onnx"
    )
    x[200], x[201, 0, 0, 0] = 255 * x[200], torch.nan
    assert_same_answers(*run_file("own.onnx", x[200:]), monitor.assess(x[200:]))


def test_what_has_no_graph_is_refused_by_name():
    class Branching(nn.Linear):
        def forward(self, x):
            return super().forward(x if x.sum() > -1e9 else -x)

    x, y = torch.randn(200, 4), torch.arange(200) % 2
    with pytest.raises(ExportError, match=r"cannot be exported to ONNX.*data-dependent"):
        misgiving.Monitor.fit(Branching(4, 2), (x[:100], y[:100]), x[100:]).export("no.onnx")
    outputs = misgiving.Outputs.of(x, x[:, :2])
    with pytest.raises(ExportError, match="embeddings"):
        misgiving.Monitor.from_outputs(outputs[:100], y[:100], outputs[100:]).export("no.onnx")
    assert not Path("no.onnx").exists()


def test_the_rewritten_operations_agree_with_torchs():
    x = torch.cat([torch.linspace(-40, 40, 801), torch.tensor([-300.0, 300.0])]).double()
    for operation, rewritten in table().items():
        arguments = (x, x.flip(0) / 2) if "logaddexp" in str(operation) else (x,)
        torch.testing.assert_close(rewritten(*arguments), operation(*arguments), rtol=1e-5, atol=1e-7)
