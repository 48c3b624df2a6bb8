"""Each competition's metric, on cases that are worked out apart from our code."""

import math
import statistics

import numpy as np
import pytest
from scipy.stats import spearmanr

from nextrow import find_competition
from nextrow.metrics.scored import Scored


def value(slug, day, label, answer, weight=1, **more):
    return find_competition(slug).scoring.value(Scored.of(day, weight, label, answer, **more))


def test_optiver_is_the_mean_absolute_error_of_rows_with_a_target():
    assert value("optiver", [0, 0, 1, 1], [1, -2, np.nan, 4], [0, 1, 9, 2]) == (1 + 3 + 2) / 3


@pytest.mark.parametrize(
    ("positions", "is_wild", "is_tame"),
    [([1, 1, 1, 1], False, False), ([2, 1, 2, 0], True, False), ([0, 2, 0.5, 1], False, True)],
)
def test_hull(positions, is_wild, is_tame):
    market, free = [0.01, -0.004, 0.02, 0.001], [0.0001, 0.0002, 0.0001, 0.0003]
    own = [f * (1 - p) + p * r for p, r, f in zip(positions, market, free, strict=True)]

    def mean(returns):
        return math.prod(1 + x - f for x, f in zip(returns, free, strict=True)) ** (1 / 4) - 1

    wild = 1 + max(0, statistics.stdev(own) / statistics.stdev(market) - 1.2)
    tame = 1 + max(0, (mean(market) - mean(own)) * 100 * 252) ** 2 / 100
    assert (wild > 1, tame > 1) == (is_wild, is_tame)
    wanted = mean(own) / statistics.stdev(own) * math.sqrt(252) / wild / tame
    found = value("hull", range(4), market, positions, others={"risk_free_rate": free})
    assert found == pytest.approx(wanted)


def test_mitsui_ranks_only_the_targets_that_are_known():
    # The days' correlations are 1, -0.5 and 0.5: a mean of 1/3, and a variance of 7/18.
    label = [1, 2, 3, np.nan, 1, 2, 3, np.nan, np.nan, 1, 2, 3]
    answer = [1, 5, 9, 7, 3, 1, 2, 0, 1.5, 1, 3, 2]
    found = value("mitsui", np.arange(3).repeat(4), label, answer)
    assert found == pytest.approx(1 / 3 / math.sqrt(7 / 18))

    label, answer = np.random.default_rng(0).integers(5, size=(2, 6, 30))
    daily = [spearmanr(*day).statistic for day in zip(label, answer, strict=True)]
    found = value("mitsui", np.arange(6).repeat(30), label.ravel(), answer.ravel())
    assert found == pytest.approx(np.mean(daily) / np.std(daily))


def test_jpx():
    # Only the best, the 200th, one in between and the worst have returns. The mean weight is 1.5.
    label, rank = np.zeros((2, 500)), np.tile(np.arange(500), (2, 1))
    label[0, [0, 199, 250, 499]] = 0.03, 0.03, 5, -0.03
    label[1, [0, 300]] = 0.03, 0.015
    spreads = [(2 * 0.03 + 0.03 + 2 * 0.03) / 1.5, (2 * 0.03 - 0.015) / 1.5]
    mixed = np.random.default_rng(0).permutation(1000)
    columns = (np.ravel(c)[mixed] for c in (np.arange(2).repeat(500), label, rank))
    wanted = statistics.mean(spreads) / statistics.stdev(spreads)
    assert value("jpx", *columns) == pytest.approx(wanted)


def test_ubiquant_is_the_mean_of_each_times_correlation():
    found = value("ubiquant", [0, 0, 0, 1, 1, 1], [1, 2, 3, 1, 2, 3], [2, 4, 6, 3, 1, 2])
    assert found == pytest.approx((1 - 0.5) / 2)


def test_g_research_weighs_coins_and_drw_pools_all_rows():
    label, answer, weight = [1, 2, 4, 3], [1, 3, 2, 5], [1, 2, 1, 3]
    repeated = np.corrcoef(np.repeat(label, weight), np.repeat(answer, weight))[0, 1]
    assert value("g-research", [0, 0, 1, 1], label, answer, weight) == pytest.approx(repeated)
    assert value("drw", [0, 0, 1, 1], label, answer) == pytest.approx(2.5 / math.sqrt(5 * 8.75))
