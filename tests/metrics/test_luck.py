import numpy as np
import pytest

from nextrow.experiment import trials
from nextrow.metrics.luck import Trial, count_luck, overfitting_probability


def best_of(gains):
    tried = [Trial(np.arange(len(gains)), column) for column in gains.T]
    return count_luck(max(tried, key=lambda trial: trial.gains.mean() / trial.gains.std()), tried)


def test_the_best_of_many_noises_is_not_believed_and_real_skill_is():
    rng = np.random.default_rng(0)
    noises = [best_of(rng.normal(size=(100, 40))) for _ in range(12)]
    assert max(luck.deflated_sharpe for luck in noises) < 0.95
    assert np.mean([luck.overfitting_probability for luck in noises]) == pytest.approx(
        0.5, abs=0.12
    )

    gains = rng.normal(size=(100, 40))
    gains[:, 7] += 0.8
    assert best_of(gains).deflated_sharpe > 0.99
    assert best_of(gains).overfitting_probability < 0.02


def test_overfitting_written_out():
    # Of the six ways to halve four blocks, the two that part early from late reverse the order.
    early = np.array([3, 4, 3, 4, -1, -2, -1, -2])
    steady = np.array([0.1, -0.1] * 4)
    assert overfitting_probability(np.c_[early, steady]) == pytest.approx(2 / 6)
    assert overfitting_probability(np.c_[early]) is None


def test_the_record_counts_each_trial_once_and_cut_short_ones_too():
    rng = np.random.default_rng(1)
    chosen = Trial(np.arange(30), rng.normal(0.4, 1, 30))
    alone = trials.luck_of("some data", chosen)
    assert trials.luck_of("some data", chosen) == alone
    assert (alone.n_trials, alone.daily_sharpe_of_luck) == (1, 0)

    trials.record("some data", [Trial(np.arange(10), rng.normal(size=10)) for _ in range(50)])
    among_many = trials.luck_of("some data", chosen)
    assert (among_many.n_trials, among_many.n_comparable_trials) == (51, 1)
    assert among_many.deflated_sharpe < alone.deflated_sharpe - 0.1
    assert trials.luck_of("other data", chosen) == alone


def test_overlapping_labels_do_not_flatter_the_deflated_sharpe_ratio():
    paths, days = np.random.default_rng(0).normal(size=(200, 220)).cumsum(axis=1), np.arange(210)
    noises = [Trial(days, gains) for gains in paths[:, 10:] - paths[:, :-10]]

    def convinced(horizon):
        return np.mean([count_luck(t, [t], horizon).deflated_sharpe > 0.95 for t in noises])

    assert convinced(10) <= 0.07 < 0.2 < convinced(1)
