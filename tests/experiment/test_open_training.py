"""One run of a config that names a user's learner, which the engine cannot compile."""

import sys

import numpy as np
import pytest

import nextrow
from nextrow.engine.errors import SettingsError

MODULE = """
import numpy as np, nextrow

class Slopes:
    def predict(self, rows):
        return 0.5 + np.nan_to_num(rows) @ self.slopes

class Linear(nextrow.Learner):
    sign: float = 1

    def fit(self, training):
        print("fitting", len(training.train.features), "rows")
        model, (rows, targets, *_) = Slopes(), training.train
        model.slopes = self.sign * np.linalg.lstsq(np.nan_to_num(rows), targets - 0.5)[0]
        return nextrow.Fitted(model.predict, native=model)
"""
CONFIG = """
weights = "out_of_fold"
baseline = false
validation = { gap = 1, valid_days = 18 }
models.trees = { kind = "lightgbm", rounds = 20, min_leaf_rows = 50, transforms = ["standardize"] }
models.right = { kind = "own_linear.py:Linear" }
models.wrong = { kind = "own_linear.py:Linear", sign = -1 }
"""


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("config")
    (folder / "own_linear.py").write_text(MODULE)
    (folder / "mine.toml").write_text(CONFIG)
    return folder / "mine.toml"


@pytest.fixture(scope="module")
def run(narrow, config, tmp_path_factory):
    with pytest.raises(SettingsError, match="would be imported and run"):
        nextrow.run(narrow, config=config)
    assert "own_linear" not in sys.modules
    out = tmp_path_factory.mktemp("run")
    return nextrow.run(narrow, out=out, config=config, trust_code=True, workers=1)


def test_the_run_says_what_its_library_serves_and_asks_for_trust(run):
    assert run.record.outside.libraries == {"right": ["numpy"], "wrong": ["numpy"]}
    assert "right by numpy; wrong by numpy" in " ".join(str(run).split())
    assert run.record.parity.max_score_diff < 1e-6
    assert run.record.config["models"]["right"]["kind"] == "own_linear:Linear"
    opened = nextrow.load_run(run.folder)
    for untrusted in (lambda: opened.bundle, lambda: opened.model().native):
        with pytest.raises(nextrow.NextrowError, match="trust"):
            untrusted()


def test_a_folds_booster_and_its_inputs_give_that_folds_scores(run):
    model, fold = run.model("trees", fold=2), run.record.folds[1]
    inputs, rows = model.inputs("valid"), run.out_of_fold
    rows = rows[rows["date"].between(fold.first_day, fold.last_day)]
    assert list(inputs) == [f"feature_{j}" for j in range(6)]
    assert inputs.index.get_level_values("date").tolist() == rows["date"].tolist()
    np.testing.assert_allclose(model.native.predict(inputs), rows["score_trees"], atol=1e-6)
    assert model.targets("valid")[0].tolist() == (rows["resp"] > 0).tolist()
    assert model.inputs().index.max()[0] == fold.train_days[1]
    assert np.argmin(model.curves.stop) + 1 == model.rounds
    assert "Each family&#39;s loss by round" in run.report.read_text()


def test_a_served_model_has_its_log_and_its_own_rows(run):
    model = run.model("right")
    assert model.log == f"fitting {len(model.inputs())} rows\n"
    assert model.native.slopes[1, 0] > 0
    assert len(model.inputs("holdout")) == len(run.holdout)
    with pytest.raises(SettingsError, match="has no 'valid' rows; it has train, holdout"):
        model.inputs("valid")
    with pytest.raises(SettingsError, match="no such model; there are trees, fold 1"):
        run.model("trees", fold=9)


def test_fitted_weights_are_shrunk_and_never_see_the_days_that_they_are_scored_on(run):
    weights, rows = run.record.bundle.weights, run.out_of_fold
    assert sum(weights.values()) == pytest.approx(1)
    assert 0.03 < weights["wrong"] < 1 / 3 < weights["right"] < 0.94
    first = rows[rows["date"] <= run.record.folds[0].last_day]
    np.testing.assert_allclose(first["score"], first.filter(like="score_").mean(axis=1), atol=1e-6)


def test_weights_by_hand_in_the_callers_process(narrow, trees, capsys):
    config = trees(a={}, b={"n_leaves": 2}) | {"validation": {"n_folds": 1}, "baseline": False}
    with pytest.raises(SettingsError, match="it names a, and must name each of a, b"):
        nextrow.run(narrow, config=config | {"weights": {"a": 1}})
    run = nextrow.run(narrow, config=config | {"weights": {"a": 3, "b": 1}}, workers=0)
    a, b = (run.model(name).native.predict(run.model(name).inputs("holdout")) for name in "ab")
    np.testing.assert_allclose(run.holdout["score"], 0.75 * a + 0.25 * b, atol=1e-6)
    assert "a, fold 1, seed 0" in capsys.readouterr().err
    assert nextrow.load_bundle(run.folder).blend.weights == {"a": 3, "b": 1}


def test_a_kernel_serves_pickles_with_the_libraries_that_they_name(narrow, run):
    from sklearn.neighbors import KNeighborsRegressor

    class Neighbours(nextrow.Learner):
        holds_itself: bool

        def fit(self, training):
            model = KNeighborsRegressor().fit(*training.train[:2])
            model.learner = self if self.holds_itself else None
            return nextrow.Fitted(model.predict)

    def kernel(holds_itself):
        models = {"near": Neighbours(holds_itself=holds_itself, transforms=["training_mean"])}
        config = {"models": models, "validation": {"n_folds": 1}, "baseline": False}
        run = nextrow.run(narrow, config=config, workers=0)
        return nextrow.export_kernel(run.folder, "me", "kernel", data=narrow, trust_code=True)

    with pytest.raises(nextrow.NextrowError, match=r"runs only on Python 3\.7"):
        nextrow.export_kernel(run.folder, "me", "kernel", data=narrow, trust_code=True)
    with pytest.raises(nextrow.NextrowError, match="its pickled model refers to nextrow"):
        kernel(holds_itself=True)
    assert kernel(holds_itself=False).libraries == ["numpy", "sklearn"]
