import numpy as np
import pytest

from nextrow import NextrowError, utility
from nextrow.metrics.card import card_of
from nextrow.metrics.registry import METRICS
from nextrow.metrics.scored import Scored
from nextrow.metrics.skill import SIGNIFICANCE, mean_test


def test_utility_written_out():
    # Daily profits are 3, -2.9 and 0, and the day without a trade counts.
    t = 0.1 / np.hypot(3, 2.9) * np.sqrt(250 / 3)
    value = utility([7, 2, 7, 9], [1, 2, 4, 5], [1, -1.45, 0.5, 9], [1, 1, 1, 0])
    assert value == pytest.approx(t * 0.1)


@pytest.mark.parametrize(("resp", "action", "wanted"), [(1, 1, 12), (-1, 1, 0), (1, 0, 0)])
def test_utility_is_capped_and_never_negative(resp, action, wanted):
    assert utility([0, 1], [1, 1], [resp] * 2, [action] * 2) == wanted


def test_utility_refuses_missing_returns():
    with pytest.raises(NextrowError, match="resp is missing or infinite in row 1"):
        utility([0, 1], [1, 1], [1, np.nan], [1, 1])


@pytest.mark.parametrize("n_days", [10, 30, 250])
@pytest.mark.parametrize("correlation", [0, 0.3])
def test_false_positive_rate(n_days, correlation):
    daily = np.random.default_rng(0).standard_t(4, size=(3000, n_days))
    for day in range(1, n_days):
        daily[:, day] += correlation * daily[:, day - 1]
    rate = np.mean([mean_test(series).p_value < SIGNIFICANCE for series in daily])
    assert 0.012 < rate < 0.04


def test_market_drift_is_not_skill_even_when_heavy_rows_are_preferred():
    rng, date = np.random.default_rng(0), np.repeat(np.arange(60), 50)
    weight = rng.lognormal(size=len(date))
    markets = (Scored.of(date, weight, rng.normal(0.5, 1, 3000), weight > 1) for _ in range(300))
    p_values = [mean_test(METRICS["utility"].gains(rows)).p_value for rows in markets]
    assert np.mean(np.less(p_values, SIGNIFICANCE)) < 0.04


def test_verdicts():
    rng, date = np.random.default_rng(0), np.repeat(np.arange(60), 50)
    weight, resp = np.ones(len(date)), rng.normal(size=len(date))

    def words(action, resp=resp, n=None):
        return card_of(METRICS["utility"], Scored.of(date[:n], 1, resp[:n], action[:n])).verdict()

    assert "more than luck" in words(resp + 5 * rng.normal(size=len(date)) > 0)
    assert "cannot be told from luck" in words(weight, resp + 1)
    assert "lost money" in words(resp < 0)
    assert "no trades" in words(0 * weight)
    assert "fewer than 5 days" in words(resp > 0, n=100)


def test_the_interval_of_r2_covers_the_truth_though_a_days_rows_move_together():
    rng, date, covered = np.random.default_rng(0), np.arange(60).repeat(20), []
    for _ in range(400):
        signal, noise = (rng.normal(size=60)[date] + rng.normal(size=1200) for _ in range(2))
        rows = Scored.of(date, 1, signal + 3 * noise, signal)
        low, high = card_of(METRICS["r2"], rows).score_interval
        covered.append(low < 0.1 < high)
    assert 0.92 < np.mean(covered) < 0.98


def test_the_verdicts_on_values():
    def words(label, score):
        return card_of(METRICS["r2"], Scored.of(np.arange(9), 1, label, score)).verdict()

    assert "undefined" in words(np.zeros(9), 1)
    assert words(np.arange(9), -1).startswith("It did worse than a constant prediction")
