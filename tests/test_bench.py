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
