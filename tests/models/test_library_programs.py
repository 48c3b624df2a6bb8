"""Models that the engine cannot compile are served by their own libraries."""

import keras
import lightgbm
import numpy as np
import pytest
import torch
import xgboost

from nextrow import NextrowError
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.models.keras.learners import KerasLearner
from nextrow.models.learner import Examples, Fitted, Learner, Training
from nextrow.models.library_programs import library_program
from nextrow.models.recipes import fit_recipe
from nextrow.models.torch.learners import TorchLearner

X = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
ONES = np.ones(200, np.float32)
TRAINING = Training(Examples(X, X[:, :1] + 5, ONES, ONES, ONES), rounds=1, task="regression")


class Sorting(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x.sort(dim=1).values)


class Branching(Sorting):
    def forward(self, x):
        return super().forward(x) if x.abs().sum() > 0 else x[:, :1]


class InTorch(TorchLearner):
    module: type

    def build(self, training):
        return self.module(3, 1)


class InKeras(KerasLearner):
    def build(self, training):
        row = keras.Input((3,))
        return keras.Model(row, keras.layers.Dense(1)(keras.ops.sort(row, axis=1)))


class Plain(Learner):
    function: object

    def fit(self, training):
        return Fitted(self.function)


@pytest.mark.parametrize(
    ("learner", "format"),
    [
        (InTorch(module=Sorting), "torchscript"),
        (InTorch(module=Branching), "pickle"),
        (InKeras(), "saved_model"),
        (Plain(function=lambda x: np.median(x, axis=1)), "pickle"),
    ],
)
def test_a_learner_that_cannot_be_compiled_is_served_all_the_same(learner, format):
    fitted = fit_recipe(learner, TRAINING)
    program = fitted.export()
    assert (program.nodes[1].settings["format"], program.nodes[1].runs_code) == (format, True)
    np.testing.assert_allclose(Machine(Tables(program)).answer(X), fitted.predict(X), atol=1e-5)


def test_boosters_are_stored_in_their_own_formats_which_need_no_trust():
    params = {"linear_tree": True, "verbosity": -1, "num_threads": 1}
    linear = lightgbm.train(params, lightgbm.Dataset(X, X[:, 0].copy()), 3)
    trees = xgboost.train({"nthread": 1}, xgboost.DMatrix(X, X[:, 0]), 3)
    for booster, predict in ((linear, linear.predict), (trees, trees.inplace_predict)):
        program = library_program(booster, 3, 1, type(booster).__module__.split(".")[0])
        assert not program.nodes[1].runs_code
        np.testing.assert_allclose(Machine(Tables(program)).answer(X)[:, 0], predict(X), atol=1e-6)


def test_a_model_that_looks_at_other_rows_is_refused():
    with pytest.raises(NextrowError, match="could look ahead"):
        fit_recipe(Plain(function=lambda x: x[:, 0] - x[:, 0].mean()), TRAINING).export()


def test_bytecode_of_another_python_is_refused():
    program = library_program(lambda x: x, 3, 3, "numpy")
    stored = b"2.7\n" + program.nodes[1].arrays["stored"].tobytes().partition(b"\n")[2]
    program.nodes[1].arrays["stored"] = np.frombuffer(stored, np.uint8)
    with pytest.raises(NextrowError, match=r"code for Python 2\.7"):
        Machine(Tables(program))
