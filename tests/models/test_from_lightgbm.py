import re

import lightgbm
import numpy as np
import pandas as pd
import pytest

from nextrow import UnsupportedModelError, compile_model

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 5)).round(1)
Y = X[:, 0] + X[:, 1] * X[:, 2] + RNG.normal(size=600)
X[:, :3][RNG.random((600, 3)) < 0.15] = np.nan


def train(labels=Y, **params):
    params = {"verbosity": -1, "num_leaves": 8, "num_threads": 1, **params}
    return lightgbm.train(params, lightgbm.Dataset(X, labels), 12)


def hard_rows(booster):
    """Values on each threshold and either side of it, zeros, missing and infinite values."""
    lines = re.findall(r"^threshold=(.*)", booster.model_to_string(), re.MULTILINE)
    cuts = np.array(" ".join(lines).split(), float).clip(-1e30, 1e30)
    values = [cuts, np.nextafter(cuts, 9), np.nextafter(cuts, -9)]
    values.append(np.repeat([0, 1e-36, -1e-36, np.nan, np.inf, -np.inf], 1 + len(cuts) // 5))
    return np.vstack([X, np.random.default_rng(1).choice(np.concatenate(values), (3000, 5))])


def assert_same(booster):
    compiled, rows = compile_model(booster), hard_rows(booster)
    for dtype in (np.float64, np.float32):
        typed = rows.astype(dtype)
        np.testing.assert_allclose(compiled.predict(typed), booster.predict(typed), 1e-5, 1e-6)
    np.testing.assert_allclose(compiled.predict_one(X[0]), booster.predict(X[:1])[0], 1e-5, 1e-6)


@pytest.mark.parametrize(
    "params",
    [{}, {"zero_as_missing": True}, {"use_missing": False}, {"min_data_in_leaf": 500},
     {"reg_sqrt": True}, {"boosting": "dart"}, {"objective": "quantile"},
     {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.5},
     {"objective": "binary", "labels": Y > 0, "sigmoid": 0.5},
     {"objective": "cross_entropy_lambda", "labels": Y > 0},
     {"objective": "poisson", "labels": abs(Y)},
     {"objective": "multiclass", "num_class": 3, "labels": np.digitize(Y, [-1, 1])},
     {"objective": "multiclassova", "num_class": 3, "labels": np.digitize(Y, [-1, 1])}],
)  # fmt: skip
def test_boosters(params):
    assert_same(train(**params))


@pytest.mark.parametrize("decision_type", [0, 2, 4, 6, 8, 10])
def test_each_missing_value_branch_when_forced(decision_type):
    text = re.sub(r"tree_sizes=.*\n", "", train().model_to_string())
    forced = re.sub(
        r"(?<=decision_type=).*", lambda line: re.sub(r"\d+", str(decision_type), line[0]), text
    )
    assert_same(lightgbm.Booster(model_str=forced))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_an_early_stopped_classifier_on_named_columns(n_classes):
    frame = pd.DataFrame(X, columns=["a b", *"cdef"])
    labels = np.array([7, 8, 9])[np.digitize(Y, [0, 1][: n_classes - 1])]
    model = lightgbm.LGBMClassifier(verbosity=-1, learning_rate=0.5, early_stopping_round=3)
    model.fit(frame[:400], labels[:400], eval_X=frame[400:], eval_y=labels[400:] - 7)
    compiled, shuffled = compile_model(model), frame.iloc[:, ::-1]
    np.testing.assert_array_equal(compiled.predict(shuffled), model.predict(frame))
    np.testing.assert_allclose(
        compiled.predict_proba(shuffled), model.predict_proba(frame), atol=1e-6
    )


def test_linear_trees_are_refused():
    with pytest.raises(UnsupportedModelError, match="linear trees"):
        compile_model(train(linear_tree=True))


@pytest.mark.parametrize("max_cat_to_onehot", [1, 100])
def test_categorical_splits(max_cat_to_onehot):
    rng = np.random.default_rng(0)
    codes = np.where(rng.random(3000) < 0.1, np.nan, rng.integers(0, 70, 3000))
    rows, labels = np.c_[codes, rng.normal(size=3000)], np.sin(np.nan_to_num(codes) * 7)
    params = {"verbosity": -1, "min_data_per_group": 5, "max_cat_to_onehot": max_cat_to_onehot}
    booster = lightgbm.train(params, lightgbm.Dataset(rows, labels, categorical_feature=[0]), 15)
    rows[:600, 0] = [*np.arange(-3, 146, 0.25), np.nan, 1e6, -1e6, np.nextafter(-1, 0)]
    np.testing.assert_allclose(
        compile_model(booster).predict(rows), booster.predict(rows), atol=1e-6
    )


def test_a_frames_category_labels():
    frame = pd.DataFrame({"x": X[:, 3], "sector": pd.cut(Y, 4, labels=[*"dacb"], ordered=False)})
    model = lightgbm.LGBMRegressor(verbosity=-1, min_data_per_group=5).fit(frame, Y)
    frame["sector"] = pd.Categorical(["new", *frame["sector"][1:]])
    compiled, wanted = compile_model(model), model.predict(frame)
    np.testing.assert_allclose(compiled.predict(frame), wanted, atol=1e-6)
    assert compiled.predict_one(frame.iloc[1].to_dict()) == pytest.approx(wanted[1], abs=1e-6)


def test_labels_are_never_given_to_another_column():
    frame = pd.DataFrame({"k": np.digitize(Y, [0, 1]), "c": pd.cut(X[:, 3], 3, labels=[5, 6, 7])})
    model = lightgbm.LGBMRegressor(verbosity=-1).fit(frame, Y, categorical_feature=["k"])
    np.testing.assert_allclose(compile_model(model).predict(frame), model.predict(frame), atol=1e-6)


def test_ordered_categories():
    size = pd.cut(Y, 3, labels=["small", "middle", "large"])
    sector = pd.cut(X[:, 4], 3, labels=[*"bca"], ordered=False)
    frame = pd.DataFrame({"size": size, "x": X[:, 3], "sector": sector})
    model = lightgbm.LGBMRegressor(verbosity=-1, min_data_per_group=5).fit(frame, Y + X[:, 4])
    wanted = model.predict(frame)
    np.testing.assert_allclose(compile_model(model).predict(frame.iloc[:, ::-1]), wanted, atol=1e-6)
    for row in (frame.iloc[1], frame.iloc[1].to_dict()):
        assert compile_model(model).predict_one(row) == pytest.approx(wanted[1], abs=1e-6)


def test_columns_that_differ_only_by_case():
    frame = pd.DataFrame(X, columns=["v", "V", "bid size", "Bid size", "x"])
    model = lightgbm.LGBMRegressor(verbosity=-1, n_estimators=9).fit(frame, Y)
    ours = compile_model(model).predict(frame.iloc[:, ::-1])
    np.testing.assert_allclose(ours, model.predict(frame), atol=1e-6)


def test_the_boosters_of_a_cross_validation():
    params = {"verbosity": -1, "learning_rate": 0.5, "early_stopping_round": 3}
    results = lightgbm.cv(
        params, lightgbm.Dataset(X, Y), nfold=3, stratified=False, return_cvbooster=True
    )
    folds = results["cvbooster"]
    np.testing.assert_allclose(compile_model(folds).predict(X), folds.predict(X), atol=1e-6)
