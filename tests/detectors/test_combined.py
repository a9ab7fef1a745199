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

from misgiving import taps
from misgiving.detectors import Reference
from misgiving.detectors.cues import Layout
from misgiving.detectors.novelty import Novelty
from misgiving.detectors.risk import Risk
from misgiving.monitor.stress import StressSample
from misgiving.outputs import Outputs


def test_novelty_is_fishers_method_over_kinds():
    z = dict(
        zip(
            ("odds", "energy", "latent:a", "texture:b", "texture:c", "layout:b", "variance"),
            3 * torch.randn(7, 9).double(),
            strict=True,
        )
    )
    surprise = {
        name: -np.log(2 * norm.sf(values.abs()) if "texture" in name else norm.sf(values)) for name, values in z.items()
    }
    expected = surprise["odds"] + surprise["energy"] + surprise["latent:a"]
    expected += (surprise["texture:b"] + surprise["texture:c"]) / 2
    np.testing.assert_allclose(Novelty.of("all", tapped=True)(z), expected)
    np.testing.assert_allclose(Novelty.of("all", tapped=False)(z), surprise["latent:a"])
    upper_tails = -np.log(norm.sf(z["texture:b"]) * norm.sf(z["texture:c"])) / 2
    np.testing.assert_allclose(Novelty.of("texture", tapped=True)(z), upper_tails)


def test_risk_is_a_logistic_regression_without_negative_weights_calibrated_on_clean_cases():
    def cases(offset):
        z = torch.randn(3, 20_000).double()
        wrong = torch.rand(20_000) < (offset + 2 * z[0] + z[1] - 0.5 * z[2]).sigmoid()
        return dict(zip(("odds", "layout:a", "variance"), z, strict=True)), wrong

    clean = cases(-3)
    risk = Risk.of_the_model(0.0, 1.0).refitted(clean, cases(0))
    terms = torch.stack([clean[0]["odds"], clean[0]["layout:a"]], 1).numpy()
    assert risk.weights["variance"] == 0
    np.testing.assert_allclose(
        risk(clean[0]), LogisticRegression().fit(terms, clean[1]).predict_proba(terms)[:, 1], atol=0.03
    )


def test_layout_is_the_ratio_of_nearest_neighbour_distances():
    features, labels, x = torch.randn(40, 6), torch.tensor([0] * 25 + [2] * 10 + [3] * 5), torch.randn(7, 6)
    train = Outputs.of(features, torch.randn(40, 4))
    found = Layout.fit(features, Reference(train, labels, [], labels, train))(x, torch.full((7,), 2))
    distances = 0.01 + cdist(x, features, "cosine")
    np.testing.assert_allclose(
        found, np.log(distances[:, labels == 2].min(1) / distances[:, labels != 2].min(1)), atol=1e-4
    )


def test_summaries_of_feature_maps():
    maps = torch.randn(2, 3, 32, 32) * 2 + 1
    deviation = maps.std((2, 3), correction=0)
    expected = torch.cat([(maps.mean((2, 3)) / deviation.prod(1, keepdim=True) ** (1 / 3)).asinh(), deviation.log()], 1)
    torch.testing.assert_close(taps.flatness(expected).float(), -deviation.log().mean(1))
    torch.testing.assert_close(taps.texture(maps), expected, rtol=0, atol=1e-3)
    coarse = maps.view(2, 3, 16, 2, 16, 2).mean((3, 5))
    torch.testing.assert_close(taps.layout(maps), (coarse - maps.mean((2, 3), keepdim=True)).flatten(1))
    assert taps.texture(torch.zeros(1, 3, 4, 4)).isfinite().all()


@given(st.sampled_from([(1, 9, 30), (3, 32, 32), (2, 100)]), st.integers(1, 40))
def test_spoilt_inputs_keep_their_shape_range_and_labels(shape, batch):
    x, sample = torch.rand(40, *shape), StressSample()
    for rows in torch.arange(40).split(batch):
        sample.add(x[rows], rows)
    versions = sample.spoilt()
    for spoilt, labels in versions:
        assert labels.tolist() == list(range(40)) and spoilt.shape == x.shape
        assert 0 <= spoilt.min() <= spoilt.max() <= 1 and 0 < (spoilt - x).abs().mean() < 0.2
    torch.testing.assert_close(versions[-1][0].flatten(2).sort().values, x.flatten(2).sort().values)


def test_on_real_digits_risk_beats_the_softmax_and_is_calibrated(trained_run):
    assert metric(trained_run, "generated", "risk", "failure_auroc") > metric(
        trained_run, "generated", "msp", "failure_auroc_high"
    )
    assert metric(trained_run, "held_out", "novelty", "auroc") > 0.9
    clean = pd.read_parquet(trained_run / "scores.parquet").query("set == 'test'")
    assert clean["risk"].mean() == pytest.approx((clean["label"] != clean["prediction"]).mean(), abs=0.03)
