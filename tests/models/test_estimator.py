import tomllib

import numpy as np
import pytest
from sklearn import ensemble, linear_model, neighbors, svm
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import nextrow
from nextrow.experiment.config import load_config
from nextrow.models.contract import easy_examples
from nextrow.models.learner import Training

BOTH = ["classification", "regression"]


@pytest.mark.parametrize(
    ("estimator", "tasks", "is_compiled"),
    [
        (make_pipeline(StandardScaler(copy=False), linear_model.Ridge()), BOTH, True),
        (ensemble.ExtraTreesClassifier(8, min_samples_leaf=5), BOTH[:1], True),
        (svm.LinearSVC(), BOTH[:1], True),
        (neighbors.KNeighborsRegressor(), BOTH, False),
        (neighbors.KNeighborsClassifier(), BOTH[:1], False),
        (svm.SVC(), BOTH[:1], False),
    ],
    ids=lambda value: type(value).__name__,
)
def test_any_estimator_keeps_the_contract(estimator, tasks, is_compiled):
    learner = nextrow.Estimator(estimator=estimator)
    nextrow.check_learner(learner, tasks)
    program = learner.fit(Training(easy_examples(100, tasks[0], 0))).export()
    assert ("library" not in [node.op for node in program.nodes]) == is_compiled
    assert not hasattr(estimator, "n_features_in_")


def test_seeds_differ_though_the_estimator_has_its_own():
    learner = nextrow.Estimator(estimator=ensemble.ExtraTreesRegressor(2, random_state=7))
    rows, other = (easy_examples(100, "regression", seed) for seed in (0, 1))
    fits = [learner.fit(Training(rows, task="regression", seed=seed)) for seed in (0, 1)]
    assert [fit.native[0].random_state for fit in fits] == [7, 8]
    assert not np.array_equal(*(fit.predict(other.features) for fit in fits))


def test_a_config_holds_a_whole_pipeline():
    steps = make_column_transformer((MinMaxScaler((-1, 2)), [0, 2]), remainder="passthrough")
    last = ensemble.BaggingRegressor(ensemble.ExtraTreesRegressor(2, max_features=None), 2)
    config = load_config(config={"models": {"mine": make_pipeline(steps, last)}})
    again = load_config(config=tomllib.loads(config.to_toml())).models["mine"]
    assert repr(again.estimator) == repr(config.models["mine"].estimator)
    again.fit(Training(easy_examples(50, "regression", 0), task="regression"))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"estimator": "sklearn.linear_model:Rigde"}, "no estimator of scikit-learn"),
        ({"estimator": "sklearn.utils:shuffle"}, "no estimator of scikit-learn"),
        ({"estimator": "mine:Model"}, "trust"),
        ({"estimator": "sklearn.linear_model:Ridge", "params": {"alhpa": 1}}, "alhpa"),
        ({"estimator": {"class": "sklearn.linear_model:Ridge", "alhpa": 1}}, "alhpa"),
    ],
)
def test_mistakes_are_named_before_any_training(values, message):
    with pytest.raises(nextrow.NextrowError, match=message):
        load_config(config={"models": {"mine": {"kind": "sklearn", **values}}})


def test_a_classifier_cannot_predict_a_number():
    learner = nextrow.Estimator(estimator="sklearn.svm:SVC")
    with pytest.raises(nextrow.NextrowError, match="give a regressor"):
        learner.fit(Training(easy_examples(50, "regression", 0), task="regression"))
