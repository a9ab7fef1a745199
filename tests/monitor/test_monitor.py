import copy
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support import assert_same
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import misgiving
from misgiving import Monitor, Outputs
from misgiving.errors import BundleError, ConfigError, DataError
from misgiving.monitor import bundle
from misgiving.monitor.fitting import gather_reference
from misgiving.monitor.sampling import LabelledBatch


def clean(count):
    labels = torch.arange(count) % 3
    return torch.eye(3, 16)[labels] * 0.6 + 0.2 + 0.12 * torch.randn(count, 16), labels


def novel(count):
    return torch.rand(count, 16).round()


def loader(count, **options):
    return DataLoader(TensorDataset(*clean(count)), 64, **options)


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Linear(16, 32), nn.BatchNorm1d(32), nn.ReLU(inplace=True), nn.Dropout(0.1), nn.Linear(32, 3)
    )
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for x, y in loader(3000):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(x), y).backward()
        optimiser.step()
    return network


@pytest.fixture
def monitor(model):
    return Monitor.fit(model, loader(900, shuffle=True), loader(2000), classes=["ant", "bee", "cat"])


def test_verdicts_and_reasons(monitor):
    x, y = clean(4000)
    result, strange = monitor.assess(x), monitor.assess(novel(200))
    assert (result.prediction == np.array(monitor.classes)[y]).mean() > 0.98
    assert (result.verdict == "flag").mean() == pytest.approx(0.05, abs=0.015)
    assert (result.verdict == "reject").mean() == pytest.approx(0.01, abs=0.008)
    assert (strange.verdict == "reject").mean() > 0.85
    assert set(result.reason[result.verdict == "accept"]) == {""}
    assert set(result.cause[result.verdict == "flag"]) == {"likely_error"}
    rejected = pd.DataFrame(strange.columns()).query("verdict == 'reject'")
    assert set(rejected["cause"]) <= {"new_content", "changed_appearance"}
    assert rejected["reason"].str.fullmatch(r"[A-Z][^_]+\.").all()
    # Although the loader shuffled, ids are places in the data set, where the class is the place modulo 3.
    assert rejected["nearest_1_class"].tolist() == [monitor.classes[int(place) % 3] for place in rejected["nearest_1"]]


def test_the_model_comes_back_as_it_came(model):
    model = copy.deepcopy(model)
    model[3].eval()
    before = copy.deepcopy(model.state_dict())
    Monitor.fit(model, loader(300), loader(300)).assess(clean(5)[0])
    torch.testing.assert_close(model.state_dict(), before)
    assert [layer.training for layer in model] == [True, True, True, False, True]
    assert not any(layer._forward_hooks or layer._forward_pre_hooks for layer in model)


def test_named_layers(model):
    monitor = Monitor.fit(model, loader(300), loader(300), layers=["0", "penultimate"])
    assert monitor.scorer.widths == {"0": 32, "penultimate": 32}
    assert (monitor.assess(novel(100)).verdict == "reject").mean() > 0.9
    with pytest.raises(ConfigError, match="no layer 'fc'"):
        Monitor.fit(model, loader(300), loader(300), layers=["fc"])


def test_a_model_that_ends_in_a_softmax_gives_the_same_answers(model):
    train, val, x = loader(300), loader(300), clean(50)[0]
    raw, ended = (Monitor.fit(m, train, val).assess(x) for m in (model, nn.Sequential(model, nn.Softmax(1))))
    assert (raw.prediction == ended.prediction).all()
    np.testing.assert_allclose(raw.novelty, ended.novelty, rtol=1e-4)
    np.testing.assert_allclose(raw.risk, ended.risk, atol=0.02)  # probabilities have no energy


def test_a_converted_model_adds_its_variance(model):
    result = Monitor.fit(misgiving.convert(model), loader(300), loader(300)).assess(clean(5)[0])
    assert (result.variance > 0).all()


def test_embeddings_from_elsewhere_give_the_same_answers(model):
    model = copy.deepcopy(model).eval()
    train, val, x = clean(300), clean(300), clean(40)[0]

    @torch.no_grad()
    def outputs(x):
        return Outputs.of(model[:-1](x).numpy(), model(x).numpy())

    Monitor.from_outputs(outputs(train[0]), train[1].numpy(), outputs(val[0]), val[1].tolist()).save("bundle")
    assert_same(misgiving.load("bundle").assess(outputs(x)), Monitor.fit(model, [train], [val]).assess(x))
    with pytest.raises(DataError, match="fitted on features"):
        misgiving.load("bundle").assess(Outputs.of(np.zeros((1, 5)), np.zeros((1, 3))))


def test_the_reference_is_balanced_and_ignores_batching():
    labels = (torch.rand(3000) < 0.1).long()
    outputs = Outputs.of(torch.randn(3000, 4), torch.randn(3000, 2))
    ids, samples = [str(row) for row in range(3000)], []
    for size in (7, 3000):
        train = [
            LabelledBatch(outputs[i : i + size], labels[i : i + size], ids[i : i + size]) for i in range(0, 3000, size)
        ]
        samples.append(gather_reference(None, None, train, [LabelledBatch(outputs, None, ids)], 200, 0.01)[0])
    assert samples[0].ids == samples[1].ids
    assert samples[0].labels.bincount().tolist() == [100, 100]
    assert samples[0].labels[samples[0].coreset].bincount().tolist() == [15, 15]


def test_unusable_inputs_get_their_own_rows(monitor):
    x = clean(5)[0]
    expected = monitor.assess(x)
    x[1, 0], x[3], x[4] = torch.nan, x[3] * 255, x[4] / 255
    result = monitor.assess(x.numpy().astype(float))
    assert result.verdict[[1, 3, 4]].tolist() == ["reject"] * 3 and result.prediction[1] == ""
    assert "NaN" in result.reason[1] and "wrong scale" in result.reason[3] and "wrong scale" in result.reason[4]
    np.testing.assert_allclose(result.novelty[[0, 2]], expected.novelty[[0, 2]], rtol=1e-4)
    assert monitor.assess(x[1:2]).verdict.tolist() == ["reject"] and len(monitor.assess(x[:0])) == 0
    with pytest.raises(DataError, match="batches of shape"):
        monitor.assess(x[:, None])


def test_calibrating_on_a_site(monitor):
    def site(count):
        return clean(count)[0] + 0.17 * torch.randn(count, 16)

    assert (monitor.assess(site(1000)).verdict == "reject").mean() > 0.15
    monitor.calibrate(DataLoader(site(2000), 100), reject_rate=0.02)
    assert (monitor.assess(site(4000)).verdict == "reject").mean() == pytest.approx(0.02, abs=0.012)
    thresholds = monitor.thresholds
    with pytest.raises(DataError, match="needs at least 49"):
        monitor.calibrate(site(20))
    assert monitor.thresholds == thresholds


def test_a_stream_alarms_and_resumes(monitor, model):
    x = torch.cat([clean(60)[0], novel(40), clean(120)[0]])
    whole = monitor.stream().update(x)
    assert not whole.drift[:60].any() and whole.drift[70:100].all() and not whole.drift[200:].any()
    assert "accept" not in whole.verdict[whole.drift] and "drift" in whole.cause[100:]
    first = monitor.stream()
    drift = [first.update(row[None]).drift for row in x[:97]]
    first.save("state.json")
    monitor.save("bundle")
    drift.append(misgiving.load("bundle", model).stream("state.json").update(x[97:]).drift)
    np.testing.assert_array_equal(np.concatenate(drift), whole.drift)
    monitor.calibrate(loader(200))
    with pytest.raises(BundleError, match="another monitor"):
        monitor.stream("state.json")


def test_a_bundle_needs_the_very_same_model(monitor, model):
    monitor.save("bundle")
    x, other = clean(20)[0], copy.deepcopy(model)
    assert_same(misgiving.load("bundle", model=other).assess(x), monitor.assess(x))
    other[0].bias.data[0] += 1e-3
    with pytest.raises(BundleError, match="fingerprint"):
        misgiving.load("bundle", model=other)
    with pytest.raises(BundleError, match="--model"):
        misgiving.load("bundle")


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("bundle.json", lambda content: content[:200], "truncated"),
        ("bundle.json", lambda content: content.replace(b'"bee"', b'"wasp"'), "altered"),
        ("bundle.json", lambda content: json.dumps({**json.loads(content), "format": 99}).encode(), "format 99"),
        ("monitor.safetensors", lambda content: content[:-1], "truncated"),
        ("monitor.safetensors", lambda content: content[:-1] + bytes([content[-1] ^ 1]), "altered"),
    ],
)
def test_a_damaged_bundle_is_refused(monitor, model, file, damage, message):
    monitor.save("bundle")
    Path("bundle", file).write_bytes(damage(Path("bundle", file).read_bytes()))
    with pytest.raises(BundleError, match=message):
        misgiving.load("bundle", model)


def test_saving_is_atomic_and_spares_other_files(monitor, model, monkeypatch, tmp_path):
    monitor.save("bundle")
    monitor.save("bundle")
    with pytest.raises(BundleError, match="something other than a bundle"):
        monitor.save(tmp_path)

    def full_disk(tensors, path):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(bundle, "save_tensors", full_disk)
    with pytest.raises(OSError, match="No space"):
        monitor.save("bundle")
    assert [path.name for path in tmp_path.iterdir()] == ["bundle"]
    assert misgiving.load("bundle", model).thresholds == monitor.thresholds


def test_deployment_imports_no_training_framework():
    code = "import sys, misgiving; assert 'torch' not in sys.modules; import misgiving.cli.score; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pytorch_lightning", "hydra", "wandb", "pandas", "scipy"} & set(loaded)
