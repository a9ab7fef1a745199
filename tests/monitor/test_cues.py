import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import sqrtm
from scipy.spatial.distance import cdist, pdist
from scipy.stats import norm
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from support import metric

from misgiving.detectors import Reference
from misgiving.features import maps as summaries
from misgiving.features.class_space import ClassSpace
from misgiving.features.outputs import Outputs
from misgiving.inputs.stress import stressed_versions
from misgiving.monitor import cues
from misgiving.monitor.novelty import Novelty
from misgiving.monitor.risk import Cases, RiskFitting
from misgiving.monitor.sampling import Reservoir


def test_the_class_space_against_scikit_learn():
    labels = torch.arange(300) % 3
    features, x = torch.randn(300, 8) + 3 * torch.eye(8)[labels], torch.randn(70, 8)
    found, members, queries = ClassSpace.of(features, labels, 4)(x), normalize(features), normalize(x)
    width = float(np.median(pdist(members, "sqeuclidean")))
    ridge = KernelRidge(alpha=0.1, kernel="rbf", gamma=2 / width).fit(members, np.eye(4)[labels])
    np.testing.assert_allclose(found.kernel, ridge.predict(queries), atol=2e-3)
    distances, rows = NearestNeighbors().fit(members).kneighbors(queries)
    np.testing.assert_array_equal(found.nearest, rows)
    np.testing.assert_allclose(found.distances, distances**2 / width, rtol=1e-3)
    means = np.stack([members[labels == label].mean(0) for label in range(3)])
    within = np.cov((members - means[labels]).T, bias=True)
    whitening = np.linalg.inv(sqrtm(within + 3 * np.trace(within) / 8 * np.eye(8)))
    cosines = 1 - cdist((queries - members.mean(0)) @ whitening, (means - members.mean(0)) @ whitening, "cosine")
    np.testing.assert_allclose(found.cosines[:, :3], cosines, atol=1e-4)


def test_content_and_appearance_are_minus_log_shares_of_clean_data_and_novelty_follows_the_rarer():
    used, z = [cues.Kernel(), cues.TopLogit(), cues.Texture("a", None, None)], torch.randn(20_000, 3).double()
    novelty = Novelty.fit(used, [1, 0.75, 1], z, collapse=0)
    for part in novelty(z)[1:]:
        assert (part > -np.log(0.05)).double().mean() == pytest.approx(0.05, abs=0.012)
    joined, content, appearance = novelty(torch.tensor([[9.0, 0, 0], [0, 0, 9], [9, -50, 0]]).double())
    assert joined[:2].tolist() == pytest.approx([float(content[0]), float(appearance[1]) - np.log(20)], abs=1e-3)
    assert joined[2] > 0.8 * joined[0]


def test_without_tails_novelty_is_fishers_method():
    z = 3 * torch.randn(9, 2).double()
    joined = Novelty([cues.Odds(), cues.Texture("a", None, None)], [1, 0.5], [False, True], None)(z)[0]
    np.testing.assert_allclose(joined, -np.log(norm.sf(z[:, 0])) - np.log(2 * norm.sf(z[:, 1].abs())) / 2)


def test_risk_is_a_logistic_regression_that_reads_the_layout_only_for_an_unusual_appearance():
    def cases(layout_weight, appearance):
        z = torch.randn(4, 20_000).double()
        wrong = torch.rand(20_000) < (-3 + 2 * z[0] + z[1] - 0.5 * z[2] + layout_weight * z[3]).sigmoid()
        return Cases(z.T, torch.full([20_000], appearance).double(), wrong)

    clean, stressed = cases(0, -9.0), cases(2, 20.0)
    fitting = RiskFitting([cues.Odds(), cues.Energy(), cues.Variance(), cues.Layout("a")], None, 0.0, 1.0)
    risk = fitting.fit(clean, stressed).calibrated_on(clean)
    assert risk.weights[:, 2].tolist() == pytest.approx([0, 0], abs=1e-9) and risk.weights[0, 3] == 0
    for (z, appearance, wrong), columns in ((clean, [0, 1]), (stressed, [0, 1, 3])):
        expected = LogisticRegression().fit(z[:, columns], wrong).predict_proba(z[:, columns])[:, 1]
        np.testing.assert_allclose(risk(z, appearance), expected, atol=0.04)


def test_layout_is_the_ratio_of_nearest_neighbour_distances():
    features, labels, x = torch.randn(40, 6), torch.tensor([0] * 25 + [2] * 10 + [3] * 5), torch.randn(7, 6)
    train = Outputs(torch.randn(40, 4), {}, layouts={"a": features})
    (cue,) = cues.Layout.fit(Reference(train, labels, [], labels, train))
    found, distances = cue(Outputs(torch.eye(4)[[2] * 7], {}, layouts={"a": x})), 0.01 + cdist(x, features, "cosine")
    np.testing.assert_allclose(
        found, np.log(distances[:, labels == 2].min(1) / distances[:, labels != 2].min(1)), atol=1e-4
    )


@given(st.integers(1, 70), st.lists(st.integers(1, 40), min_size=1, max_size=2))
def test_a_layout_is_an_adaptive_average(channels, sides):
    maps = torch.randn(2, channels, *sides)
    found = summaries.layout(maps).view(2, channels, -1)
    coarse = torch.nn.functional.interpolate(
        maps, [round(found.shape[2] ** (1 / len(sides)))] * len(sides), mode="area"
    )
    torch.testing.assert_close(found, coarse.flatten(2) - coarse.flatten(2).mean(2, keepdim=True), atol=1e-5, rtol=0)
    assert not summaries.layout(torch.full_like(maps, 0.3)).any()


def test_summaries_of_feature_maps():
    maps = torch.randn(2, 3, 32, 32) * 2 + 1
    deviation = maps.std((2, 3), correction=0)
    expected = torch.cat([(maps.mean((2, 3)) / deviation.prod(1, keepdim=True) ** (1 / 3)).asinh(), deviation.log()], 1)
    torch.testing.assert_close(summaries.flatness(expected).float(), -deviation.log().mean(1))
    torch.testing.assert_close(summaries.texture(maps), expected, rtol=0, atol=1e-3)
    coarse = maps.view(2, 3, 16, 2, 16, 2).mean((3, 5))
    torch.testing.assert_close(summaries.layout(maps), (coarse - maps.mean((2, 3), keepdim=True)).flatten(1))
    assert summaries.texture(torch.zeros(1, 3, 4, 4)).isfinite().all()


@given(st.sampled_from([(1, 9, 30), (3, 32, 32), (2, 100)]), st.integers(1, 40))
def test_stressed_inputs_keep_their_shape_range_and_labels(shape, batch):
    x, sample = torch.rand(40, *shape), Reservoir()
    for rows in torch.arange(40).split(batch):
        sample.add(x[rows], rows)
    kept, labels = sample.stacked()
    versions = stressed_versions(kept, sample.generator)
    for stressed in versions:
        assert labels.tolist() == list(range(40)) and stressed.shape == x.shape
        assert 0 <= stressed.min() <= stressed.max() <= 1 and 0 < (stressed - x).abs().mean() < 0.2
    torch.testing.assert_close(versions[-1].flatten(2).sort().values, x.flatten(2).sort().values)


def test_on_real_digits_risk_beats_the_softmax_and_is_calibrated(trained_run):
    assert metric(trained_run, "generated", "risk", "failure_auroc") > metric(
        trained_run, "generated", "msp", "failure_auroc_high"
    )
    assert metric(trained_run, "held_out", "novelty", "auroc") > 0.9
    clean = pd.read_parquet(trained_run / "scores.parquet").query("set == 'test'")
    assert clean["risk"].mean() == pytest.approx((clean["label"] != clean["prediction"]).mean(), abs=0.03)


def test_the_cause_of_a_rejection_tells_unseen_digits_from_corrupted_ones(trained_run):
    causes = pd.read_parquet(trained_run / "scores.parquet").query("verdict == 'reject'").groupby("set")["cause"]
    assert (causes.get_group("held_out") == "new_content").mean() > 0.7
    assert (causes.get_group("generated") == "changed_appearance").mean() > 0.7
