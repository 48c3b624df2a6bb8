"""What every registered learner must do."""

import numpy as np
import pytest

from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.models.learner import Examples, Training
from nextrow.models.registry import LEARNERS

SMALL = {
    "width": 24, "epochs": 12, "batch_size": 100, "learning_rate": 0.04, "dropout": 0.05,
    "rounds": 150, "min_leaf_rows": 5, "feature_share": 1, "widths": [24], "d_code": 8,
    "filter_dropout": 0.05,
}  # fmt: skip

pytestmark = pytest.mark.parametrize("kind", LEARNERS)


def small(kind):
    return LEARNERS[kind](**{k: v for k, v in SMALL.items() if k in LEARNERS[kind].model_fields})


def examples(n_rows, task, seed):
    features = np.random.default_rng(seed).normal(size=(n_rows, 6)).astype(np.float32)
    returns = np.column_stack([features[:, 0], -features[:, 1]]) / 100
    targets = (returns > 0 if task == "classification" else returns).astype(np.float32)
    gain = returns[:, 0].astype(np.float32)
    return Examples(features, targets, np.ones(n_rows, np.float32), np.arange(n_rows) // 50, gain)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_it_learns_each_target_and_exports_what_it_predicts(kind, task):
    train, stop, test = (examples(n, task, seed) for seed, n in enumerate([1000, 300, 200]))
    fitted = small(kind).fit(Training(train, stop, task=task))
    predictions = fitted.predict(test.features)
    error = ((predictions - test.targets) ** 2).mean(axis=0)
    assert (error < 0.4 * test.targets.var(axis=0)).all()
    machine = Machine(Tables(fitted.export()))
    one_by_one = [machine.answer_one(row).copy() for row in test.features]
    np.testing.assert_allclose(one_by_one, predictions, atol=1e-5)
    np.testing.assert_array_equal(
        one_by_one, Machine(Tables(fitted.export())).answer(test.features)
    )


def test_weights_decide_between_rows_that_disagree(kind):
    train = examples(1000, "classification", 0)
    train.targets[::2] = 1 - train.targets[::2]
    train.weights[::2], train.weights[1::2] = 1.95, 0.05
    predictions = small(kind).fit(Training(train)).predict(train.features)
    assert ((predictions > 0.5) == train.targets)[::2].mean() > 0.8


def test_the_seed_and_the_rounds_decide_the_result(kind):
    train = examples(300, "classification", 0)
    fits = [small(kind).fit(Training(train, rounds=2, seed=seed)) for seed in (1, 1, 2)]
    first, again, other = (fit.predict(train.features) for fit in fits)
    assert fits[0].rounds == 2
    np.testing.assert_array_equal(first, again)
    assert (first != other).any() == (kind != "ridge")  # which draws nothing at random


def test_it_stops_early_when_learning_hurts(kind):
    train, stop = examples(600, "classification", 0), examples(300, "classification", 1)
    assert small(kind).fit(Training(train, stop._replace(targets=1 - stop.targets))).rounds <= 2
