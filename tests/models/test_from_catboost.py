import catboost
import numpy as np
import pandas as pd
import pytest

from nextrow import NextrowError, UnsupportedModelError, compile_model
from nextrow.engine.forest import pack_forest

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 5)).round(1)
Y = X[:, 0] + X[:, 1] * X[:, 2] + RNG.normal(size=600)
X[:, :2][RNG.random((600, 2)) < 0.15] = np.nan
QUIET = {"iterations": 12, "depth": 4, "verbose": 0, "allow_writing_files": False}


def hard_rows(model):
    """Values on each border and either side of it, and missing ones in every column."""
    cuts = np.concatenate([*model.get_borders().values()]).astype(np.float32).clip(-1e30, 1e30)
    values = [cuts, np.nextafter(cuts, 9), np.nextafter(cuts, -9), cuts.astype(float) + 1e-10]
    values.append(np.repeat([np.nan, np.inf, -np.inf], len(cuts) // 5))
    return RNG.choice(np.concatenate(values), (2000, 5))


@pytest.mark.parametrize(
    ("params", "labels"),
    [({}, Y), ({"nan_mode": "Max"}, Y), ({"grow_policy": "Depthwise"}, Y),
     ({"grow_policy": "Lossguide"}, Y), ({"loss_function": "Poisson"}, abs(Y)),
     ({"loss_function": "MultiRMSE"}, np.c_[Y, X[:, 3]]),
     ({"loss_function": "MultiRMSE", "grow_policy": "Depthwise"}, np.c_[Y, X[:, 3]])],
)  # fmt: skip
def test_regressors(params, labels):
    model = catboost.CatBoostRegressor(**QUIET, **params).fit(X, labels)
    compiled, rows = compile_model(model), hard_rows(model)
    np.testing.assert_allclose(compiled.predict(rows), model.predict(rows), 1e-5, 1e-6)
    np.testing.assert_allclose(compiled.predict_one(X[0]), model.predict(X[0]), 1e-5, 1e-6)


@pytest.mark.parametrize(
    ("loss", "cuts"), [("Logloss", [0]), ("MultiClass", [0, 1]), ("MultiClassOneVsAll", [0, 1])]
)
def test_an_early_stopped_classifier_on_named_columns(loss, cuts):
    frame = pd.DataFrame(X, columns=[*"abcde"])
    labels = np.array(["down", "flat", "up"])[np.digitize(Y, cuts)]
    model = catboost.CatBoostClassifier(**QUIET, loss_function=loss, learning_rate=1)
    model.fit(frame[:400], labels[:400], eval_set=(frame[400:], labels[400:]))
    compiled, shuffled = compile_model(model), frame.iloc[:, ::-1]
    np.testing.assert_array_equal(compiled.predict(shuffled), model.predict(frame).ravel())
    np.testing.assert_allclose(
        compiled.predict_proba(shuffled), model.predict_proba(frame), 0, 1e-6
    )


def test_symmetric_trees_of_several_depths_are_not_walked():
    parts = [catboost.CatBoost(QUIET | {"depth": depth}).fit(X, Y) for depth in (1, 5, 3)]
    model = catboost.sum_models(parts, [1, -2, 0.5])
    compiled, rows = compile_model(model), hard_rows(parts[1])
    np.testing.assert_allclose(compiled.predict(rows), model.predict(rows), 1e-5, 1e-6)
    n_levels = pack_forest(compiled.program.nodes[-1].arrays, 5)[0][0]
    assert n_levels == 5


def test_a_bare_model_from_a_file_gives_raw_values():
    catboost.CatBoostClassifier(**QUIET).fit(X, Y > 0).save_model("model.cbm")
    model = catboost.CatBoost().load_model("model.cbm")
    np.testing.assert_allclose(compile_model(model).predict(X), model.predict(X), atol=1e-6)


def test_what_cannot_be_compiled_is_named():
    frame = pd.DataFrame({"x": X[:, 3], "sector": np.where(Y > 0, "bank", "oil")})
    with pytest.raises(UnsupportedModelError, match="categorical features"):
        compile_model(catboost.CatBoostRegressor(**QUIET).fit(frame, Y, cat_features=["sector"]))
    with pytest.raises(NextrowError, match="has not been fitted"):
        compile_model(catboost.CatBoostRegressor())
