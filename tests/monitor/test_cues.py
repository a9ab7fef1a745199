import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from support import metric

from misgiving.detectors import Reference
from misgiving.features import maps as summaries
from misgiving.features.outputs import Outputs
from misgiving.inputs.stress import stressed_versions
from misgiving.monitor import cues
from misgiving.monitor.novelty import Novelty
from misgiving.monitor.risk import Cases, Risk
from misgiving.monitor.sampling import Reservoir


def test_novelty_is_fishers_method_over_kinds():
    used = [cues.Odds(), cues.Energy(), cues.Latent("a", None), *(cues.Texture(name, None, None) for name in "bc")]
    used, z = [*used, cues.Layout("b"), cues.Variance()], 3 * torch.randn(9, 7).double()
    upper, both = -np.log(norm.sf(z)), -np.log(2 * norm.sf(z.abs()))

    def novelty(evidence, textures):
        train = Outputs(z, {}, textures=textures)
        return Novelty.of(used, Reference(train, z, [], z, train), evidence)(z)

    np.testing.assert_allclose(novelty("all", {"b": z}), upper[:, :3].sum(1) + both[:, 3:5].mean(1))
    np.testing.assert_allclose(novelty("all", {}), upper[:, 2] + both[:, 3:5].mean(1))
    np.testing.assert_allclose(novelty("texture", {"b": z}), upper[:, 3:5].mean(1))


def test_risk_is_a_logistic_regression_without_negative_weights_calibrated_on_clean_cases():
    def cases(offset):
        z = torch.randn(3, 20_000).double()
        return Cases(z.T, torch.rand(20_000) < (offset + 2 * z[0] + z[1] - 0.5 * z[2]).sigmoid())

    clean = cases(-3)
    risk, terms = Risk([1.0, 0.0, 0.0], 0.0, [False] * 3).refitted(clean, cases(0)), clean.z[:, :2].numpy()
    assert risk.weights[2] == 0
    np.testing.assert_allclose(
        risk(clean.z), LogisticRegression().fit(terms, clean.wrong).predict_proba(terms)[:, 1], atol=0.03
    )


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
