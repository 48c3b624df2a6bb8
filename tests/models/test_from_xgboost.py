import numpy as np
import pandas as pd
import pytest
import xgboost

from nextrow import UnsupportedModelError, compile_model

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 5)).round(1)
Y = X[:, 0] + X[:, 1] * X[:, 2] + RNG.normal(size=600)
X[RNG.random(X.shape) < 0.15] = np.nan
CLASSES = np.digitize(Y, [-1, 1])


def train(labels=Y, **params):
    return xgboost.train({"nthread": 1, "max_depth": 4, **params}, xgboost.DMatrix(X, labels), 8)


@pytest.mark.parametrize(
    "params",
    [{}, {"booster": "dart", "rate_drop": 0.4}, {"num_parallel_tree": 3, "subsample": 0.5},
     {"gamma": 1e9}, {"tree_method": "exact", "gamma": 3}, {"labels": np.c_[Y, -Y + 3]},
     {"objective": "reg:absoluteerror"}, {"objective": "count:poisson", "labels": abs(Y)},
     {"objective": "binary:logistic", "labels": Y > 1},
     {"objective": "binary:logitraw", "labels": Y > 1},
     {"objective": "multi:softprob", "num_class": 3, "labels": CLASSES},
     {"objective": "multi:softmax", "num_class": 3, "labels": CLASSES}],
)  # fmt: skip
def test_boosters_on_values_at_and_beside_each_threshold(params):
    booster = train(**params)
    cuts = booster.trees_to_dataframe()["Split"].dropna().to_numpy(np.float32)
    values = [cuts, np.nextafter(cuts, 9), np.nextafter(cuts, -9), cuts.astype(float) - 1e-12]
    hard = np.random.default_rng(1).choice(np.concatenate([*values, [np.nan, 0] * 30]), (3000, 5))
    rows = np.vstack([X, hard])
    wanted = booster.predict(xgboost.DMatrix(rows))
    np.testing.assert_allclose(compile_model(booster).predict(rows), wanted, 1e-5, 1e-5)


@pytest.mark.parametrize("labels", [Y > 0, CLASSES])
def test_an_early_stopped_wrapper_stops_and_its_bare_booster_does_not(labels):
    model = xgboost.XGBClassifier(early_stopping_rounds=3, missing=0.0)
    model.fit(X[:400], labels[:400], eval_set=[(X[400:], labels[400:])], verbose=False)
    compiled, booster = compile_model(model), model.get_booster()
    np.testing.assert_array_equal(compiled.predict(X), model.predict(X))
    np.testing.assert_allclose(compiled.predict_proba(X), model.predict_proba(X), atol=1e-6)
    np.testing.assert_allclose(
        compile_model(booster).predict(X), booster.inplace_predict(X), atol=1e-6
    )


@pytest.mark.parametrize("max_cat_to_onehot", [1, 100])
def test_categorical_splits_by_label_and_by_code(max_cat_to_onehot):
    rng = np.random.default_rng(0)
    codes = rng.integers(-1, 40, 2000)
    sector = pd.Categorical.from_codes(codes, [f"s{i}" for i in range(40)])
    frame = pd.DataFrame({"x": rng.normal(size=2000), "sector": sector})
    options = {
        "n_estimators": 10,
        "enable_categorical": True,
        "max_cat_to_onehot": max_cat_to_onehot,
    }
    model = xgboost.XGBRegressor(**options).fit(frame, np.sin(7 * codes) + frame["x"])
    compiled = compile_model(model)
    np.testing.assert_allclose(
        compiled.predict(frame.iloc[:, ::-1]), model.predict(frame), atol=1e-5
    )
    rows = np.c_[np.zeros(201), [*np.arange(-2, 48, 0.25), np.nan]]
    np.testing.assert_allclose(compiled.predict(rows), model.predict(rows), atol=1e-5)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"booster": "gblinear", "max_depth": None}, "gblinear"),
        ({"objective": "binary:hinge", "labels": Y > 0}, "binary:hinge"),
        ({"labels": np.c_[Y, Y], "multi_strategy": "multi_output_tree"}, "vector leaves"),
    ],
)
def test_what_the_engine_lacks_is_refused_by_name(params, message):
    with pytest.raises(UnsupportedModelError, match=message):
        compile_model(train(**params))


def test_labels_that_xgboost_garbles_are_refused():
    frame = pd.DataFrame(
        {"city": pd.Categorical.from_codes(CLASSES, ["Genève", "Paris", "Zürich"])}
    )
    with pytest.raises(UnsupportedModelError, match="ASCII"):
        compile_model(xgboost.XGBRegressor(n_estimators=2, enable_categorical=True).fit(frame, Y))
