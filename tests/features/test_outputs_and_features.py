"""Finding out what a model returns, and where its features are."""

import threading
from collections import namedtuple
from functools import partial

import numpy as np
import pytest
import pytorch_lightning as pl
import timm
import torch
import torch.nn.functional as F
import transformers as hf
from architectures import ARCHITECTURES, own_logits, tokens, with_more_padding
from sklearn.linear_model import LogisticRegression
from support import assert_same
from torch import nn
from toys import Toy, fitted, layers, loader, points

import misgiving
from misgiving import Monitor, Outputs
from misgiving.errors import ConfigError, DataError, ModelError
from misgiving.nn import Ensemble

Pair = namedtuple("Pair", "hidden scores")


class Cosine(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(layers()[1].weight.detach())

    def forward(self, x):
        return 10 * F.linear(F.normalize(x), F.normalize(self.weight))


def by_hook():
    """Its forward pass reads what a closure has put on it."""
    net = Toy(lambda net, x: (net.body(x), net.head(net.kept))[1])
    net.body.register_forward_hook(lambda module, args, output: setattr(net, "kept", output))
    return net


def by_closure():
    net = Toy()
    net.run = lambda _, x: net.head(F.dropout(net.body(x), training=net.training))
    return net


class WithExtraState(Toy):
    def get_extra_state(self):
        return {"version": 1}


def conv_head():
    conv = nn.Conv2d(8, 3, 1, bias=False)
    conv.weight.data = layers()[1].weight.data[..., None, None]
    return Toy(lambda net, x: net.conv(net.body(x)[..., None, None]), conv=conv)


def exported():
    return torch.export.export(Toy(), (points(4)[0],), dynamic_shapes=({0: torch.export.Dim("n")},))


def compiled_in_place():
    (net := Toy()).compile(backend="eager")
    return net


MODELS = {
    "features first": lambda: Toy(lambda net, x: (z := net.body(x), net.head(z))),
    "features last": lambda: Toy(lambda net, x: [net.head(z := net.body(x)), z]),
    "named tuple": lambda: Toy(lambda net, x: Pair(z := net.body(x), net.head(z))),
    "dict with a confidence": lambda: Toy(
        lambda net, x: {"sure": (s := net.head(net.body(x))).amax(1), "out": s, "class": s.argmax(1), "p": s.softmax(1)}
    ),
    "an untrained second head": lambda: Toy(
        lambda net, x: (net.aux(x * 0), net.head(net.body(x))), aux=nn.Linear(8, 3)
    ),
    "a decoder after the head": lambda: Toy(
        lambda net, x: (net.back(s := net.head(net.body(x))), s), back=nn.Linear(3, 8)
    ),
    "a linear layer that runs last": lambda: Toy(lambda net, x: (net.head(net.body(x)), net.head(x))[0]),
    "convolutional head": conv_head,
    "cosine head": lambda: Toy(lambda net, x: net.cosine(net.body(x)), cosine=Cosine()),
    "functional head": lambda: Toy(lambda net, x: net.body(x) @ net.head.weight.T),
    "prototypes": lambda: Toy(lambda net, x: -(net.body(x)[:, None] - 6 * net.head.weight).square().sum(2)),
    "keyword": lambda: Toy(lambda net, x: net.head(input=net.body(x))),
    "leading axis": lambda: Toy(lambda net, x: net.head(net.body(x)[None])[0]),
    "two views": lambda: Toy(lambda net, x: net.head(net.body(torch.cat([x, x]))).view(2, -1, 3).mean(0)),
    "interleaved views": lambda: Toy(
        lambda net, x: net.head(net.body(x.repeat_interleave(2, 0))).view(-1, 2, 3).mean(1)
    ),
    "accumulated": lambda: Toy(lambda net, x: x.new_zeros(len(x), 3).add_(net.head(net.body(x)))),
    "squeeze before a softmax": lambda: Toy(lambda net, x: net.head(net.body(x)).squeeze().softmax(1)),
    "percentages": lambda: Toy(lambda net, x: 100 * net.head(net.body(x)).softmax(1)),
    "a masked class": lambda: Toy(lambda net, x: F.pad(net.head(net.body(x)), (0, 1), value=-torch.inf)),
    "changes its input": lambda: Toy(lambda net, x: net.head(net.body(x.mul_(2)) / 2)),
    "holds a lock": lambda: Toy(lock=threading.Lock()),
    "hook": by_hook,
    "closure": by_closure,
    "extra state": WithExtraState,
    "double": lambda: Toy().double(),
    "compiled": lambda: torch.compile(Toy(), backend="eager"),
    "compiled in place": compiled_in_place,
    # Users of an earlier torch have these two, which torch 2.16 has made private.
    "scripted": lambda: torch.jit._script.script(nn.Sequential(*layers())),
    "traced": lambda: torch.jit._trace.trace(nn.Sequential(*layers()), points(2)[0]),
    "exported": exported,
    "exported module": lambda: exported().module(),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_logits_and_the_heads_input_are_found(name):
    model, (x, y) = MODELS[name](), points(60)
    monitor, before = fitted(model), x.clone()
    result = monitor.assess(x)
    assert result.prediction.tolist() == y.tolist() and result.risk.mean() < 0.05
    torch.testing.assert_close(monitor.scorer.extractor(x).embedding, before.flip(1))
    assert_same(monitor.assess(x[5:6]), result, [5])
    monitor.save("bundle")
    assert_same(misgiving.load("bundle", model).assess(x), result)


@pytest.mark.parametrize("make", [partial(torch.ao.quantization.quantize_dynamic, Toy()), Toy().bfloat16, Toy().half])
def test_quantised_and_low_precision_models(make):
    monitor, (x, y) = fitted(make()), points(30)
    assert monitor.assess(x).prediction.tolist() == y.tolist() and monitor.scorer.widths == {"penultimate": 8}
    assert_same(monitor.assess(x[5:6]), monitor.assess(x), [5])


class WithoutForward(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = Toy()


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (LogisticRegression(), "from_outputs"),
        (WithoutForward(), r"no forward method.*\.network"),
        (Toy(lambda net, x: net.head(F.dropout(net.body(x)))), "same inputs again"),
        (Toy(lambda net, x: net.head(net.body(x - x.mean(0)))), "others in its batch"),
        (Toy(lambda net, x: net.head(net.body(x)).softmax(0)), "others in its batch"),
        (Toy(lambda net, x: net.head(net.body(x)).argmax(1)), "floats of shape inputs × classes"),
        (Toy(lambda net, x: net.head(net.body(x))[:, None].expand(-1, 5, -1)), r"\[2, 5, 3\]"),
        (Toy(lambda net, x: net.head(x[:, :5])), "The model fails on inputs of shape"),
    ],
)
def test_what_cannot_be_monitored_is_refused_with_the_cause(model, cause):
    with pytest.raises(misgiving.MisgivingError, match=cause):
        fitted(model)


def test_two_heads_that_fit_equally_well_must_be_told_apart():
    model = Toy(lambda net, x: (net.head(net.body(x)), net.other(net.body(x))), other=layers()[1])
    model.other.weight.data[0, 0] = 1.0
    train, val = (loader(*points(distance=1.5)) for _ in range(2))
    with pytest.raises(ModelError, match="output='0'"):
        Monitor.fit(model, train, val)
    assert "returned as '1'" in str(Monitor.fit(model, train, val, output=1))
    with pytest.raises(ConfigError, match="none of the model's class scores"):
        Monitor.fit(model, train, val, output="logits")


def test_one_sigmoid_a_class_gives_the_risk_of_its_logits():
    x, train, val = points(50)[0], loader(), points()[0]
    plain, squashed = (
        Monitor.fit(Toy(lambda net, x, end=end: end(net.head(net.body(x)) - 3)), train, val).assess(x)
        for end in (torch.clone, torch.sigmoid)
    )
    np.testing.assert_allclose(squashed.risk, plain.risk, rtol=1e-2)
    assert squashed.risk.mean() < 0.02


def test_logits_that_sum_to_one_stay_logits():
    model = Toy(lambda net, x: net.head(net.body(x.softmax(1))))
    model.head.weight.data[:, :5] = 1 / 3
    assert (model(points()[0]).sum(1) - 1).abs().max() < 1e-5
    assert fitted(model).scorer.extractor.map.scores.meaning == "logits"


def from_outputs(scores, classes=3):
    torch.manual_seed(1)
    (x, y), (val, val_y) = points(600, 3), points(600, 3)
    return Monitor.from_outputs(Outputs.of(x, scores(x)), y % classes, Outputs.of(val, scores(val)), val_y % classes)


def test_one_column_of_probabilities_from_elsewhere():
    def logit(x):
        return 2 * x[:, 1] - 3

    x, y = points(300, 3)
    expected = from_outputs(logit, 2).assess(Outputs.of(x, logit(x)))
    found = from_outputs(lambda x: logit(x).sigmoid(), 2).assess(Outputs.of(x, logit(x).sigmoid()))
    assert (found.prediction == y.numpy() % 2).mean() > 0.9
    np.testing.assert_allclose(found.risk, expected.risk, atol=0.05)


def test_every_batch_from_elsewhere_is_read_as_at_fit():
    def rounded(x):
        return x[:, :3].softmax(1).round(decimals=2)

    x, monitor = points(40, 3)[0], from_outputs(rounded)
    monitor.save("bundle")
    whole, scores = monitor.assess(Outputs.of(x, rounded(x))), rounded(x)
    scores[0], scores[1] = torch.nan, x[1, :3] - 9
    result = misgiving.load("bundle").assess(Outputs.of(x, scores))
    assert result.verdict[:2].tolist() == ["reject"] * 2
    np.testing.assert_allclose(result.risk[2:], whole.risk[2:], rtol=1e-4)
    monitor, chance = from_outputs(lambda x: x[:, :3]), torch.tensor([[0.7, 0.2, 0.1], [5.0, -2.0, 0.0]])
    assert_same(monitor.assess(Outputs.of(x[:1], chance[:1])), monitor.assess(Outputs.of(x[:2], chance)), [0])


def monitor_of(name, layers):
    architecture = ARCHITECTURES[name]
    model = architecture.build()
    train, val = ([(x, own_logits(model, x).argmax(1))] for x in map(architecture.inputs, (60, 100)))
    return model, Monitor.fit(model, train, val, layers=layers), architecture.inputs(4)


def masked_mean(values, x):
    return (values * x["attention_mask"][..., None]).sum(1) / x["attention_mask"].sum(1, keepdim=True)


@pytest.mark.parametrize(
    ("name", "layer", "pool"),
    [
        ("timm vit", "blocks.0", lambda values, x: values.mean(1)),
        ("timm vit", "blocks.1:cls", lambda values, x: values[:, 0]),
        ("timm vit", "patch_embed", lambda values, x: values.mean(1)),
        ("timm swin", "layers.1", lambda values, x: values.mean((1, 2))),
        ("timm swin", "layers.0.blocks.0.attn", lambda values, x: values.view(4, -1, 8).mean(1)),
        ("timm convnext", "stages.0", lambda values, x: values.mean((2, 3))),  # 8 channels of 8 × 8
        ("timm convnext", "stages.0.blocks.0.norm", lambda values, x: values.mean((2, 3))),
        ("timm resnet", "layer2", lambda values, x: values.mean((2, 3))),
        ("time-first gru", "gru", lambda values, x: values[0].mean(0)),
        ("hf bert", "bert.encoder.layer.1", masked_mean),
        ("hf bert", "bert", lambda values, x: masked_mean(values.last_hidden_state, x)),
        ("torch transformer", "encoder", masked_mean),
    ],
)
def test_a_named_layer_keeps_its_channels(name, layer, pool):
    (model, monitor, x), seen = monitor_of(name, [layer]), []
    with model.get_submodule(layer.removesuffix(":cls")).register_forward_hook(lambda *call: seen.append(call[2])):
        own_logits(model, x)
    torch.testing.assert_close(monitor.scorer.extractor(x).embedding, pool(seen[0], x), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "layer", "width"),
    [
        ("hf wav2vec2", "wav2vec2.encoder", 16),
        ("packed lstm", "lstm", 24),
        ("packed lstm", "embedding", 8),
        ("torch transformer", "encoder.layers.0", 16),
    ],
)
def test_a_named_layer_leaves_padding_out(name, layer, width):
    _, monitor, x = monitor_of(name, [layer])
    assert monitor.scorer.widths == {layer: width}
    assert_same(monitor.assess(with_more_padding(x)), monitor.assess(x))


def test_padding_is_recognised_without_a_mask():
    def run(net, x):
        return net.head(net.embedding(x).where(x[..., None] > 0, 0).sum(1))

    model, x = Toy(run, embedding=nn.Embedding(50, 8)), tokens(300)["input_ids"]
    monitor = Monitor.fit(model, loader(x[:150], model(x[:150]).argmax(1)), x[150:], layers=["embedding"])
    assert_same(monitor.assess(F.pad(x[:5], (0, 4))), monitor.assess(x[:5]))


def test_a_model_that_reads_its_padding_is_not_monitored_in_silence(capsys):
    model = Toy(lambda net, x: net.head(net.embedding(x).mean(1)), embedding=nn.Embedding(50, 8, padding_idx=0))
    x = tokens(300)["input_ids"]
    monitor = Monitor.fit(model, loader(x[:150], model(x[:150]).argmax(1)), x[150:])
    assert "changes with the amount of padding" in capsys.readouterr().err and "of padding" in str(monitor)
    assert monitor.assess(x).prediction.tolist() == model(x).argmax(1).tolist()


def test_an_ensembles_convolutions_are_spread_over_its_depth():
    def member():
        return nn.Sequential(*(nn.Conv2d(2, 2, 3, padding=1) for _ in range(3)), nn.Flatten(), nn.Linear(32, 2))

    model, x = Ensemble(member() for _ in range(3)), torch.randn(200, 2, 4, 4)
    monitor = Monitor.fit(model, loader(x[:100], model(x[:100]).logits.argmax(1)), x[100:])
    assert [name[-1] for name in monitor.scorer.extractor.map.convolutions] == ["0", "1", "2"]
    assert monitor.scorer.widths == {"penultimate": 3 * 32}


def test_a_distilled_transformer_has_both_heads_inputs():
    model = timm.create_model("deit_tiny_distilled_patch16_224", num_classes=3, img_size=32, embed_dim=12, depth=1)
    x = torch.randn(200, 3, 32, 32)
    monitor = Monitor.fit(model, loader(x[:100], model.eval()(x[:100]).argmax(1)), x[100:])
    assert "24 from the input of head, head_dist" in str(monitor)


def test_a_model_without_a_head_and_a_pipeline_get_remedies():
    config = hf.BertConfig(vocab_size=50, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, num_labels=3)
    batch = [tokens(120) | {"labels": torch.arange(120) % 3}]
    with pytest.raises(ModelError, match="classification head"):
        Monitor.fit(hf.BertForTokenClassification(config), batch, batch)
    with pytest.raises(ModelError, match="classification head"):
        Monitor.fit(hf.BertModel(config), batch, batch)
    with pytest.raises(DataError, match="needs a classification head"):
        fitted(Toy(lambda net, x: net.wide(x), wide=nn.Linear(8, 100)))
    with pytest.raises(ModelError, match=r"attribute \.model"):
        fitted(namedtuple("Pipeline", "model")(Toy()))
    with pytest.raises(DataError, match="needs attention_mask"):
        monitor_of("hf bert", None)[1].assess({"input_ids": batch[0]["input_ids"]})
