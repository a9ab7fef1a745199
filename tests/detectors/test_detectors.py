import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytorch_ood import detector as peer
from scipy.spatial.distance import cdist
from scipy.stats import entropy
from sklearn.covariance import oas
from sklearn.preprocessing import normalize
from support import reference_of
from torch import nn

from misgiving import detectors as ours
from misgiving.errors import NotApplicableError, NotFittedError
from misgiving.features import gaussians
from misgiving.features.gaussians import Gaussians
from misgiving.features.neighbours import Neighbours
from misgiving.features.outputs import Outputs
from misgiving.inputs import Images
from misgiving.monitor import Scorer
from misgiving.nn import Ensemble

NOT_FOR_EVERY_MODEL = (
    "OddsVariance",
    "StandardMargin",
    "Detector",
    "MutualInformation",
    "PytorchOOD",
    "Reference",
    "SignalEnergy",
    "Variance",
)
NAMES = [name for name in ours.__all__ if name not in NOT_FOR_EVERY_MODEL]


def reference_for(model, count=600):
    def loader():
        labels = torch.arange(count) % 3
        return torch.randn(count, 20) + labels[:, None], labels

    return reference_of(model, loader(), loader(), Images((20,)))


@pytest.fixture
def model():
    return nn.Sequential(nn.Linear(20, 12), nn.BatchNorm1d(12), nn.Tanh(), nn.Dropout(0.3), nn.Linear(12, 3))


def test_agreement_with_pytorch_ood(model):
    reference, x = reference_for(model.eval()), torch.randn(50, 20) * 2
    outputs, z, y, head = reference.extractor(x), reference.train.embedding, reference.labels, model[-1]

    def agree(mine, theirs):
        torch.testing.assert_close(mine.fit(reference).score(outputs), theirs.detach().double(), rtol=2e-3, atol=1e-5)

    def on_features(detector):
        return detector.fit_features(z, y).predict_features(outputs.embedding)

    agree(ours.MSP(), 1 + peer.MaxSoftmax(model).predict(x))
    agree(ours.Entropy(), peer.Entropy(model).predict(x))
    agree(ours.Energy(), peer.EnergyBased(model).predict(x))
    agree(ours.ODIN(2.0, 0.1), 1 + peer.ODIN(model, eps=0.1, temperature=2.0).predict(x))
    agree(ours.KNN(7), on_features(peer.KNN(None, k=7)))
    agree(ours.ViM(5), on_features(peer.ViM(None, 5, head.weight, head.bias)))
    # pytorch-ood halves the distance, and does not divide its scatter matrix by the number of samples.
    agree(ours.Mahalanobis(shrinkage=0), 2 * len(z) * on_features(peer.Mahalanobis(None)))


def mahalanobis(x, mean, covariance):
    return cdist(x, mean[None], "mahalanobis", VI=np.linalg.inv(covariance))[:, 0] ** 2


@given(st.integers(2, 40), st.integers(2, 30), st.integers(0, 100))
def test_distances_agree_with_dense_shrunk_covariances(per_class, width, seed):
    generator, labels = np.random.default_rng(seed), np.arange(3 * per_class) % 3
    features = generator.normal(size=(len(labels), width)) * generator.uniform(0.2, 3, width) + 5 + labels[:, None]
    x, means = generator.normal(5, 2, (6, width)), np.stack([features[labels == c].mean(0) for c in range(3)])
    arguments = torch.tensor(features).float(), torch.tensor(labels)
    own = [mahalanobis(x, means[c], oas(features[labels == c])[0]) for c in range(3)]
    pooled = [mahalanobis(x, mean, oas(features - means[labels])[0]) for mean in means]
    for fit, expected in ((Gaussians.per_class, own), (Gaussians.shared, pooled)):
        np.testing.assert_allclose(
            fit(*arguments).squared_distances(torch.tensor(x).float()).T, expected, rtol=2e-3, atol=1e-4
        )


def test_very_wide_features_keep_every_direction(monkeypatch):
    monkeypatch.setattr(gaussians, "CLASS_RANK", 8)
    scales = torch.cat([torch.full((4,), 10.0), torch.ones(96)])
    fitted = Gaussians.per_class(torch.randn(4000, 100) * scales, torch.zeros(4000, dtype=torch.long), shrinkage=0)
    x = torch.randn(20, 100) * 3
    assert fitted.axes.shape == (1, 8, 100)
    torch.testing.assert_close(
        fitted.squared_distances(x)[:, 0].float(), (x / scales).square().sum(1), rtol=0.05, atol=0
    )


@given(st.integers(1, 5000), st.integers(1, 12), st.integers(0, 100))
def test_neighbours_are_exact(members, k, seed):
    generator = np.random.default_rng(seed)
    features, x = (generator.normal(size=(count, 8)).astype(np.float32) for count in (members, 1 + seed))
    expected = np.sort(cdist(x, features, "cosine"))[:, min(k, members) - 1]
    np.testing.assert_allclose(
        Neighbours.among(torch.tensor(features)).cosine_distance(torch.tensor(x), k), expected, atol=1e-5
    )


def test_formulas(model):
    reference = reference_for(model)
    outputs = reference.extractor(torch.randn(20, 20))
    x, z, y = outputs.embedding.numpy(), reference.train.embedding.double().numpy(), reference.labels.numpy()
    core, core_labels = z[reference.coreset], y[reference.coreset]
    unit, core = (
        normalize((v - core.mean(0)) / (core.std(0) + 30 / len(core) * core.std(0).mean())) for v in (x, core)
    )
    classes = [core[core_labels == c] for c in range(3)]
    distance = np.min([mahalanobis(unit, c.mean(0), oas(c)[0]) for c in classes], 0) ** 0.5
    cosine = 1 - cdist(unit, core, "cosine").min(1)
    expected = [distance * (1 - cosine), distance * cosine, distance, 1 - cosine]
    np.testing.assert_allclose(list(ours.TrustLapse().fit(reference).columns(outputs).values()), expected, rtol=1e-3)

    means = np.stack([z[y == c].mean(0) for c in range(3)])
    within = np.min([mahalanobis(x, mean, np.cov((z - means[y]).T, bias=True)) for mean in means], 0)
    relative = within - mahalanobis(x, z.mean(0), np.cov(z.T, bias=True))
    np.testing.assert_allclose(ours.RelativeMahalanobis(shrinkage=0).fit(reference).score(outputs), relative, atol=1e-3)

    divergence = entropy(np.ones((20, 3)), outputs.logits.double().softmax(1), axis=1)
    np.testing.assert_allclose(ours.KLUniform().fit(reference).score(outputs), -divergence)


@pytest.mark.parametrize("name", NAMES)
def test_scores_need_a_fit_and_depend_on_their_input_alone(model, name):
    detector, before = getattr(ours, name)(), copy.deepcopy(model.state_dict())
    reference, x = reference_for(model), torch.randn(9, 20)
    with pytest.raises(NotFittedError, match=detector.name):
        detector.score(reference.val)
    detector.fit(reference)
    with torch.inference_mode():
        together, alone = (detector.score(reference.extractor(batch)) for batch in (x, x[4:5]))
    assert together.dtype == torch.float64 and len(together.unique()) == 9
    torch.testing.assert_close(alone, together[4:5], rtol=1e-4, atol=1e-6)
    torch.testing.assert_close(model.state_dict(), before)
    assert model.training


@pytest.mark.parametrize("name", ["Mahalanobis", "RelativeMahalanobis", "TrustLapse", "KNN"])
@pytest.mark.parametrize("per_class", [1, 3])
def test_dead_features_and_few_samples_give_useful_scores(name, per_class):
    labels = torch.arange(3 * per_class) % 3

    def near(labels):
        return Outputs.of(
            torch.eye(50)[labels] + 0.01 * torch.randn(len(labels), 50) * (torch.arange(50) < 10), torch.eye(3)[labels]
        )

    reference = reference_of(None, (near(labels), labels), (near(labels), None))
    detector = (ours.KNN(1) if name == "KNN" else getattr(ours, name)()).fit(reference)
    far = detector.score(Outputs.of(torch.stack([torch.eye(50)[40], torch.zeros(50)]), torch.zeros(2, 3)))
    assert far.isfinite().all() and far.min() > detector.score(near(labels)).max()


@pytest.mark.parametrize("name", ["MSP", "Entropy", "Temperature", "risk"])
def test_confident_samples_do_not_tie(model, name):
    logits = torch.tensor([20.0, 30.0, 60.0, 90.0])[:, None] * torch.eye(3)[0]
    reference, outputs = reference_for(model), Outputs.of({"penultimate": torch.zeros(4, 12)}, logits)
    scores = (
        Scorer.fit(reference)(outputs)[name] if name == "risk" else getattr(ours, name)().fit(reference).score(outputs)
    )
    assert (scores.diff() < 0).all()


def test_calibrators_undo_overconfidence():
    logits = torch.randn(20_000, 2)
    labels, outputs = torch.multinomial(logits.softmax(1), 1)[:, 0], Outputs.of(logits, 3 * logits)
    reference = reference_of(None, (outputs, labels), (outputs, labels), references=100, coreset=20)
    assert ours.Temperature().fit(reference).temperature == pytest.approx(3, rel=0.05)
    scores = Scorer.fit(reference)(outputs)
    assert (scores["risk"] - logits.softmax(1).amin(1)).abs().max() < 0.02
    assert (scores["probabilities"] - logits.softmax(1)).abs().max() < 0.02


def test_a_detector_that_cannot_apply_says_why():
    reference = reference_for(nn.Sequential(nn.Linear(20, 3), nn.Softmax(1)))
    for detector, reason in (
        (ours.Dropout, "no dropout"),
        (ours.Variance, "no variance"),
        (ours.Energy, "probabilities"),
    ):
        with pytest.raises(NotApplicableError, match=reason):
            detector().fit(reference)


def test_the_margin_and_the_variance_of_the_log_odds_are_those_of_the_draws():
    members = Ensemble(nn.Linear(20, 3) for _ in range(5))
    reference = reference_for(members)
    outputs = reference.extractor(torch.randn(9, 20))
    draws, predicted = outputs.draws.double().softmax(2), outputs.prediction
    odds = draws[torch.arange(len(draws)), :, predicted].logit()
    margin, variance = (d().fit(reference).score(outputs) for d in (ours.StandardMargin, ours.OddsVariance))
    torch.testing.assert_close(variance, odds.var(1))
    torch.testing.assert_close(margin, -outputs.log_odds / odds.std(1))
