"""Batches, data sets and labels as users have them, and validation data that is not what it seems."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from architectures import ARCHITECTURES, own_logits, tokens
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import stats
from support import assert_same, run_cli, write_class_folders
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, Subset, TensorDataset, WeightedRandomSampler
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2
from toys import Toy, fitted, loader, points

import misgiving
from misgiving import Monitor, Outputs
from misgiving.decisions.calibration import Calibration, FromLabels
from misgiving.decisions.thresholds import CleanScores, Rates, conformal_threshold
from misgiving.errors import ConfigError, DataError
from misgiving.monitor.data_checks import refuse_misnumbered


class Streamed(IterableDataset):
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return iter(self.items)


@dataclass
class Record:
    features: torch.Tensor
    target: torch.Tensor


def batched(make):
    return lambda x, y: [make(*batch) for batch in loader(x, y)]


FORMS = {
    "data set": TensorDataset,
    "pairs": lambda x, y: list(zip(x.numpy(), y.tolist(), strict=True)),
    "lists of numbers": lambda x, y: list(zip(x.tolist(), y.tolist(), strict=True)),
    "dict samples": lambda x, y: [{"x": a, "label": int(b), "note": None} for a, b in zip(x, y, strict=True)],
    "streamed samples": lambda x, y: Streamed(TensorDataset(x, y)),
    "streamed loader": lambda x, y: DataLoader(Streamed(TensorDataset(x, y)), 30),
    "generator": lambda x, y: (batch for batch in loader(x, y)),
    "two arrays": lambda x, y: (x.numpy().astype(float), y.numpy()),
    "two lists": lambda x, y: (x.tolist(), y.tolist()),
    "a list of tensors": lambda x, y: (list(x), y),
    "unbatched loader": lambda x, y: DataLoader(TensorDataset(x, y), batch_size=None),
    "shuffled": lambda x, y: loader(x, y, shuffle=True, drop_last=True),
    "batch sampler": lambda x, y: DataLoader(TensorDataset(x, y), batch_sampler=[range(100), range(100, 200)]),
    "other keys": batched(lambda x, y: {"weight": torch.ones(len(x)) / 3, "signal": x, "species": y}),
    "dataclass": batched(Record),
    "labels first": batched(lambda x, y: (y, x)),
    "weights after": batched(lambda x, y: (x, y, torch.rand(len(x)), {"site": ["a"] * len(x)})),
    "groups before": batched(lambda x, y: (x, torch.randint(2, y.shape), y)),
    "one-hot": batched(lambda x, y: (x, torch.eye(3)[y])),
    "a column of floats": batched(lambda x, y: (x, y[:, None].float())),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_the_same_data_gives_the_same_monitor(form):
    train, val, x = points(), points(), points(20)[0]
    expected = Monitor.fit(Toy(), [train], [val]).assess(x)
    assert_same(Monitor.fit(Toy(), FORMS[form](*train), FORMS[form](*val)).assess(x), expected)


class Scaled(Toy):
    def forward(self, x, scale, temperature=None):
        return super().forward(x * scale) / (temperature or 1)


class OfPair(Toy):
    def forward(self, pair):
        x, scale = (pair["x"], pair["scale"]) if isinstance(pair, dict) else pair
        return super().forward(x * scale)


@pytest.mark.parametrize(
    ("model", "make", "inputs"),
    [
        (Scaled, lambda x, s, y: (x, s, y), lambda batch: batch[:2]),
        (Scaled, lambda x, s, y: (x, y, s), lambda batch: batch[::2]),
        (Scaled, lambda x, s, y: ((x, s), y), lambda batch: batch[0]),
        (Scaled, lambda x, s, y: ({"scale": s, "x": x}, y), lambda batch: batch[0]),
        (OfPair, lambda x, s, y: ([x, s], y), lambda batch: batch[0]),
        (
            OfPair,
            lambda x, s, y: {"x": x, "scale": s, "y": y},
            lambda batch: {key: batch[key] for key in ("x", "scale")},
        ),
    ],
)
def test_models_of_several_inputs(model, make, inputs):
    def batch(x, y):
        return make(x / (scale := 1 + torch.rand(len(x), 1)), scale, y)

    monitor, (x, y) = Monitor.fit(model(), [batch(*points())], [batch(*points())]), points(9)
    result = monitor.assess(new := batch(x, y))
    assert result.prediction.tolist() == y.tolist()
    assert_same(monitor.assess(inputs(new)), result)
    with pytest.raises(DataError, match="takes 2 inputs"):
        monitor.assess(x)


@pytest.mark.parametrize("name", ["hf bert", "hf gpt2"])
def test_token_lists_of_any_length_and_tensor_data_sets(name):
    model, sets = ARCHITECTURES[name].build(), [tokens(150) for _ in range(2)]
    columns = [(x["input_ids"], x["attention_mask"], own_logits(model, x).argmax(1)) for x in sets]
    unpadded = [
        [
            {"text": "…", "input_ids": ids[mask > 0].tolist(), "attention_mask": [1] * mask.sum(), "label": int(y)}
            for ids, mask, y in zip(*data, strict=True)
        ]
        for data in columns
    ]
    x = tokens(6)
    first, second = (
        Monitor.fit(model, *data, coreset=1000) for data in (unpadded, [TensorDataset(*c) for c in columns])
    )
    np.testing.assert_allclose(first.assess(x).novelty, second.assess(x).novelty, rtol=1e-3, atol=1e-4)
    assert len(first.assess(unpadded[0][0])) == 1


def test_a_model_that_takes_texts():
    def run(net, texts):
        return net.head(net.body(torch.tensor([[float(word) for word in text.split()] for text in texts])))

    def as_texts(x, y):
        return [(" ".join(map(str, row)), "abc"[label]) for row, label in zip(x.tolist(), y, strict=True)]

    monitor = Monitor.fit(Toy(run), as_texts(*points()), DataLoader(as_texts(*points()), 32), classes=list("abc"))
    texts = [text for text, _ in as_texts(*points(120))]
    assert "".join(monitor.assess(texts[:4]).prediction) + monitor.assess(texts[2]).prediction[0] == "abcac"
    monitor.calibrate(texts)
    assert len(monitor.calibration.drift_test.reference) == 120


@pytest.mark.parametrize(
    "classes", [{2: "cat", 0: "ant", 1: "bee"}, {"cat": 2, "ant": 0, "bee": 1}, {"1": "bee", "0": "ant", "2": "cat"}]
)
def test_classes_as_a_dict_and_labels_as_names(classes):
    (x, y), (val, val_y), names = points(), points(), np.array(["ant", "Bee", "cat"])
    monitor = Monitor.fit(Toy(), [(x, names[y].tolist())], [(val, pd.Series(names[val_y]))], classes=classes)
    assert monitor.assess(x[:3]).prediction.tolist() == ["ant", "bee", "cat"]


@pytest.mark.parametrize(
    ("classes", "message"), [(["ant", "bee", "ant"], "Several"), (["Ant", "bee", "ANT"], "none of the classes")]
)
def test_a_name_that_could_mean_two_classes_is_refused(classes, message):
    x, y = points()
    with pytest.raises(DataError, match=message):
        Monitor.fit(Toy(), [(x, [["ant", "bee", "ant"][label] for label in y])], loader(), classes=classes)


def test_names_need_classes_and_must_be_among_them():
    x, y = points()
    named = [(x, ["abc"[label] for label in y])]
    with pytest.raises(DataError, match=r"as in classes=\["):
        Monitor.fit(Toy(), named, loader())
    with pytest.raises(DataError, match="'c' is none of the classes"):
        Monitor.fit(Toy(), named, loader(), classes=list("abd"))
    with pytest.raises(ConfigError, match="2 class names for the model's 3"):
        fitted(Toy(), classes=["a", "b"])
    with pytest.raises(DataError, match="must have labels"):
        Monitor.fit(Toy(), DataLoader(x, 50), loader())


def test_a_validation_set_that_lacks_a_class_is_matched_by_name():
    train, (x, y) = TensorDataset(*points()), points(300)
    val = TensorDataset(x[y > 0], y[y > 0] - 1)
    train.classes, val.classes = ["a", "b", "c"], ["b", "c"]
    assert Monitor.fit(Toy(), train, val).summary.accuracy == 1


def test_training_data_is_no_validation_data():
    x, y = points(400)
    data, outputs = TensorDataset(x, y), Outputs.of(x, x[:, :3])
    for val in (DataLoader(data, 64), Subset(data, range(100, 250)), loader(x.double()[::2], y[::2]), x.clone()):
        with pytest.raises(DataError, match="also in the training data"):
            Monitor.fit(Toy(), DataLoader(data, 50, sampler=WeightedRandomSampler(torch.ones(400), 4000)), val)
    with pytest.raises(DataError, match="400 of the 400"):
        Monitor.from_outputs(outputs, y, outputs, y)


def test_a_few_shared_inputs_are_left_out_and_counted_whatever_their_padding():
    model, train, val = ARCHITECTURES["hf bert"].build(), tokens(100), tokens(150)
    val = {name: nn.functional.pad(x, (0, 20 - x.shape[1])) for name, x in val.items()}
    for name, x in train.items():
        val[name][4:7] = nn.functional.pad(x[:3], (0, 20 - x.shape[1]))
    monitor = Monitor.fit(model, [(train, own_logits(model, train).argmax(1))], [val])
    assert monitor.summary.validation_inputs == 147 and "training data: 3 (4, 5, 6)" in str(monitor)


def test_random_augmentation_is_for_training_alone(digits, tmp_path):
    for name, rows in (("train", slice(150)), ("val", slice(150, 300))):
        write_class_folders(tmp_path / name, digits[0][rows], digits[1][rows] % 2)
    plain = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
    flipping, model = v2.Compose([plain, v2.RandomHorizontalFlip()]), nn.Sequential(nn.Flatten(), nn.Linear(2352, 2))
    train, state = ImageFolder("train", flipping), torch.get_rng_state()
    with pytest.raises(DataError, match="random augmentation"):
        Monitor.fit(model, train, DataLoader(ImageFolder("val", flipping), 32))
    with pytest.raises(DataError, match="150 of the 150"):
        Monitor.fit(model, train, ImageFolder("train", plain))
    with pytest.raises(DataError, match="The model fails on"):
        Monitor.fit(model, ImageFolder("train"), ImageFolder("val"))
    monitor = Monitor.fit(model, train, ImageFolder("val", plain))
    with pytest.raises(DataError, match="random augmentation"):
        monitor.calibrate(ImageFolder("val", flipping))
    assert not torch.equal(state, torch.get_rng_state())


def test_labels_in_another_numbering_are_refused_and_a_weak_model_is_not():
    (x, y), swap = points(), torch.tensor([1, 0, 2])
    with pytest.raises(DataError, match=r"validation data .* 33% with them, and 100% with 0 → 1, 1 → 0"):
        Monitor.fit(Toy(), loader(), loader(x, swap[y]))
    with pytest.raises(DataError, match="labels of the training data"):
        Monitor.fit(Toy(), loader(x, (y + 1) % 3), points()[0])
    assert Monitor.fit(Toy(), *(loader(*points(distance=0.3)) for _ in range(2))).summary.accuracy < 0.55


@given(st.integers(2, 150), st.floats(0, 1), st.booleans(), st.integers(0, 1000))
def test_rightly_numbered_labels_pass_for_any_model(classes, skill, is_constant, seed):
    generator, names = np.random.default_rng(seed), list(map(str, range(classes)))
    labels = generator.choice(classes, 600, p=generator.dirichlet(np.ones(classes)))
    guesses = np.zeros(600, int) if is_constant else generator.integers(classes, size=600)
    prediction = np.where(generator.random(600) < skill, labels, guesses)
    assert refuse_misnumbered(torch.tensor(labels), torch.tensor(prediction), names, "data") is None


def test_calibrating_on_a_list_of_images_counts_each_once(trained_run, digits):
    monitor, images = misgiving.load(trained_run), np.roll(digits[0][digits[1] < 8][:120], 1, 2)
    monitor.calibrate(images)
    expected = monitor.thresholds
    forms = list(images), list(images[..., None]), list(map(Image.fromarray, images)), [images[:50], images[50:]]
    for same in (*forms, [(image, 0) for image in images], TensorDataset(torch.tensor(images))):
        monitor.calibrate(same)
        assert len(monitor.calibration.drift_test.reference) == 120
        assert monitor.thresholds.novelty == pytest.approx(expected.novelty, rel=1e-4)


def test_a_stray_input_is_named_and_does_not_set_the_threshold(trained_run, digits, capsys):
    write_class_folders(Path("site"), np.roll(digits[0][digits[1] < 8][:150], 1, 2), ["clean"] * 150)
    run_cli("calibrate", trained_run, "site", "-o", "clean")
    assert "Left out" not in capsys.readouterr().err
    write_class_folders(Path("site"), [255 - digits[0][0]], ["stray"])
    Path("site/broken.png").write_bytes(b"")
    run_cli("calibrate", trained_run, "site", "-o", "mixed")
    said = capsys.readouterr().err
    assert "than all the rest: stray/0.png" in said and "unusable: broken.png" in said
    assert misgiving.load("mixed").thresholds.novelty == pytest.approx(
        misgiving.load("clean").thresholds.novelty, rel=1e-4
    )


@pytest.mark.parametrize("count", [99, 150, 1000])
@pytest.mark.parametrize("scores", [stats.gamma(5), stats.lognorm(0.7)])
def test_looking_for_strays_hardly_changes_the_rate_on_clean_data(count, scores):
    samples = scores.rvs((300, count), random_state=0)
    clean = [CleanScores(np.zeros(count), sample, sample, sample, np.zeros(count, int)) for sample in samples]
    rates = [scores.sf(Calibration.of(each, 2, Rates(), FromLabels())[0].thresholds.novelty) for each in clean]
    assert np.mean(rates) < 1.25 * scores.sf([conformal_threshold(sample, 0.01) for sample in samples]).mean()
