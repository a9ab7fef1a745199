"""What must hold for every architecture."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from architectures import ARCHITECTURES, own_logits, with_more_padding
from support import assert_same

import misgiving
from misgiving.utils.batches import map_columns, take


def labelled(model, inputs):
    with torch.no_grad():
        labels = own_logits(model, inputs).argmax(1)
    return inputs | {"labels": labels} if isinstance(inputs, dict) else (inputs, labels)


@pytest.fixture(scope="module", params=ARCHITECTURES)
def case(request):
    architecture = ARCHITECTURES[request.param]
    model = architecture.build()
    train, val = ([labelled(model, architecture.inputs(40)) for _ in range(3)] for _ in range(2))
    return architecture, model, misgiving.Monitor.fit(model, train, val), architecture.inputs(8)


def test_the_prediction_is_the_models_own_and_the_features_are_the_heads_input(case):
    architecture, model, monitor, x = case
    seen = []
    with model.get_submodule(architecture.head).register_forward_pre_hook(lambda _, args: seen.append(args[0])):
        logits = own_logits(model, x).detach()
    expected = seen[0].detach()
    if expected.dim() == 3:  # every token is scored, and the last one counts
        expected = expected[torch.arange(8), x["attention_mask"].sum(1) - 1]
    outputs, result = monitor.scorer.extractor(x), monitor.assess(x)
    torch.testing.assert_close(outputs.embedding, expected.mean((2, 3)) if expected.dim() == 4 else expected)
    torch.testing.assert_close(outputs.logits, logits)
    assert result.prediction.tolist() == logits.argmax(1).tolist() == result.probabilities.argmax(1).tolist()
    np.testing.assert_allclose(result.probabilities.sum(1), 1)
    assert monitor.summary.accuracy == 1 and not monitor.summary.notes


def test_neither_batching_nor_padding_changes_an_answer(case):
    architecture, model, monitor, x = case
    whole = monitor.assess(x)
    for rows in ([3], [7, 0, 2]):
        assert_same(monitor.assess(take(x, rows)), whole, rows)
    assert_same(monitor.assess(labelled(model, x)), whole)
    if architecture.padded:
        assert_same(monitor.assess(with_more_padding(x)), whole)


def test_saving_and_loading_changes_nothing(case):
    architecture, _, monitor, x = case
    monitor.save("bundle")
    loaded = misgiving.load("bundle", architecture.build())
    for name, values in monitor.assess(x).columns().items():
        np.testing.assert_array_equal(loaded.assess(x).columns()[name], values)
    assert str(loaded) == str(monitor)


def test_threads_give_the_serial_answers_while_the_model_serves(case):
    _, model, monitor, x = case
    batches, done = [take(x, [row]) for row in range(8)], threading.Event()
    serial, own = [monitor.assess(batch) for batch in batches], own_logits(model, x)

    def serve():
        answers = [own_logits(model, x).detach()]
        while not done.wait(0.001):
            answers.append(own_logits(model, x).detach())
        return answers

    with ThreadPoolExecutor(1) as application, ThreadPoolExecutor(8) as threads:
        served = application.submit(serve)
        try:
            results = list(threads.map(monitor.assess, batches * 4))
        finally:
            done.set()
    for result, expected in zip(results, serial * 4, strict=True):
        assert_same(result, expected)
    assert all(torch.equal(answer, own) for answer in served.result())


@pytest.mark.parametrize("case", ["timm resnet", "hf vit", "hf bert", "hf gpt2", "mlp", "tabular"], indirect=True)
def test_the_scorer_is_exported_with_a_free_batch_size(case):
    _, _, monitor, x = case
    size = torch.export.Dim("batch", max=1024)
    exported = torch.export.export(monitor.scorer, (x,), dynamic_shapes=(map_columns(lambda _: {0: size}, x),))
    fewer = take(x, [1, 5, 6])
    torch.testing.assert_close(exported.module()(fewer), monitor.scorer(fewer), rtol=1e-3, atol=1e-4)
