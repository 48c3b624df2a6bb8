import json
import os
import select
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest

import nextrow
from nextrow import NextrowError
from nextrow.engine.ensemble import Blend, Member
from nextrow.engine.program import INPUT, Program
from nextrow.io.files import digest
from nextrow.kaggle import export

# Kaggle's module in a few lines, with nothing of ours in it.
JANESTREET = """
import sys, pandas as pd
sys.modules.update(dict.fromkeys(["nextrow", "torch", "lightgbm", "polars", "pydantic"]))

class make_env:
    def iter_test(self):
        rows, self.kept = pd.read_csv("rows.csv", index_col="ts_id").astype(float), []
        for i in range(len(rows)):
            yield rows.iloc[[i]], pd.DataFrame({"action": [1]}, rows.index[[i]])
        pd.concat(self.kept).to_csv("submission.csv")

    def predict(self, frame):
        self.kept.append(frame)
"""


@pytest.fixture(scope="module")
def exported(finished_run, command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "my kernel"
    result = command("kernel", finished_run.folder, "--user", "someone", "--out", folder)
    assert result.returncode == 0, result.stderr
    return folder, result.stdout


def run_kernel(python, folder, input_folder):
    Path("janestreet.py").write_text(JANESTREET)
    environment = os.environ | {"NEXTROW_INPUT": str(input_folder), "PYTHONPATH": str(Path.cwd())}
    script = folder / "kernel" / "kernel.py"
    return subprocess.run([python, script], env=environment, capture_output=True, text=True)


def test_metadata_and_commands(exported):
    folder, printed = exported
    kernel = json.loads((folder / "kernel" / "kernel-metadata.json").read_text())
    dataset = json.loads((folder / "dataset" / "dataset-metadata.json").read_text())
    assert kernel["dataset_sources"] == [dataset["id"]] == ["someone/nextrow-kernel-bundle"]
    assert kernel["competition_sources"] == ["jane-street-market-prediction"]
    assert (kernel["enable_internet"], kernel["is_private"]) == (False, True)
    assert (folder / "kernel" / kernel["code_file"]).stat().st_size < 1_000_000
    assert all(path.is_file() for path in (folder / "dataset").iterdir())
    assert f"kaggle kernels push -p '{folder}/kernel'" in printed
    rehearsal = json.loads((folder / "metrics.json").read_text())["rehearsal"]
    assert 0 < rehearsal["n_trades"] < rehearsal["n_rows"]
    assert rehearsal["fewest_members"] < rehearsal["members_at_end"] == 4


@pytest.mark.parametrize(
    "python", [sys.executable, os.environ.get("NEXTROW_OLD_PYTHON")], ids=["now", "2020"]
)
def test_the_kernel_alone_acts_as_the_replay_does(exported, finished_run, table, python):
    if python is None:
        pytest.skip("NEXTROW_OLD_PYTHON does not name a Python 3.7 with numba and pandas")
    (folder, _), rows = exported, table[:400].assign(ts_id=lambda t: t["ts_id"] + len(table))
    rows[["weight", *finished_run.bundle.features, "date", "ts_id"]].to_csv("rows.csv", index=False)
    before, result = digest(folder), run_kernel(python, folder, folder / "dataset")
    assert "ended with 4 of 4 members" in result.stdout, result.stderr
    # The test's days start again from 0, and the kernel takes them to follow its history.
    in_turn = pd.concat([table, rows.assign(date=rows["date"] + 100)])
    wanted = nextrow.replay(finished_run.bundle, in_turn, "100-", out=None).action
    np.testing.assert_array_equal(
        np.loadtxt("submission.csv", delimiter=",", skiprows=1)[:, 1], wanted
    )
    assert digest(folder) == before


def test_the_kernel_refuses_another_dataset(exported):
    result = run_kernel(sys.executable, exported[0], Path.cwd())
    assert "Attach the dataset exported with it" in result.stderr


def one_weight(feature="feature_0"):
    model = Program(1)
    model.dense(INPUT, [[1.0]])
    return nextrow.Bundle([Member("m", "f", Program(1), model)], Blend(), {"features": [feature]})


def test_no_kernel_for_an_api_or_a_feature_that_the_competition_lacks():
    with pytest.raises(NextrowError, match=r"'feature_0', which hull.* will not send"):
        nextrow.export_kernel(one_weight(), "someone", "out", competition="hull")
    with pytest.raises(NextrowError, match=r"reads 'spread', which .* will not send"):
        nextrow.export_kernel(one_weight("spread"), "someone", "out")


def test_a_notebook():
    nextrow.export_kernel(one_weight(), "someone", "out", notebook=True)
    notebook = nbformat.read("out/kernel/kernel.ipynb", 4)
    nbformat.validate(notebook)
    assert "import janestreet" in notebook.cells[0].source


def test_a_bundle_that_would_time_out_is_refused():
    with pytest.raises(
        NextrowError, match=r"0\.9\d h, which is 0\.4\d h \(\d+%\) over the limit of 0\.5 h"
    ):
        nextrow.export_kernel(one_weight(), "someone", "out", limit_hours=0.5)
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("first_line", "message"),
    [("", "answers differ from the local replay"), ("import torch", "torch")],
)
def test_a_rehearsal_can_fail(monkeypatch, first_line, message):
    source = "import janestreet as j\ne = j.make_env()\nfor _, p in e.iter_test(): e.predict(p)"
    source = f"{first_line}\n{source}\nclock = type('', (), dict(n_fewest=1, active=[0]))"
    monkeypatch.setattr(export, "kernel_source", lambda *_, **__: source)
    with pytest.raises(NextrowError, match=f"failed its rehearsal.*{message}"):
        nextrow.export_kernel(one_weight(), "someone", "out")


def test_a_rehearsal_ends_when_its_parent_is_killed():
    os.mkfifo("task")  # the child will wait on it for ever
    code = "import pathlib, nextrow.kaggle.rehearsal as r; r._run_child(pathlib.Path.cwd())"
    parent = subprocess.Popen([sys.executable, "-c", code])
    with Path("task").open("wb", buffering=0) as task:
        parent.kill()
        parent.wait()
        # The pipe reports an error once nobody is left to read it.
        watch = select.poll()
        watch.register(task, select.POLLERR)
        assert watch.poll(30_000)


def test_bad_names_and_a_runs_own_folder_are_refused(finished_run):
    with pytest.raises(NextrowError, match="will not do for Kaggle"):
        nextrow.export_kernel(finished_run.folder, "me; rm", "out")
    with pytest.raises(NextrowError, match="--days chooses days of --data"):
        nextrow.export_kernel(one_weight(), "someone", "out", days="5-6")
    with pytest.raises(NextrowError, match=r"need earlier rows.*--history"):
        nextrow.export_kernel(finished_run.bundle, "someone", "out")
    with pytest.raises(NextrowError, match="a folder of its own"):
        nextrow.export_kernel(finished_run.folder, "someone", finished_run.folder)
