from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

from nextrow.studies.allocation import baselines, forecast, peers, read_panel
from nextrow.studies.allocation.features import FeatureMeans, target_features
from nextrow.studies.allocation.masking import hide_at_random
from nextrow.studies.allocation.scoring import rmse

NAN, YEAR = np.nan, "galactic year"


@pytest.mark.parametrize("cut", [18, 23])
def test_nothing_later_than_a_row_moves_its_prediction(contest, panel, learner, cut):
    """Later rows are deleted, or replaced by wild ones with new entities and negative labels."""
    train, test, _ = contest
    last, rng = panel.periods[cut], np.random.default_rng(0)

    def wild(frame):
        later = frame[frame[YEAR] > last].copy()
        later.iloc[:, 2:] = 50 * rng.normal(size=later.iloc[:, 2:].shape)
        later.iloc[::2, 1] = "A new " + later.iloc[::2, 1]
        return pd.concat([frame[frame[YEAR] <= last], later])

    def early(train, test, **options):
        changed = read_panel(train, test)
        values = forecast(changed, learner, **options).values[changed.test]
        return values[changed.test[0] <= cut]

    expected = early(train, test)
    assert len(expected) > 10
    np.testing.assert_allclose(early(wild(train), wild(test)), expected, rtol=1e-9)
    cut_off = [frame[frame[YEAR] <= last] for frame in (train, test)]
    np.testing.assert_allclose(early(*cut_off), expected, rtol=1e-9)
    with_future = early(train, test, look_ahead=True, n_rounds=1)
    assert not np.allclose(early(*cut_off, look_ahead=True, n_rounds=1), with_future, rtol=1e-3)


def test_it_beats_the_baselines_and_each_round_refits(contest, panel, learner):
    truth, filled = contest[2], forecast(panel, learner)
    error = rmse(filled.values[panel.test], truth)
    assert error < 0.8 * rmse(baselines.last_known(panel), truth)
    ahead = rmse(forecast(panel, learner, look_ahead=True).values[panel.test], truth)
    assert ahead < min(error, 0.9 * rmse(baselines.interpolation(panel), truth))
    assert len(filled.rounds) == 3
    assert not np.array_equal(filled.rounds[0], filled.rounds[1])
    assert (filled.values[panel.is_labelled] == panel.labels[panel.is_labelled]).all()


@pytest.mark.parametrize(("kind", "share"), [("trend", 0.4), ("noise", 0.85), ("driven", 0.5)])
def test_pooled_models_forecast_periods_with_no_labels(panel_of, learner, kind, share):
    rng = np.random.default_rng(0)
    noise, driver = rng.normal(size=(2, 30, 60))
    truth = {
        "trend": (rng.normal(0.5, size=60) + 0.2 * noise).cumsum(axis=0),
        "noise": rng.normal(size=60) + noise,
        "driven": rng.normal(size=60) + driver + 0.1 * noise,
    }[kind]
    panel = panel_of(np.where(np.arange(30)[:, None] < 25, truth, NAN), driver[..., None])
    error = rmse(forecast(panel, learner, n_rounds=1).values[panel.test], truth[panel.test])
    assert error < share * rmse(baselines.last_known(panel), truth[panel.test])


def test_an_entity_follows_the_peers_whose_paths_are_like_its_own(panel_of):
    rng, side = np.random.default_rng(0), np.resize([1, -1], 40)
    shocks = np.resize([1, -1], 12)[:, None] * side
    truth = rng.normal(0, 20, 40) + (shocks + 0.05 * rng.normal(size=(12, 40))).cumsum(axis=0)
    labels = truth.copy()
    labels[-1, :4] = NAN
    np.testing.assert_allclose(forecast(panel_of(labels), None).values, truth, atol=0.3)


def test_a_new_entity_starts_where_its_features_place_it(panel_of):
    trait = np.random.default_rng(0).normal(size=30)
    labels = np.tile(2 * trait, (3, 1))
    labels[:, 0] = NAN
    filled = forecast(panel_of(labels, np.tile(trait, (3, 1))[..., None]), None)
    np.testing.assert_allclose(filled.values[:, 0], 2 * trait[0], atol=0.1)


def test_the_draws_cover_the_truth(contest, panel):
    filled, rng = forecast(panel, None), np.random.default_rng(0)
    low, high = np.percentile([filled.draw(panel.test, rng) for _ in range(200)], [10, 90], axis=0)
    assert 0.6 < np.mean((low < contest[2]) & (contest[2] < high)) < 0.95


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("look_ahead", [False, True])
@pytest.mark.parametrize(
    "labels",
    [
        [[1], [NAN]],
        [[1, NAN]],
        [[0, 0, 0], [0, NAN, 0], [NAN, NAN, NAN]],
        [[5] * 60] * 5 + [[NAN, 5] * 30] * 2,
        [[1e-9, 1e9, -3], [NAN, 2e9, NAN], [1, NAN, NAN]],
    ],
)
def test_degenerate_panels_get_finite_answers(panel_of, learner, labels, look_ahead):
    panel = panel_of(labels)
    filled = forecast(panel, learner, look_ahead=look_ahead)
    assert np.isfinite(filled.draw(panel.test, np.random.default_rng(0))).all()
    if np.nanstd(labels) == 0:
        np.testing.assert_allclose(filled.values, np.nanmean(labels), atol=1e-9)


def test_the_targets_unit_does_not_matter(panel):
    expected = forecast(panel, None, look_ahead=True).values
    scaled = forecast(replace(panel, labels=1e6 * panel.labels), None, look_ahead=True).values
    np.testing.assert_allclose(scaled, 1e6 * expected, rtol=0.01)


def test_the_peers_are_the_most_probable_gaussian_process():
    rng = np.random.default_rng(0)
    design, block_of = rng.normal(size=(30, 5)), np.array([0, 0, 1, 1, 1])
    steps, doubt, shape = design[:, 0] + rng.normal(size=30), rng.random(30), rng.random(30) + 0.5

    def covariances(log_variances):
        shared = design * np.exp(log_variances[block_of]) @ design.T
        return shared, shared + np.diag(doubt + np.exp(log_variances[-1]) * shape)

    def log_posterior(log_variances):
        likelihood = multivariate_normal(cov=covariances(log_variances)[1]).logpdf(steps)
        return likelihood - ((log_variances + 1) ** 2).sum() / (2 * 0.7**2)

    evidence = peers._Evidence(design, block_of, steps, doubt, shape)
    best = evidence.best(-1, 3)
    for nudge in 0.05 * np.vstack([np.eye(3), -np.eye(3)]):
        assert log_posterior(best + nudge) < log_posterior(best)
    shared, whole = covariances(best)
    mean = design @ evidence.posterior(best)[0]
    np.testing.assert_allclose(mean, shared @ np.linalg.solve(whole, steps))


def test_moving_means_and_indicators_agree_with_pandas():
    rng = np.random.default_rng(0)
    path = rng.normal(size=(15, 4)).cumsum(axis=0)
    gappy = pd.DataFrame(np.where(rng.random(path.shape) < 0.3, NAN, path))
    means = FeatureMeans(gappy.to_numpy()[..., None], look_ahead=False)
    np.testing.assert_allclose(means.traits[..., 0], gappy.ewm(alpha=0.1).mean())

    frame, is_labelled = pd.DataFrame(path), np.arange(15)[:, None] < [15, 14, 12, 0]
    last, age, *_, macd, rsi, _ = target_features(path, is_labelled).T
    assert (last.tolist(), age.tolist()) == (path[-1].tolist(), [0, 1, 3, 15])
    fast, slow = (frame.ewm(alpha=alpha).mean().iloc[-1] for alpha in (0.5, 0.15))
    np.testing.assert_allclose(macd, fast - slow)
    up, down = ((s * frame.diff()).clip(0).ewm(alpha=0.15).mean().iloc[-1] for s in (1, -1))
    np.testing.assert_allclose(rsi, 100 - 100 / (1 + up / down))


def test_baselines_on_a_written_out_case(panel_of):
    panel = panel_of([[1, 2], [NAN, 3], [NAN, 7], [4, NAN]])
    assert baselines.last_known(panel).tolist() == [1, 1, 7]
    assert baselines.interpolation(panel).tolist() == [2, 3, 7]
    assert baselines.nearest_paths(panel).tolist() == [2, 6, 10]


def test_the_peers_beat_the_baselines_on_the_real_contest(reference):
    real = read_panel(reference / "prohack/train.csv", reference / "prohack/test.csv")
    assert real.features.shape == (27, 181, 77)
    assert (real.is_labelled.sum(), real.protected[real.test].sum()) == (3865, 66)
    errors = np.zeros(4)
    for panel, truth in (hide_at_random(real, seed) for seed in range(5)):
        ours = [forecast(panel, None, look_ahead=a).values[panel.test] for a in (False, True)]
        simple = baselines.last_known(panel), baselines.interpolation(panel)
        errors += [rmse(values, truth) for values in (*ours, *simple)]
    assert (errors[:2] / errors[2:] < [0.8, 2 / 3]).all()
