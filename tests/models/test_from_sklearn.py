import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble, linear_model, neighbors, neural_network, svm, tree
from sklearn import preprocessing as pre
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union

from nextrow import NextrowError, UnsupportedModelError, compile_model

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(900, 5)).round(2)
Y = X[:, 0] + X[:, 1] * X[:, 2] + RNG.normal(size=900)
HOLES = np.where(RNG.random(X.shape) < [0.2, 0.2, 0, 0, 0], np.nan, X * [1, 0.01, 30, 1, 1] + 7)
FRAME = pd.DataFrame(HOLES, columns=[*"abcde"])
TREES, BOOSTING = {"n_estimators": 7, "random_state": 0}, {"max_iter": 8}


def assert_same(model, rows=X, labels=Y, **options):
    model = clone(model).fit(rows[:600], labels[:600])
    compiled = compile_model(model, **options)
    given = rows.iloc[:, ::-1] if hasattr(rows, "iloc") else rows
    if not is_classifier(model):
        np.testing.assert_allclose(compiled.predict(given), model.predict(rows), 1e-4, 1e-4)
        return compiled
    np.testing.assert_array_equal(compiled.predict(given), model.predict(rows))
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(
            compiled.predict_proba(given), model.predict_proba(rows), 0, 1e-5
        )
    else:
        with pytest.raises(NextrowError, match="predict_proba"):
            compiled.predict_proba(given)
    return compiled


@pytest.mark.parametrize(
    "model",
    [linear_model.LinearRegression(fit_intercept=False), linear_model.RidgeCV(),
     linear_model.ElasticNet(0.01), linear_model.HuberRegressor(), linear_model.BayesianRidge(),
     linear_model.SGDRegressor(), linear_model.PoissonRegressor(), svm.LinearSVR(),
     neural_network.MLPRegressor(hidden_layer_sizes=(8, 4), max_iter=9),
     tree.DecisionTreeRegressor(), ensemble.GradientBoostingRegressor(loss="huber", **TREES),
     ensemble.HistGradientBoostingRegressor(loss="poisson", **BOOSTING),
     GridSearchCV(linear_model.Ridge(), {"alpha": [1, 900]}, cv=2)],
    ids=lambda model: type(model).__name__,
)  # fmt: skip
def test_regressors(model):
    assert_same(model, labels=abs(Y))


@pytest.mark.parametrize("model", [linear_model.Ridge(), ensemble.ExtraTreesRegressor(**TREES)])
def test_several_targets(model):
    assert_same(model, labels=np.c_[Y, X[:, 4]])


@pytest.mark.parametrize("cuts", [[0], [-1, 1]])
@pytest.mark.parametrize(
    "model",
    [linear_model.LogisticRegression(), linear_model.RidgeClassifier(), svm.LinearSVC(),
     linear_model.SGDClassifier("log_loss", random_state=0),
     neural_network.MLPClassifier(8, "tanh", max_iter=9, random_state=0),
     ensemble.RandomForestClassifier(**TREES), ensemble.GradientBoostingClassifier(**TREES),
     ensemble.HistGradientBoostingClassifier(**BOOSTING)],
    ids=lambda model: type(model).__name__,
)  # fmt: skip
def test_classifiers(model, cuts):
    assert_same(model, labels=np.array(["down", "flat", "up"])[np.digitize(Y, cuts)])


TREE_MODELS = [
    ensemble.RandomForestRegressor(**TREES),
    ensemble.HistGradientBoostingRegressor(max_bins=40, **BOOSTING),
    lightgbm.LGBMRegressor(verbosity=-1, **TREES),
    xgboost.XGBRegressor(**TREES),
]
STEPS = {
    "nothing": ["passthrough"],
    "standard": [SimpleImputer(strategy="median", add_indicator=True), pre.StandardScaler()],
    "missing kept": [pre.RobustScaler(), pre.MinMaxScaler((-1, 2), clip=True)],
    "selected": [SimpleImputer(), SelectKBest(f_regression, k=3), pre.MaxAbsScaler()],
    "union": [make_union(SimpleImputer(), SimpleImputer(strategy="constant", fill_value=-1))],
    "by column": [
        make_column_transformer(
            (make_pipeline(SimpleImputer(), pre.StandardScaler()), ["b", "a"]),
            ("drop", ["d"]),
            remainder="passthrough",
        )
    ],
}


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("steps", STEPS)
@pytest.mark.parametrize("model", TREE_MODELS, ids=lambda model: type(model).__name__)
def test_trees_after_steps_take_every_tied_value_the_same_way(steps, model):
    assert_same(make_pipeline(*STEPS[steps], model), FRAME)


def test_a_float32_sample_makes_the_steps_work_in_float32():
    rows = HOLES.astype(np.float32)
    assert_same(make_pipeline(*STEPS["standard"], TREE_MODELS[1]), rows, sample=rows)


@pytest.mark.parametrize("steps", ["standard", "selected", "union", "by column"])
def test_linear_models_after_steps(steps):
    assert_same(make_pipeline(*STEPS[steps], PCA(3, whiten=True), linear_model.Ridge()), FRAME)


def test_a_scaler_alone_gives_its_transform():
    scaler = pre.StandardScaler().fit(FRAME)
    np.testing.assert_allclose(
        compile_model(scaler).predict(FRAME), scaler.transform(FRAME), 0, 1e-4
    )


@pytest.mark.parametrize("labels", [[30, 2, 11, 5, 8], [*"ebdac"]])
def test_histogram_boostings_categories(labels):
    sector = pd.Series(np.array(labels, object)[np.digitize(Y, [-1, 0, 1])]).where(X[:, 3] < 1)
    sector[880:] = labels[4]  # which training never sees
    frame = FRAME.assign(c=sector.astype(float if labels[0] == 30 else object).astype("category"))
    model = ensemble.HistGradientBoostingRegressor(**BOOSTING)
    compiled = assert_same(model, frame, np.sin(3 * Y))
    assert compiled.predict_one(frame.iloc[0].to_dict()) == compiled.predict(frame)[0]


class Clipped(linear_model.Ridge):
    def predict(self, rows):
        return super().predict(rows).clip(-50, 50)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (neighbors.KNeighborsRegressor(), "KNeighborsRegressor"),
        (Clipped(), "Clipped"),
        (make_pipeline(pre.SplineTransformer(), linear_model.Ridge()), "SplineTransformer"),
        (make_pipeline(PCA(), tree.DecisionTreeRegressor()), "mixes columns"),
    ],
)
def test_what_the_engine_lacks_is_refused_by_name(model, message):
    with pytest.raises(NextrowError, match="has not been fitted"):
        compile_model(model)
    with pytest.raises(UnsupportedModelError, match=message):
        compile_model(clone(model).fit(X, Y))
