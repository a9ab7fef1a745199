"""The bound on accepted errors, prediction sets, fair thresholds and the estimate of accuracy."""

from contextlib import suppress

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

import misgiving
from misgiving import Monitor, Outputs
from misgiving.decisions.error_bound import bound_error
from misgiving.decisions.thresholds import fair_thresholds
from misgiving.errors import ConfigError, DataError

CENTRES = 2.2 * np.eye(4, 10)


def sample(count, seed, spread=1.0):
    """Overlapping Gaussian classes, and the outputs of the classifier that is best for a spread of 1."""
    random = np.random.default_rng(seed)
    labels = random.integers(4, size=count)
    x = CENTRES[labels] + spread * random.normal(size=(count, 10))
    return Outputs.of(x, x @ CENTRES.T), labels


def test_the_bound_holds_in_95_percent_of_samples_and_accepts_nearly_all_that_it_could():
    random, thresholds = np.random.default_rng(0), []
    for _ in range(300):
        risk = random.random(3000) * 0.2  # it is the true chance of an error, so the error under t is t / 2
        thresholds.append(bound_error(risk, random.random(3000) < risk, np.ones(3000, bool), 0.05)[0])
    assert np.mean(np.array(thresholds) > 0.1) <= 0.06
    assert np.mean(thresholds) > 0.07


@given(st.integers(0, 10_000), st.integers(0, 3))
def test_what_is_promised_passes_a_binomial_test_whatever_the_ties_and_early_errors(seed, early):
    random = np.random.default_rng(seed)
    risk = np.sort(random.random(1500)).round(2)
    wrong, eligible = (random.random(1500) < risk**4 / 2) | (np.arange(1500) < early), random.random(1500) < 0.99
    threshold, promise = bound_error(risk, wrong, eligible, 0.04)
    accepted = eligible & (risk <= threshold)
    assert (promise.accepted, promise.wrong) == (accepted.sum(), wrong[accepted].sum())
    assert binom.cdf(promise.wrong, promise.accepted, 0.04) <= 0.05


def test_a_refusal_names_a_bound_that_can_be_promised_and_the_labels_that_are_needed():
    risk, wrong, eligible = np.linspace(0, 1, 150), np.arange(150) > 140, np.ones(150, bool)
    with pytest.raises(DataError, match=r"about [\d,]+ labels") as refusal:
        bound_error(risk, wrong, eligible, 0.01)
    offered = float(str(refusal.value).split("can promise max_error=")[1].split(",")[0])
    assert bound_error(risk, wrong, eligible, offered)[1].accepted > 100
    with pytest.raises(DataError, match="hardly help"):
        bound_error(risk, np.arange(150) % 5 == 0, eligible, 0.01)


def test_labels_that_prove_the_bound_do_not_order_risk():
    (train, val, test), fresh = (sample(count, seed) for seed, count in enumerate((600, 2000, 8000))), sample(2000, 3)
    monitor = Monitor.from_outputs(*train, *val, max_error=0.05)
    other_labels = np.where(np.arange(2000) % 9, val[1], val[0].prediction)
    other = Monitor.from_outputs(*train, val[0], other_labels, max_error=0.05)
    result = monitor.assess(test[0])
    np.testing.assert_array_equal(result.risk.argsort(), other.assess(test[0]).risk.argsort())
    assert 0.03 < (result.prediction != test[1])[result.verdict == "accept"].mean() < 0.055
    monitor.save("bundle")
    assert "for data like the labelled sample" in str(misgiving.load("bundle"))
    with pytest.raises(DataError, match="need labelled data"):
        monitor.calibrate(fresh[0])
    with pytest.raises(ConfigError, match="only one"):
        monitor.calibrate([fresh], max_error=0.05, flag_rate=0.1)

    Monitor.from_outputs(*train, *val).save("taught")
    monitor = misgiving.load("taught")
    with pytest.raises(DataError, match="have fitted risk"):
        monitor.calibrate([val], max_error=0.05)
    monitor.calibrate([val, fresh], max_error=0.05, coverage=0.9)
    assert 1960 <= monitor.calibration.from_labels.promise.labelled <= 2000
    result = monitor.assess(test[0])
    assert result.prediction_set[np.arange(8000), test[1]].mean() == pytest.approx(0.9, abs=0.02)
    row = result.prediction_set.sum(1).argmax()
    assert result.columns()["prediction_set"][row] == "|".join(map(str, result.prediction_set[row].nonzero()[0]))


def test_accuracy_is_estimated_without_labels_and_not_relied_on_for_unfamiliar_inputs():
    monitor = Monitor.from_outputs(*sample(600, 0), *sample(3000, 1))
    outputs, labels = sample(3000, 2)
    hard = outputs.log_odds < outputs.log_odds.median()
    for rows in (torch.ones(3000, dtype=torch.bool), hard, ~hard):
        estimate = monitor.estimate_accuracy(monitor.assess(outputs[rows]))
        assert estimate.reliable
        assert estimate.low - 0.02 < (outputs.prediction.numpy() == labels)[rows].mean() < estimate.high + 0.02
    assert not monitor.estimate_accuracy(monitor.assess(sample(500, 3, spread=5)[0])).reliable
    unlabelled = Monitor.from_outputs(*sample(600, 0), sample(300, 1)[0])
    assert "no labels" in unlabelled.estimate_accuracy(result := unlabelled.assess(outputs)).note
    assert result.prediction_set is None


def test_a_rare_class_that_is_right_is_not_stopped_more_but_one_that_is_wrong_is():
    random = np.random.default_rng(0)
    predicted = random.choice(3, 20_000, p=[0.48, 0.48, 0.04])
    scores = random.normal(size=20_000) + 2 * (predicted == 2)
    common, own = fair_thresholds(scores, predicted, np.ones(20_000, bool), 0.05)
    stopped = scores > np.where(predicted == 2, own[2], common)
    assert stopped[predicted == 2].mean() < 0.05 and 0.045 < stopped.mean() <= 0.05
    assert fair_thresholds(scores, predicted, (predicted != 2) | (scores < 1.5), 0.05)[1] == {}


def test_a_promises_own_counts_always_pass_the_exact_test():
    wrong = np.isin(np.arange(114), [70, 81, 89, 95, 99, 104, 110])
    promised = 0
    for max_error in np.arange(0.02, 0.2, 0.001):
        with suppress(DataError):
            promise = bound_error(np.arange(114) / 114, wrong, np.ones(114, bool), max_error)[1]
            assert binom.cdf(promise.wrong, promise.accepted, max_error) <= 0.05
            promised += 1
    assert promised > 100
