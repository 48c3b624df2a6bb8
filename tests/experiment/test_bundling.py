import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import nextrow
from nextrow import NextrowError
from nextrow.models.pickling import packages_named_in, pythons_of

FEATURES = ["feature_39", "feature_7", "feature_5"]


def test_models_from_elsewhere_are_blended_and_replayed(table, stand_in):
    torch.manual_seed(0)
    nets, date = [torch.nn.Linear(3, 2).requires_grad_(False) for _ in range(3)], table["date"]
    trees = lightgbm.LGBMClassifier(n_estimators=5, verbosity=-1)
    trees.fit(table[FEATURES[::-1]], table["resp"] > 0)
    nextrow.make_bundle({"nets": nets, "trees": trees}, FEATURES, "mine", logits=["nets"])

    filled = torch.tensor(nextrow.fill_past_day_mean(table[FEATURES], date))
    medians = np.median([net(filled).sigmoid() for net in nets], axis=0)
    wanted = np.median(np.c_[medians, trees.predict_proba(table[FEATURES[::-1]])[:, 1]], axis=1)
    np.testing.assert_allclose(nextrow.load_bundle("mine").scores(table, date), wanted, atol=1e-6)
    assert "sample" not in repr(nextrow.replay("mine", stand_in, 99))


def test_logits_are_not_taken_for_probabilities():
    torch.manual_seed(0)
    with pytest.raises(NextrowError, match="list it in logits"):
        nextrow.make_bundle({"net": torch.nn.Linear(3, 5)}, FEATURES)


@pytest.fixture(scope="module")
def panel():
    """Eight tickers a day, with a text feature and one whose categories are numbers."""
    rng, n_rows = np.random.default_rng(0), 480
    frame = pd.DataFrame(
        {
            "day": np.arange(n_rows) // 8,
            "ticker": np.tile([*"HGFEDCBA"], 60),
            "x": rng.normal(size=n_rows).astype("f4"),
            "sector": rng.choice(["oil", "bank", "tech"], n_rows),
            "venue": rng.choice([30, 7, 12], n_rows),
        }
    )
    effects = 2 * (frame["sector"] == "oil") + (frame["venue"] == 12)
    return frame.assign(y=frame["x"] + effects + 3 * rng.normal(size=n_rows))


KEYS, COLUMNS = {"day": "day", "symbol": "ticker", "target": "y"}, ["x", "sector", "venue"]
CATEGORIES = {"sector": pd.CategoricalDtype(["tech", "oil", "bank"]), "venue": "category"}
ONE_HOT = make_column_transformer((OneHotEncoder(), ["sector"]), remainder="passthrough")
SMALL = {"verbosity": -1, "min_data_per_group": 5, "n_estimators": 20}


@pytest.mark.parametrize(
    ("model", "libraries"),
    [
        (lightgbm.LGBMRegressor(**SMALL), []),
        (xgboost.XGBRegressor(n_estimators=5, enable_categorical=True), []),
        (make_pipeline(ONE_HOT, KNeighborsRegressor()), ["sklearn"]),
        (
            catboost.CatBoostRegressor(
                9, cat_features=COLUMNS[1:], verbose=0, allow_writing_files=False
            ),
            ["catboost"],
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_model_of_a_panel_with_categories_predicts_what_it_does_itself(panel, model, libraries):
    inputs = panel[COLUMNS[::-1]].astype({} if libraries else CATEGORIES)
    model.fit(inputs, panel["y"])
    nextrow.make_bundle({"mine": model}, out="mine", data=panel, **KEYS)
    bundle = nextrow.load_bundle("mine", trust_code=bool(libraries))
    assert (bundle.in_steps, bundle.metric, bundle.members[0].libraries) == (True, "r2", libraries)
    assert "nextrow" not in packages_named_in(bundle.members[0].model)
    predicted = bundle.predict(panel[200:].drop(columns="y"))
    np.testing.assert_allclose(predicted["prediction"], model.predict(inputs[200:]), atol=1e-5)
    assert predicted["ticker"].tolist() == panel["ticker"][200:].tolist()


def test_the_keys_alone_describe_the_table_and_the_folds_become_members(panel):
    panel = panel.assign(ticker=panel["ticker"].map(ord))
    inputs = panel[COLUMNS].astype(CATEGORIES)
    rows = lightgbm.Dataset(inputs, panel["y"])
    folds = lightgbm.cv(SMALL, rows, nfold=2, stratified=False, return_cvbooster=True)["cvbooster"]
    models = {"folds": folds, "rule": lambda rows: 2 * rows[:, 0]}
    rank, weights = nextrow.Decision("rank"), {"folds": 3, "rule": 1}
    bundle = nextrow.make_bundle(models, COLUMNS, weights=weights, decision=rank, **KEYS)
    predicted = bundle.predict(panel)
    wanted = 0.75 * np.mean(folds.predict(inputs), axis=0) + 0.5 * panel["x"]
    np.testing.assert_allclose(predicted["prediction"], wanted, atol=1e-5)
    places = wanted.groupby(panel["day"]).rank(ascending=False) - 1
    assert predicted["action"].tolist() == places.tolist()


def test_a_model_may_read_the_symbol_and_the_time(panel):
    panel = panel.assign(minute=panel["day"] % 3, day=panel["day"] // 3)
    labels = panel["y"] + 9 * panel["ticker"].isin([*"BF"]) + 5 * panel["minute"]
    inputs = panel[["ticker", "x", "minute"]].astype({"ticker": "category"})
    model = lightgbm.LGBMRegressor(**SMALL).fit(inputs, labels)
    bundle = nextrow.make_bundle({"mine": model}, list(inputs), data=panel, time="minute", **KEYS)
    some = panel["ticker"] != "A"
    predicted = bundle.predict(panel[some])["prediction"]
    np.testing.assert_allclose(predicted, model.predict(inputs[some]), atol=1e-5)


def test_a_classifier_that_its_library_serves_opens_in_any_python(panel):
    model = KNeighborsClassifier().fit(panel[["venue", "x"]], panel["y"] > 0)
    bundle = nextrow.make_bundle({"near": model}, ["x", "venue"])
    assert not pythons_of(bundle.members[0].model)
    wanted = model.predict_proba(panel[["venue", "x"]])[:, 1]
    np.testing.assert_allclose(bundle.scores(panel, panel["day"]), wanted, atol=1e-6)


class Wayward(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.layer, self.function = torch.nn.Linear(3, 2), function

    def forward(self, x):
        self.kept = self.layer(self.function(x))
        return self.kept, x


@pytest.mark.parametrize("function", [torch.nan_to_num, lambda x: x.nan_to_num().cumsum(1)])
def test_a_net_that_handles_missing_values_gets_them(table, function):
    net, rows = Wayward(function), table[FEATURES].to_numpy("f4", copy=True)
    rows[::3, 1] = np.nan
    wanted = net(torch.tensor(rows))[0][:, 0].detach()
    bundle = nextrow.make_bundle({"net": net}, FEATURES, target="resp")
    np.testing.assert_allclose(bundle.scores(rows, table["date"]), wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda rows: rows[:, 0] - rows[:, 0].mean(), {}, "could look ahead"),
        (lambda rows: rows[:, 5], {}, "mine, model 0: it fails on rows of 3"),
        (Ridge().fit(np.eye(2), [0, 1]), {}, "takes 2 inputs, and there are 3"),
        (Ridge().fit(pd.DataFrame({"gone": [0, 1]}), [0, 1]), {}, "'gone'"),
        (Ridge(), {}, "has not been fitted"),
        (np.tanh, {"competition": "hull-tactical-market-prediction"}, "nextrow.Decision"),
        (np.tanh, {"threshold": 0.1}, "threshold is for a trade"),
    ],
)
def test_mistakes_are_named(model, options, message):
    with pytest.raises(NextrowError, match=message):
        nextrow.make_bundle({"mine": model}, FEATURES, target="y", **options)
