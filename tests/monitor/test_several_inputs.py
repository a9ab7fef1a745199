"""Models with several inputs or unusual outputs, where a wrong reading would still run."""

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
import transformers
from support import assert_same
from torch import nn
from toys import Toy, fitted, loader, points

import misgiving
from misgiving import Monitor
from misgiving.errors import DataError

SMALL = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}


def toy_with(forward):
    return type("Net", (Toy,), {"forward": forward})()


def accuracy_of(monitor, batch, labels):
    return float((monitor.assess(batch).prediction == labels.numpy()).mean())


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1)])
@pytest.mark.parametrize("seed", range(4))
def test_an_input_of_small_numbers_is_not_taken_for_the_labels(order, seed):
    torch.manual_seed(seed)
    model = toy_with(lambda net, x, site: net.head(net.body(x)) + 0.3 * torch.eye(3)[site])

    def data():
        x, y = points(600, distance=1.3)
        return loader(*((x, torch.randint(3, y.shape), y)[place] for place in order))

    assert Monitor.fit(model, data(), data()).kind.format.labels_at == order.index(2)


def test_labels_that_cannot_be_told_from_an_input_are_refused_with_a_remedy():
    model, (x, _) = toy_with(lambda net, x, site: net.head(net.body(x))), points(400, distance=0)
    site, y = torch.arange(400) % 3, torch.arange(400) // 3 % 3
    with pytest.raises(DataError, match="could be the labels"):
        Monitor.fit(model, loader(x[:200], y[:200], y[:200]), loader(x[200:], site[200:], y[200:]))
    train, val = ([((x[rows], site[rows]), y[rows])] for rows in (slice(200), slice(200, None)))
    assert Monitor.fit(model, train, val).kind.format.count == 2


def sentence_pairs(model, count=120):
    lengths, places = torch.randint(6, 13, (count, 1)), torch.arange(12)
    mask = (places < lengths).long()
    ids, types = torch.randint(1, 50, (count, 12)) * mask, (places >= lengths // 2) * mask
    with torch.no_grad():
        return ids, mask, types, model(ids, attention_mask=mask, token_type_ids=types).logits


@pytest.fixture
def bert():
    return transformers.BertForSequenceClassification(transformers.BertConfig(**SMALL, initializer_range=0.5)).eval()


@pytest.mark.parametrize(
    "pack",
    [
        lambda ids, mask, types, y: (ids, types, mask, y),
        lambda ids, mask, types, y: (ids, mask, types, y),
        lambda ids, mask, types, y: (ids, y, mask, types),
        lambda ids, mask, types, y: {"ids": ids, "mask": mask, "token_type_ids": types, "targets": y},
    ],
)
def test_masks_and_token_types_reach_their_arguments(bert, pack):
    train, val, new = (sentence_pairs(bert) for _ in range(3))
    monitor = Monitor.fit(bert, *([pack(*part[:3], part[3].argmax(1))] for part in (train, val)))
    monitor.save("bundle")
    inputs = monitor.kind.admit(batch := pack(*new[:3], new[3].argmax(1)))[0]
    torch.testing.assert_close(monitor.scorer.extractor(inputs).logits, new[3])
    assert not monitor.summary.notes
    assert_same(misgiving.load("bundle", model=bert).assess(batch), monitor.assess(batch))


def test_a_mask_is_never_dropped_as_labels_and_unpadded_inputs_need_none(bert):
    train, val = ((ids, logits.argmax(1)) for ids, _, _, logits in (sentence_pairs(bert) for _ in range(2)))
    monitor, (ids, mask, _, _) = Monitor.fit(bert, [train], [val]), sentence_pairs(bert)
    with pytest.raises(DataError, match="a mask in place of its labels"):
        monitor.assess((ids, mask))
    ragged = [row[row > 0] for row in ids]
    alone = [monitor.assess(row).novelty[0] for row in ragged[:10]]
    np.testing.assert_allclose(monitor.assess(ragged).novelty[:10], alone, atol=1e-3)
    monitor.calibrate(ragged)
    assert (monitor.assess(ragged).verdict == "reject").sum() <= 1


def test_ids_are_no_mask():
    model = toy_with(lambda net, x, mask=None: net.head(net.body(x if mask is None else x * (1 - mask[:, None]))))
    monitor = Monitor.fit(model, *([(*points(), torch.arange(200))] for _ in range(2)))
    assert accuracy_of(monitor, *points()) > 0.99


@pytest.mark.parametrize(
    ("forward", "key"),
    [
        (lambda net, x, ids=None: net.head(net.body(x if ids is None else x + ids)), "ids"),
        (lambda net, x, y: net.head(net.body(x + y)), "y"),
    ],
)
def test_a_key_that_forward_names_is_an_input(forward, key):
    def batch():
        x, y = points()
        return {"x": torch.randn_like(x), key: x, "target": y}

    new = batch()
    assert accuracy_of(Monitor.fit(toy_with(forward), [batch()], [batch()]), new, new["target"]) > 0.95


def test_data_frames_are_their_rows():
    def frame(x, y):
        return pd.DataFrame(x.numpy(), columns=list("abcdefgh")), pd.Series(y.numpy())

    train, val, new = points(), points(), points()
    monitor, expected = Monitor.fit(Toy(), frame(*train), frame(*val)), Monitor.fit(Toy(), train, val)
    monitor.calibrate(frame(*new)[0])
    expected.calibrate(new[0])
    assert_same(monitor.assess(frame(*val)[0]), expected.assess(val[0]))
    assert_same(monitor.assess(frame(*val)[0].iloc[:, ::-1].assign(note=1)), expected.assess(val[0]))
    with pytest.raises(DataError, match=r"lacks columns.*: a"):
        monitor.assess(frame(*val)[0].rename(columns={"a": "z"}))
    assert misgiving.inputs.batch_format.as_column(pd.DataFrame({"text": ["a", "b"]})) == ["a", "b"]


@pytest.mark.parametrize(
    "squash", [lambda z: torch.cat([1 - z.sigmoid(), z.sigmoid()], 1), F.logsigmoid, lambda z: z.sigmoid().log()]
)
def test_binary_outputs_give_the_models_log_odds(squash):
    model = Toy(lambda net, x: squash(net.score(x)), score=nn.Linear(8, 1))
    sets = [(x, (model.score(x)[:, 0] > 0).long()) for x in torch.randn(2, 200, 8)]
    logits = Monitor.fit(model, *sets).scorer.extractor(x := torch.randn(9, 8)).logits
    torch.testing.assert_close(logits.diff(), model.score(x).detach(), atol=1e-4, rtol=1e-4)


def test_a_language_model_that_classifies_has_the_features_of_its_last_token():
    llama = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SMALL, initializer_range=0.5)).eval()
    model = Toy(lambda net, ids: net.llama(ids).logits[:, -1, [7, 5, 30]], llama=llama)
    *sets, (ids, _) = ((ids, model(ids).argmax(1)) for ids in torch.randint(3, 50, (3, 120, 9)))
    embedding = Monitor.fit(model, *sets).scorer.extractor(ids).embedding
    torch.testing.assert_close(embedding, llama.model(ids).last_hidden_state[:, -1].detach())


@pytest.mark.parametrize(
    "extra", [lambda: torch.arange(200) % 8 + 1, lambda: torch.zeros(200, 0), lambda: torch.zeros(200, 0).long()]
)
def test_a_month_is_no_length_and_an_empty_column_does_no_harm(extra):
    model = toy_with(lambda net, x, other: net.head(net.body(x)))
    monitor = Monitor.fit(model, *([(x, extra(), y)] for x, y in (points(), points())))
    x, y = points()
    assert monitor.scorer.extractor.map.padding is None and accuracy_of(monitor, (x, extra()), y) > 0.99


def test_a_head_that_is_no_module_can_be_exported():
    monitor = fitted(Toy(lambda net, x: F.linear(net.body(x), net.head.weight)))
    exported = torch.export.export(monitor.scorer, (points(5)[0],)).module()
    x = points(5, distance=2)[0]
    np.testing.assert_allclose(exported(x)["novelty"], monitor.assess(x).novelty, rtol=1e-4)


def test_the_scorer_takes_a_lone_tensor_after_fitting_on_dicts():
    monitor, x = Monitor.fit(Toy(), *([{"x": x, "label": y}] for x, y in (points(), points()))), points(5)[0]
    np.testing.assert_allclose(monitor.scorer(x)["novelty"], monitor.assess(x).novelty)
