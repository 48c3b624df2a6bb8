import inspect
import pydoc
import re
import runpy
import sys
from pathlib import Path

import pytest

import nextrow
import utils
from nextrow.models.registry import LEARNERS

SCRIPTS = sorted([*utils.ROOT.glob("nn/*.py"), *utils.ROOT.glob("lgb/*.py")])


def test_there_is_a_script_for_each_learner(monkeypatch):
    models = []
    monkeypatch.setattr(utils, "train", models.append)
    for script in SCRIPTS:
        runpy.run_path(str(script), run_name="__main__")
    assert {model.kind for model in models} - {""} == set(LEARNERS)


@pytest.mark.parametrize("data", ["year=2020", "data/year=2020", "gone=1.csv", None])
def test_a_path_with_an_equals_sign_is_data_and_each_key_finds_its_place(data, monkeypatch):
    Path("year=2020").mkdir()
    settings = ["rounds=3", "params.max_bin=9", "target=y", "workers=0", "validation.n_folds=2"]
    monkeypatch.setattr(sys, "argv", ["trees.py", *filter(None, [data]), *settings])
    monkeypatch.setattr(nextrow, "run", lambda data, **options: (data, options))
    given, options = utils.train(nextrow.LightGBM())
    assert (given, options["target"], options["workers"]) == (data, "y", 0)
    assert options["overrides"] == {
        "models.trees.rounds": 3,
        "models.trees.params.max_bin": 9,
        "validation.n_folds": 2,
    }


@pytest.mark.parametrize("learner", LEARNERS.values(), ids=LEARNERS)
def test_help_shows_each_setting_and_says_what_it_is(learner):
    assert set(inspect.signature(learner).parameters) == set(learner.model_fields)
    assert set(learner.model_fields) <= set(re.findall(r"\w+", inspect.getdoc(learner)))
    assert "model_json_schema" not in pydoc.render_doc(learner)


def test_tab_completes_a_setting():
    from IPython.core.completer import IPCompleter, provisionalcompleter

    completer, text = IPCompleter(namespace={"nextrow": nextrow}), "nextrow.CatBoost(depth=3, rou"
    with provisionalcompleter():
        assert "rounds=" in [found.text for found in completer.completions(text, len(text))]


@pytest.mark.parametrize("name", ["own_torch_net", "own_keras_net"])
def test_a_users_own_work_reaches_a_bundle(name, stand_in, monkeypatch):
    script = str(utils.ROOT / "nn" / f"{name}.py")
    monkeypatch.setattr(utils, "MODELS", Path())
    monkeypatch.setattr(sys, "argv", [script, str(stand_in), "validation.n_folds=1"])
    runpy.run_path(script, run_name="__main__")
    assert nextrow.load_run(name).metrics["holdout"]["auc"] > 0.52
    if name == "own_torch_net":
        with pytest.raises(nextrow.NextrowError, match="--trust-code"):
            nextrow.export_kernel(name, "someone", "kernel")
        kernel = nextrow.export_kernel(
            name, "someone", "kernel", data=stand_in, days="99", trust_code=True
        )
        assert kernel.metrics["rehearsal"]["n_trades"] > 0
