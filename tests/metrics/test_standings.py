"""The paired tests, on simulated methods whose quality is known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from misgiving.metrics import paired
from misgiving.metrics.ranking import Ranking
from misgiving.metrics.standings import LEVEL, Result, against_baselines, against_the_best, holm


def simulated(random, areas, count, seeds=1, seed_spread=0.0, correlation=0.0):
    """A `Result` for each true AUROC, on `count` normal and as many anomalous inputs."""
    positive, common = np.arange(2 * count) < count, random.normal(size=2 * count)

    def scores(area):
        shift = 2**0.5 * stats.norm.ppf(area) + seed_spread * random.normal()
        return shift * positive + correlation**0.5 * common + (1 - correlation) ** 0.5 * random.normal(size=2 * count)

    return [Result({seed: paired.auroc(scores(area), positive) for seed in range(seeds)}) for area in areas]


def behind_the_best(results):
    return [gap.is_real for gap in against_the_best(sorted(results, key=lambda result: -result.mean.value))]


@pytest.mark.parametrize(
    ("methods", "options"),
    [(2, {}), (8, {}), (3, {"correlation": 0.9}), (2, {"count": 12}), (3, {"seeds": 3, "seed_spread": 0.5})],
)
def test_equal_methods_are_told_apart_no_more_often_than_the_level(methods, options):
    random, trials = np.random.default_rng(0), 400
    fields = [simulated(random, [0.85] * methods, **{"count": 150} | options) for _ in range(trials)]
    most = stats.binom.ppf(0.99, trials, LEVEL)
    assert sum(any(behind_the_best(field)) for field in fields) <= most
    leads = [against_the_best(sorted(field, key=lambda result: -result.mean.value)) for field in fields]
    assert sum(all(gap.is_likely for gap in gaps) for gaps in leads) <= most
    assert sum(any(g.is_real for g in against_baselines([(r, f[0]) for r in f[1:]])) for f in fields) <= most


@pytest.mark.parametrize("rivals", [1, 4])
def test_a_lead_of_two_hundredths_is_found_in_most_trials(rivals):
    random = np.random.default_rng(0)
    wins = [all(behind_the_best(simulated(random, [0.92] + [0.90] * rivals, 2500))) for _ in range(60)]
    assert np.mean(wins) > 0.6


def test_a_method_ties_with_its_own_copy_and_too_few_errors_show_nothing():
    scores, positive = np.arange(100.0), np.arange(100) >= 50
    assert paired.over_inputs(paired.auroc(scores, positive), paired.auroc(np.exp(scores / 9), positive)).p == 1
    assert paired.over_inputs(*(paired.auroc(sign * scores, scores > 95) for sign in (1, -1))).p == 1


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=4, max_size=40))
def test_the_estimates_are_the_metrics_of_a_run(cases):
    scores, positive = map(np.array, zip(*cases, (1, True), (1, False), (2, True), (3, False), strict=True))
    ranking, found = Ranking.of(scores, positive), paired.auroc(scores, positive)
    assert paired.augrc(scores, positive).value == pytest.approx(ranking.augrc())
    area, low, _ = ranking.auroc()
    assert (found.value, max(0, area - 1.959964 * np.linalg.norm(found.shares))) == pytest.approx((area, low), abs=1e-6)


def test_the_deviation_of_augrc_is_that_over_fresh_test_sets():
    random, found = np.random.default_rng(0), []
    for _ in range(500):
        wrong = random.random(400) < 0.2
        found.append(paired.augrc(random.normal(size=400) + wrong, wrong))
    stated = np.mean([np.linalg.norm(estimate.shares) for estimate in found])
    assert stated == pytest.approx(np.std([estimate.value for estimate in found]), rel=0.1)


def test_holms_correction():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])
