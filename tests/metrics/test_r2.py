import numpy as np
import pytest
from sklearn.metrics import r2_score

from nextrow.metrics.r2 import r2_card, r2_verdict, weighted_r2


def test_it_is_the_usual_r2_where_the_mean_label_is_zero():
    rng = np.random.default_rng(0)
    weight, label, prediction = rng.lognormal(size=500), *rng.normal(size=(2, 500))
    label -= np.average(label, weights=weight)
    wanted = r2_score(label, prediction, sample_weight=weight)
    card = r2_card(np.arange(500) // 50, weight, label, prediction, frozen=np.zeros(500))
    assert weighted_r2(weight, label, prediction) == pytest.approx(wanted)
    assert (card["r2"], card["frozen_r2"], card["gain"]) == pytest.approx((wanted, 0, wanted))
    assert r2_verdict(card).startswith("It did worse than predicting zero")


def test_the_interval_covers_the_truth_though_a_days_rows_move_together():
    rng, date, covered = np.random.default_rng(0), np.arange(60).repeat(20), []
    for _ in range(400):
        signal, noise = (rng.normal(size=60)[date] + rng.normal(size=1200) for _ in range(2))
        low, high = r2_card(date, np.ones(1200), signal + 3 * noise, signal)["r2_interval"]
        covered.append(low < 0.1 < high)
    assert 0.92 < np.mean(covered) < 0.98


def test_labels_of_zero_have_no_r2():
    card = r2_card(np.arange(9), np.ones(9), np.zeros(9), np.ones(9))
    assert card["r2"] is None
    assert "nothing to predict" in r2_verdict(card)
