"""What the three boosters add to the learner contract."""

import catboost.utils
import lightgbm
import numpy as np
import pytest
from scipy.special import expit

from nextrow import CatBoost, LightGBM, NextrowError, XGBoost
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.features.transform import Column
from nextrow.models.learner import Examples, Training

X = np.random.default_rng(0).normal(size=(1500, 3)).astype(np.float32)
NOISE = np.random.default_rng(1).exponential(size=1500) ** 2
SMALL = {"rounds": 40, "learning_rate": 0.25, "min_leaf_rows": 40, "feature_share": 1}
each_library = pytest.mark.parametrize("library", [LightGBM, XGBoost, CatBoost])


def examples(targets, features=X, weights=None):
    weights = np.ones(len(features)) if weights is None else weights
    targets = np.reshape(targets, (len(features), -1)).astype(np.float32)
    return Examples(features, targets, weights.astype("f4"), np.arange(len(features)), weights)


def fit(learner, rows, stop=None, task="regression", **options):
    """Every fit is also held to its export."""
    fitted = learner.fit(Training(rows, stop, task=task, **options))
    wanted = fitted.predict(rows.features)
    ours = Machine(Tables(fitted.export())).answer(rows.features)
    np.testing.assert_allclose(ours, wanted, atol=1e-5 * np.abs(wanted).max())
    return fitted


@each_library
def test_each_loss_finds_its_own_centre_of_skewed_noise(library):
    offsets = {
        loss: (fit(library(**SMALL), examples(X[:, 0] + NOISE), loss=loss).predict(X) - X[:, :1])
        for loss in ("squared", "huber", "absolute")
    }
    grid = np.linspace(0, 3, 301)
    delta = (X[:, 0] + NOISE).std()
    huber = grid[np.abs(np.clip(NOISE[:, None] - grid, -delta, delta).mean(axis=0)).argmin()]
    for loss, centre in (
        ("squared", NOISE.mean()),
        ("huber", huber),
        ("absolute", np.median(NOISE)),
    ):
        assert offsets[loss].mean() == pytest.approx(centre, abs=0.2)


@each_library
@pytest.mark.parametrize("loss", ["squared", "huber", "absolute"])
def test_the_labels_unit_changes_nothing_and_it_stops_on_its_loss(library, loss):
    def in_unit(unit):
        rows = examples(unit * (50 + X[:, 0] + NOISE / 4))
        train, stop = rows.take(np.arange(1000)), rows.take(np.arange(1000, 1500))
        fitted = fit(library(**SMALL), train, stop, loss=loss)
        training = Training(train, task="regression", loss=loss)
        assert np.argmin(fitted.curves.stop) + 1 == fitted.rounds
        best = training.mean_loss(fitted.predict(stop.features), stop)
        assert min(fitted.curves.stop) == pytest.approx(best, rel=1e-3)
        assert fitted.curves.train[-1] < 0.7 * fitted.curves.train[0]
        return fitted.predict(X)[:, 0] / unit

    small, large = in_unit(2.0**-17), in_unit(2.0**10)
    assert np.corrcoef(small, X[:, 0])[0, 1] > 0.9
    assert np.abs(small - large).mean() < 0.1


@each_library
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_stop_score_takes_the_losss_place(library, task):
    rows, seen = examples(X[:, 0] > 0), []

    def best_at_the_fifth(predictions):
        seen.append(predictions.copy())
        return 1e-9 * abs(len(seen) - 5)

    stop, loss = rows.take(np.arange(300)), "huber" if task == "regression" else None
    fitted = fit(library(**SMALL), rows, stop, task, stop_score=best_at_the_fifth, loss=loss)
    assert fitted.rounds == 5 == np.argmin(fitted.curves.stop) + 1
    assert fitted.curves.train[-1] < fitted.curves.train[0]
    np.testing.assert_allclose(fitted.predict(stop.features)[:, 0], seen[4], atol=1e-6)


@pytest.mark.parametrize(
    "learner",
    [LightGBM(params={"linear_tree": True}), CatBoost(params={"one_hot_max_size": 2})],
    ids=lambda learner: learner.kind,
)
def test_what_the_engine_lacks_is_left_to_the_library(learner):
    codes = np.random.default_rng(0).integers(0, 12, 1500)
    rows = examples(X[:, 0] + codes % 2 > 0.5, np.c_[X[:, 0], codes].astype(np.float32))
    columns = [Column("x"), Column("sector", 12)]
    fitted = fit(learner, rows, task="classification", columns=columns, rounds=30)
    assert "library" in [node.op for node in fitted.export().nodes]


@each_library
def test_codes_are_categories(library):
    codes = np.random.default_rng(0).integers(0, 12, 1500)
    rows = examples(codes % 2, np.c_[X[:, 0], codes].astype(np.float32))
    learner = library(**SMALL, **({"n_leaves": 2} if library is LightGBM else {"depth": 1}))

    def error(n_codes):
        fitted = fit(learner, rows, columns=[Column("x"), Column("sector", n_codes)])
        return np.abs(fitted.predict(rows.features) - rows.targets).mean()

    assert error(12) < 0.5 * error(0)


def logistic(target, logit):
    chance = expit(logit)
    return chance - target, chance * (1 - chance)


def costly_misses(target, output):
    slope = np.where(output < target, 9.0, 1.0)
    return slope * (output - target), slope


@each_library
def test_an_objective_of_ones_own(library):
    noise = np.random.default_rng(2).normal(size=1500)
    stumps = SMALL | ({"n_leaves": 2} if library is LightGBM else {"depth": 1})
    fitted = fit(library(**stumps, objective=costly_misses), examples(noise))
    assert fitted.predict(X).mean() == pytest.approx(0.86, abs=0.1)  # a normal's 0.9 expectile

    weights = np.where(noise > 0, 1.5, 0.5)
    rows = examples(noise > 0, weights=weights)
    fitted = fit(library(**stumps, objective=logistic), rows, rows, "classification")
    assert fitted.predict(X).mean() == pytest.approx(0.75, abs=0.03)
    best = Training(rows).mean_loss(fitted.predict(X), rows)
    assert min(fitted.curves.stop) == pytest.approx(best, rel=1e-4)
    with pytest.raises(NextrowError, match="two arrays"):
        fit(library(objective=lambda target, output: output - target), rows)


@pytest.mark.parametrize(
    "learner",
    [
        LightGBM(params={"objective": "quantile", "alpha": 0.9, "eta": 0.3, "n_estimators": 30}),
        XGBoost(
            params={"objective": "reg:quantileerror", "quantile_alpha": 0.9, "eta": 0.3}
            | {"n_estimators": 30}
        ),
        CatBoost(params={"objective": "Quantile:alpha=0.9", "eta": 0.3, "n_estimators": 30}),
    ],
    ids=lambda learner: learner.kind,
)
def test_the_librarys_own_parameters_win_under_any_name(learner):
    fitted = fit(learner, examples(X[:, 0] + NOISE))
    assert fitted.rounds == 30
    assert (fitted.predict(X)[:, 0] > X[:, 0] + NOISE).mean() == pytest.approx(0.9, abs=0.03)
    assert fit(learner, examples(NOISE), rounds=3).rounds == 3
    with pytest.raises(NextrowError, match="max_dpeth"):
        fit(type(learner)(params={"max_dpeth": 3}), examples(NOISE), rounds=1)
    with pytest.raises(NextrowError, match="eta and learning_rate"):
        fit(type(learner)(params={"eta": 0.1, "learning_rate": 0.2}), examples(NOISE))


def test_shared_bins_carry_nothing_from_one_fit_to_the_next():
    rows = examples(X[:, 0] + NOISE)
    wanted = fit(LightGBM(**SMALL), rows).predict(X)
    for params, weights in (
        ({"monotone_constraints": [-1, 0, 0]}, None),
        ({"max_depth": 1, "objective": "l1"}, None),
        ({"max_bin": 4}, None),
        ({}, NOISE),
    ):
        other = fit(LightGBM(**SMALL, params=params), examples(rows.targets, weights=weights))
        assert (other.predict(X) != wanted).any()
        np.testing.assert_array_equal(fit(LightGBM(**SMALL), rows).predict(X), wanted)


def test_one_booster_learns_the_mean_of_the_targets():
    targets = X > 0
    pooled = fit(LightGBM(**SMALL, one_booster=True), examples(targets), task="classification")
    plain = fit(LightGBM(**SMALL), examples(targets.mean(axis=1)), task="classification")
    assert isinstance(pooled.native, lightgbm.Booster)
    np.testing.assert_allclose(pooled.predict(X), np.tile(plain.predict(X), 3), atol=1e-6)


def test_the_gpu_is_asked_for_in_each_librarys_words():
    rows = examples(NOISE)
    with pytest.raises(lightgbm.basic.LightGBMError, match="CUDA"):
        fit(LightGBM(gpu=True), rows, rounds=1)
    assert XGBoost(gpu=True)._library_params(Training(rows))["device"] == "cuda"
    if not catboost.utils.get_gpu_device_count():
        with pytest.raises(NextrowError, match="CUDA"):
            fit(CatBoost(gpu=True), rows, rounds=1)
