import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu

from misgiving.decisions.sequential import DriftState, DriftTest
from misgiving.decisions.thresholds import CleanScores, Rates, Thresholds
from misgiving.errors import ConfigError, DataError


def test_mistrust_is_the_mann_whitney_statistic():
    generator = np.random.default_rng(0)
    reference, scores = generator.normal(size=200).round(1), generator.normal(size=30).round(1)
    mistrust, _ = DriftState(DriftTest.calibrate(reference, 7, 0.01)).update(scores)
    windows = [scores[max(0, end - 7) : end] for end in range(1, 31)]
    np.testing.assert_allclose(mistrust, [mannwhitneyu(w, reference).statistic / (len(w) * 200) for w in windows])


TEST = DriftTest.calibrate(np.linspace(0, 1, 100), 5, 0.01)


@given(st.lists(st.sampled_from([0.0, 0.3, 0.9, 2.0, np.nan]), max_size=60), st.lists(st.integers(0, 60)))
def test_any_batching_gives_the_same_answers_in_constant_memory(scores, cuts):
    state = DriftState(TEST)
    pieces = [state.update(piece) for piece in np.split(np.array(scores), sorted(cuts))]
    np.testing.assert_array_equal(np.concatenate(pieces, 1), DriftState(TEST).update(np.array(scores)))
    assert len(state.recent) <= 5


@pytest.mark.parametrize(("window", "rate", "references"), [(10, 0.001, 2000), (25, 0.01, 500), (100, 0.05, 300)])
def test_clean_streams_raise_alarms_at_the_requested_rate(window, rate, references):
    generator = np.random.default_rng(0)
    limits = DriftTest.calibrate(np.zeros(references), window, rate).limits
    tests = (DriftTest(np.sort(generator.random(references)), limits) for _ in range(400))
    shares = [DriftState(test).update(generator.random(5000))[1].mean() for test in tests]
    assert abs(np.mean(shares) - rate) < 3 * np.std(shares) / 20 < 0.3 * rate


def test_a_test_that_could_never_fire_is_refused():
    with pytest.raises(ConfigError, match="can never raise an alarm"):
        DriftTest.calibrate(np.arange(50.0), 2, 1e-6)


def of_one_class(risk, novelty):
    return CleanScores(risk, novelty, novelty, novelty, np.zeros(len(risk), int))


def test_verdicts_come_at_the_requested_rates():
    generator = np.random.default_rng(0)

    def clean(count):
        novelty = generator.random(count)
        return (novelty + generator.random(count)) / 2, novelty

    fitted = [Thresholds.calibrate(of_one_class(*clean(499)), Rates()) for _ in range(400)]
    verdicts = np.array([thresholds.verdicts(*clean(1000), np.zeros(1000, int)) for thresholds in fitted])
    assert (verdicts == "reject").mean() == pytest.approx(0.01, abs=0.001)
    assert (verdicts == "flag").mean() == pytest.approx(0.05, abs=0.002)


def test_too_little_validation_data_says_how_much_is_needed():
    assert Thresholds.calibrate(of_one_class(np.zeros(99), np.arange(99.0)), Rates()).novelty == 98
    with pytest.raises(DataError, match=r"reject_rate=0\.01 needs at least 99 validation inputs, but there are 98"):
        Thresholds.calibrate(of_one_class(np.zeros(98), np.arange(98.0)), Rates())
    with pytest.raises(ConfigError, match="flag_rate is a share"):
        Rates(flag_rate=5)
