"""What every registered learner must do, and that the public check finds what it should."""

from dataclasses import replace

import numpy as np
import pytest

import nextrow
from nextrow.models.contract import easy_examples
from nextrow.models.learner import Examples, Training
from nextrow.models.recipes import fit_recipe
from nextrow.models.registry import LEARNERS

SMALL = {
    "width": 24, "epochs": 12, "batch_size": 100, "learning_rate": 0.04, "dropout": 0.05,
    "rounds": 150, "min_leaf_rows": 5, "feature_share": 1, "widths": [24], "d_code": 8,
    "filter_dropout": 0.05, "estimator": "sklearn.ensemble:HistGradientBoostingRegressor",
}  # fmt: skip

each_kind = pytest.mark.parametrize("kind", LEARNERS)


def small(kind):
    return LEARNERS[kind](**{k: v for k, v in SMALL.items() if k in LEARNERS[kind].model_fields})


@each_kind
def test_it_keeps_the_contract(kind):
    # The Keras nets share all their code for regression, and each of their fits takes a second.
    is_slow = LEARNERS[kind].framework == "tensorflow" and kind != "plain_mlp"
    nextrow.check_learner(small(kind), ["classification", "regression"][: 2 - is_slow])


@each_kind
def test_it_stops_early_when_learning_hurts(kind):
    train, stop = easy_examples(600, "classification", 0), easy_examples(300, "classification", 1)
    assert small(kind).fit(Training(train, stop._replace(targets=1 - stop.targets))).rounds <= 2


@pytest.mark.parametrize("kind", ["residual_mlp", "plain_mlp", "lightgbm", "xgboost", "catboost"])
def test_the_seed_and_the_rounds_decide_the_result(kind):
    train = easy_examples(300, "classification", 0)
    first, other = (small(kind).fit(Training(train, rounds=2, seed=seed)) for seed in (1, 2))
    assert first.rounds == 2
    assert (first.predict(train.features) != other.predict(train.features)).any()


def all_rows(training):
    parts = [rows[:5] for rows in (training.train, training.stop) if rows]
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


class Faulty(nextrow.Learner):
    fault: str

    def fit(self, training):
        train = all_rows(training) if self.fault == "peeks" else training.train
        root = np.sqrt(1 if self.fault == "unweighted" else train.weights[:, None])
        slopes = np.linalg.lstsq(root * train.features, root * train.targets)[0]
        slopes *= {"idle": 0, "random": np.random.default_rng().uniform(1, 1.01)}.get(self.fault, 1)
        if self.fault == "scribbles":
            train.features[0] = 0
        return nextrow.Fitted(lambda rows: rows @ slopes)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("idle", "of an easy target's variance unexplained"),
        ("scribbles", "changed the rows"),
        ("unweighted", "did not follow those with more"),
        ("peeks", "learned from training.stop"),
        ("random", "two fits differ"),
    ],
)
def test_the_check_finds_each_fault(fault, message):
    with pytest.raises(nextrow.NextrowError, match=message):
        nextrow.check_learner(Faulty(fault=fault), ["regression"])


def test_a_sound_learner_passes_but_not_as_a_classifier():
    nextrow.check_learner(Faulty(fault=""), ["regression"])
    with pytest.raises(nextrow.NextrowError, match="must give probabilities"):
        nextrow.check_learner(Faulty(fault=""))


def test_recent_days_count_more():
    class Spy(nextrow.Learner):
        def fit(self, training):
            return nextrow.Fitted(np.zeros, native=training)

    rows = easy_examples(4, "regression", 0)._replace(day=np.array([1, 1, 2, 9]))
    seen = fit_recipe(Spy(recency_days=1), replace(Training(rows), stop=rows)).native
    assert seen.train.weights.tolist() == [0.5, 0.5, 1, 2]
    assert seen.stop.weights.tolist() == [1] * 4
