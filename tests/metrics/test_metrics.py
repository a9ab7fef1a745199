import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics as sk
from sklearn.metrics import roc_auc_score
from support import metric
from torchmetrics.functional.classification import binary_calibration_error

from misgiving.decisions.sequential import DriftState, DriftTest
from misgiving.metrics.calibration import calibration_error
from misgiving.metrics.measurement import Measurement
from misgiving.metrics.paired import auroc, over_inputs
from misgiving.metrics.ranking import Ranking, wilson_interval
from misgiving.metrics.streams import Streams
from misgiving.metrics.wilcoxon import first_rise
from misgiving.runs import Run


@given(st.integers(0, 1000), st.sampled_from([1, 1e6, 1e-9]), st.sampled_from([0.03, 0.5, 0.9]), st.integers(0, 3))
def test_rankings_agree_with_scikit_learn(seed, scale, share, decimals):
    generator = np.random.default_rng(seed)
    positive = np.append([True, False], generator.random(300) < share)
    scores = (100 + generator.normal(size=302) + positive).round(decimals) * scale
    ranking, (fpr, tpr, _) = Ranking.of(scores, positive), sk.roc_curve(positive, scores, drop_intermediate=False)
    assert ranking.auroc()[0] == pytest.approx(sk.roc_auc_score(positive, scores))
    assert ranking.average_precision() == pytest.approx(sk.average_precision_score(positive, scores))
    assert ranking.mirrored().average_precision() == pytest.approx(sk.average_precision_score(~positive, -scores))
    assert ranking.true_positive_rate(0.23) == pytest.approx(tpr[fpr <= 0.23].max())
    for percent in (80, 95):
        assert ranking.false_positive_rate(percent) == pytest.approx(fpr[np.argmax(tpr >= percent / 100)])


def test_the_auroc_interval_agrees_with_the_bootstrap():
    generator, positive = np.random.default_rng(0), np.arange(600) < 150
    scores = (generator.normal(size=600) + positive).round(1)
    areas = [Ranking.of(scores[rows], positive[rows]).auroc()[0] for rows in generator.integers(600, size=(2000, 600))]
    np.testing.assert_allclose(Ranking.of(scores, positive).auroc()[1:], np.quantile(areas, [0.025, 0.975]), atol=0.005)


@pytest.mark.parametrize("count", [0, 7, 50])
def test_wilson_interval(count):
    assert wilson_interval(count, 50) == pytest.approx(tuple(binomtest(count, 50).proportion_ci(method="wilson")))


def test_risk_coverage_by_hand():
    coverage, risk = Ranking.of(np.array([1.0, 2, 2, 3]), np.array([False, True, False, True])).risk_coverage()
    assert (coverage.tolist(), risk.tolist()) == ([0.25, 0.5, 0.75, 1], [0, 0.25, 1 / 3, 0.5])


def test_calibration_error_agrees_with_torchmetrics():
    probability = torch.rand(1000).double()
    happened = torch.rand(1000) < probability**2
    expected = binary_calibration_error(probability, happened.long(), n_bins=15)
    assert calibration_error(probability.numpy(), happened.numpy()) == pytest.approx(float(expected))


def test_wilcoxon_by_hand():
    clean, steps = np.full(10, 20.0), np.arange(1.0, 11)
    mixed, risen = clean + steps * (-1) ** steps, clean + np.where(steps == 1, -steps, steps)
    rise = first_rise([(0.1, clean, clean), (0.2, clean, mixed), (0.3, clean, risen), (0.4, clean, clean + 99)], 0.99)
    # Of the 1,024 sign patterns, two have a negative rank sum of at most 1.
    assert (rise.level, rise.threshold, rise.p_value, rise.effect) == pytest.approx((0.3, 25.3, 2 / 1024, 53 / 55))
    assert first_rise([(0.1, clean, clean)], 0.99) is None
    assert first_rise([(0.1, clean, mixed), (0.2, clean, clean - steps)], 0.99) is None


def test_the_stream_benchmark_is_the_deployed_test():
    generator = np.random.default_rng(0)
    clean, novel = generator.normal(size=500), generator.normal(5, size=300)
    test, streams = DriftTest.calibrate(generator.normal(size=2000), 10, 0.001), Streams.draw(30, 3000, 500, 300)
    metrics, arrays = streams.run(test, clean, novel)
    alarms = np.array([DriftState(test).update(np.append(clean, novel)[picks])[1] for picks in streams.picks])
    assert ((streams.picks >= 500) == streams.shifted).all()
    np.testing.assert_allclose(arrays["errors"], (alarms != streams.shifted).mean(1))
    assert 3 < metrics["stream_delay"] < 7 and metrics["stream_shifts_missed"] == 0


def test_a_runs_metrics_follow_from_its_score_table(trained_run):
    scores, calibration = (pd.read_parquet(trained_run / f"{name}.parquet") for name in ("scores", "calibration"))
    sets = dict(iter(scores.groupby("set")))
    val, corrupted = calibration[calibration["set"] == "val"], sets["generated"]
    wrong = (corrupted["label"] != corrupted["prediction"]).to_numpy(bool)
    static = val["variance"][val["label"] == val["prediction"]].mean()
    level = metric(trained_run, "test", "variance", "statistical_level")
    statistical = calibration["variance"][calibration["set"] == f"threshold_noise/sigma={level:g}"].mean()
    both, fog = pd.concat([sets["test"], sets["held_out"]]), (corrupted["corruption"] == "fog").to_numpy(bool)
    expected = {
        ("generated", "model", "accuracy"): 1 - wrong.mean(),
        ("generated/corruption=fog", "model", "accuracy"): 1 - wrong[fog].mean(),
        ("generated", "variance", "tmr_static"): (corrupted["variance"][wrong] > static).mean(),
        ("generated", "variance", "fmr_static"): (corrupted["variance"][~wrong] > static).mean(),
        ("generated", "variance", "tp_statistical"): (corrupted["variance"][wrong] > statistical).sum(),
        ("generated", "msp", "failure_auroc"): sk.roc_auc_score(wrong, corrupted["msp"]),
        ("held_out", "knn", "auroc"): sk.roc_auc_score(both["label"].isna(), both["knn"]),
        ("held_out", "variance", "fp_static"): (sets["test"]["variance"] > static).sum(),
    }
    assert {key: metric(trained_run, *key) for key in expected} == pytest.approx(expected)
    np.testing.assert_allclose(np.exp(-corrupted["nll_msp"][~wrong]), 1 - corrupted["msp"][~wrong])


def test_undefined_metrics_give_their_reason(trained_run):
    run = Run(trained_run)
    scores, calibration = run.scores.copy(), pd.read_parquet(trained_run / "calibration.parquet")
    scores["prediction"], calibration["variance"] = scores["label"], 1.0
    table = Measurement(scores, calibration, run.record).measure().set_index(["set", "detector", "metric"])
    for name, reason in (
        ("failure_auroc", "there are no errors"),
        ("tmr_static", "there are no errors"),
        ("fmr_statistical", "no level is significant"),
    ):
        value, note = table.loc["test", "variance", name]
        assert np.isnan(value) and note == reason


@pytest.mark.parametrize("seed", range(5))
def test_augrc_equals_its_closed_form_and_paired_intervals_match_a_bootstrap(seed):
    random = np.random.default_rng(seed)
    positive, shared = random.random(400) < 0.3, random.normal(size=400)
    first, second = ((shared + gain * positive + random.normal(size=400) / 2).round(1) for gain in (1.5, 1.0))
    error, area = positive.mean(), roc_auc_score(positive, first)
    assert Ranking.of(first, positive).augrc() == pytest.approx((1 - area) * error * (1 - error) + error**2 / 2)
    gap = over_inputs(auroc(first, positive), auroc(second, positive))
    assert gap.value == pytest.approx(area - roc_auc_score(positive, second))
    resampled = [
        Ranking.of(first[rows], positive[rows]).auroc()[0] - Ranking.of(second[rows], positive[rows]).auroc()[0]
        for rows in random.integers(400, size=(400, 400))
    ]
    assert gap.high - gap.value == pytest.approx(1.96 * np.std(resampled), rel=0.15)
