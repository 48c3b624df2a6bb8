import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as sk

import nextrow
from nextrow.metrics.card import Card, card_of
from nextrow.metrics.registry import METRICS, find_metric
from nextrow.metrics.scored import Scored
from nextrow.metrics.skill import mean_test


def drawn(seed=0, signal=0.3, n_days=40, mean=0.0):
    rng, n = np.random.default_rng(seed), n_days * 30
    score = rng.normal(size=n).round(1)
    label = mean + signal * score + rng.standard_t(4, n).round(1)
    columns = {"day": np.arange(n) // 30, "time": np.arange(n) // 10 % 3, "label": label}
    return pd.DataFrame(columns | {"weight": rng.uniform(size=n), "score": 0.3 * score})


def scored(frame, metric=None):
    decision = metric.decision if metric else nextrow.Decision()
    answer = decision.answers(frame.score, frame.weight)
    return Scored.of(frame.day, frame.weight, frame.label, frame.score, answer, time=frame.time)


def by_step(frame, function):
    return frame.groupby(["day", "time"])[["score", "label"]].apply(lambda s: function(*s.T.values))


def long_short(p, y):
    return (p - p.mean()) @ y / np.abs(p - p.mean()).sum()


def test_each_metric_agrees_with_another_library():
    f = drawn()
    y, p, w, even = f.label, f.score, f.weight, f.assign(weight=1.0)
    returns = by_step(f, long_short).groupby("day").sum()
    covariance = np.cov(p, y, aweights=w)
    wanted = {
        "r2": (f, 1 - (w * (y - p) ** 2).sum() / (w * y**2).sum()),
        "rmse": (f, sk.root_mean_squared_error(y, p, sample_weight=w)),
        "mae": (f, sk.mean_absolute_error(y, p, sample_weight=w)),
        "auc": (f, sk.roc_auc_score(y > 0, p)),
        "profit": (f, (w * y)[p >= 0].sum()),
        "utility": (f, nextrow.utility(f.day, w, y, p >= 0)),
        "pearson": (f, covariance[0, 1] / np.sqrt(np.diag(covariance).prod())),
        "ic": (even, by_step(f, lambda p, y: stats.pearsonr(p, y)[0]).mean()),
        "rank_ic": (even, by_step(f, lambda p, y: stats.spearmanr(p, y)[0]).mean()),
        "sharpe": (even, 252**0.5 * returns.mean() / returns.std()),
    }
    assert wanted.keys() == METRICS.keys()
    for name, (frame, value) in wanted.items():
        rows = scored(frame.sample(frac=1, random_state=0), METRICS[name])
        assert METRICS[name].value(rows) == pytest.approx(value), name


def test_rows_without_a_label_are_not_scored():
    frame, metric = drawn(), METRICS["rank_ic"]
    gaps = frame.assign(label=frame.label.mask((frame.index % 7 == 0) | (frame.day == 3)))
    card = card_of(metric, scored(gaps))
    assert (card.n_days, card.n_rows) == (39, gaps.label.count())
    assert card.score == metric.value(scored(gaps.dropna()))


OWN = nextrow.make_metric(sk.mean_absolute_error, higher_is_better=False)


@pytest.mark.parametrize("metric", [*METRICS.values(), OWN], ids=lambda metric: metric.name)
def test_skill_is_found_in_a_signal_and_seldom_in_noise_with_a_mean(metric):
    card = card_of(metric, scored(drawn(signal=0.6), metric))
    assert card.shows_skill
    assert Card.model_validate(card.as_json()) == card
    assert card.as_json()[metric.name] == card.as_json()["score"]
    assert ("profit" in card.as_json()) == (metric.decision.kind == "trade")

    # Predicting the labels' mean beats predicting zero, and is no skill.
    n_seeds = 5 if metric is OWN else 100
    noise = (drawn(seed, signal=0, mean=0.5) for seed in range(n_seeds))
    noise = (scored(f.assign(score=0.5 + f.score - 0.4 * (f.score < 0)), metric) for f in noise)
    assert sum(card_of(metric, rows).shows_skill for rows in noise) <= 0.06 * n_seeds


@pytest.mark.parametrize("name", ["auc", "pearson", "rank_ic", "rmse"])
def test_intervals_cover_the_truth(name):
    metric = METRICS[name]
    truth = metric.value(scored(drawn(999, n_days=6000), metric))
    ends = np.array([card_of(metric, scored(drawn(s), metric)).score_interval for s in range(150)])
    assert 0.89 <= np.mean((ends[:, 0] < truth) & (truth < ends[:, 1])) < 1


@pytest.mark.parametrize(("n_days", "horizon"), [(100, 5), (100, 21), (250, 21), (250, 60)])
def test_overlapping_labels_claim_skill_as_seldom_as_promised(n_days, horizon):
    paths = np.random.default_rng(0).normal(size=(3000, n_days + horizon)).cumsum(axis=1)
    gains = paths[:, horizon:] - paths[:, :-horizon]
    assert 0.015 < np.mean([mean_test(g, horizon).p_value < 0.025 for g in gains]) < 0.034


def test_a_hold_out_of_under_four_horizons_claims_nothing():
    card = card_of(METRICS["r2"], scored(drawn()), horizon=21)
    assert card.skill_p_value is None
    assert "fewer than 84 days of labels that look 21 days ahead" in card.verdict()


def test_a_bad_metric_is_refused_with_its_cause():
    with pytest.raises(nextrow.SettingsError, match="choose one of utility"):
        find_metric("sortino")
    with pytest.raises(nextrow.SettingsError, match="which way is better"):
        find_metric(sk.max_error)
    with pytest.raises(nextrow.SettingsError, match=r"one number .* on day 0"):
        nextrow.make_metric(lambda y, p: y - p, higher_is_better=True).value(scored(drawn()))


def test_decisions_keep_to_their_step():
    score, step = [1.0, 3.0, 5.0, 9.0, 4.0], [0, 0, 1, 1, 1]
    assert nextrow.Decision("rank").answers(score, 1, step).tolist() == [1, 0, 1, 0, 2]
    assert nextrow.Decision("centred").answers(score, 1, step).tolist() == [-1, 1, -1, 3, -2]
    trade = nextrow.Decision("trade", threshold=3)
    assert trade.answers(score, [1, 1, 0, 1, 1]).tolist() == [0, 1, 0, 1, 1]
