import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import nextrow
from nextrow import NextrowError
from nextrow.datasets.playback import Played
from nextrow.experiment.parity import check_parity

TREES = {"models": {"trees": {"kind": "lightgbm", "rounds": 10, "min_leaf_rows": 30}}}


def test_outputs(finished_run, table):
    metrics, holdout = finished_run.metrics, finished_run.holdout
    assert list(holdout) == ["date", "weight", "resp", "score", "action", "ts_id"]
    assert holdout["ts_id"].tolist() == table.query("date >= 80")["ts_id"].tolist()
    holdout = holdout.drop(columns="ts_id")
    np.testing.assert_array_equal(holdout.iloc[:, :3], table.query("date >= 80")[list(holdout)[:3]])
    utility = nextrow.utility(*holdout.drop(columns="score").T.values)
    assert metrics["holdout"]["utility"] == pytest.approx(utility, rel=1e-12)
    assert (metrics["holdout"]["metric"], metrics["format_version"]) == ("utility", 3)
    assert metrics["holdout"]["score"] == metrics["holdout"]["utility"]
    auc = roc_auc_score(holdout["resp"] > 0, holdout["score"])
    assert metrics["holdout"]["auc"] == pytest.approx(auc)
    assert auc > 0.58
    assert 0.3 < metrics["holdout"]["share_of_attainable"] < 1
    assert metrics["parity"]["action_mismatches"] == 0
    assert 0 < metrics["parity"]["max_score_diff"] < 1e-4
    assert len(finished_run.bundle.members) == 4
    page = finished_run.report.read_text()
    assert "(synthetic)" in page


def test_the_hold_out_and_its_gap_have_no_effect_on_the_bundle(finished_run, table, tiny):
    later = table["date"] >= 70
    table.loc[later, table.columns[1:-1]] = (
        table.loc[later, table.columns[1:-1]].values[::-1].astype("f4")
    )
    nextrow.run(table, out="changed", overrides=tiny)
    checksums = [
        json.loads(Path(folder, "bundle/bundle.json").read_text())["checksum"]
        for folder in (finished_run.folder, "changed")
    ]
    assert checksums[0] == checksums[1]


def test_pure_noise_is_reported_as_no_skill(tiny):
    data = nextrow.make_stand_in("<b>noise.csv.gz", days=150, rows=9000, signal=0)
    run = nextrow.run(data, overrides=tiny)
    assert run.metrics["holdout"]["skill_p_value"] > 0.025
    assert "cannot be told from luck" in repr(run)
    assert "cannot be told from luck" in run.report.read_text()
    assert "<b>noise" not in run.report.read_text()


def test_a_second_run_reuses_jobs_and_drops_an_outdated_hold_out(stand_in):
    first = nextrow.run(stand_in, out="run", config=TREES)
    jobs = {path: path.stat().st_mtime_ns for path in Path("run/jobs").iterdir()}
    assert (
        nextrow.run(stand_in, out="run", config=TREES).metrics["holdout"]
        == first.metrics["holdout"]
    )
    assert {path: path.stat().st_mtime_ns for path in Path("run/jobs").iterdir()} == jobs

    settings = ["validation.holdout_days=0", "serve=folds", "task=regression"]
    last = nextrow.run(stand_in, out="run", config=TREES, overrides=settings)
    assert not Path("run/holdout.parquet").exists()
    assert "Out of fold" in repr(last)
    assert (len(last.bundle.members), last.bundle.last_day_seen, last.bundle.threshold) == (
        3,
        99,
        0,
    )


def test_a_users_file_in_the_folder_stops_the_run_before_training(stand_in):
    Path("report.html").write_text("mine")
    with pytest.raises(NextrowError, match=r"report\.html: already exists"):
        nextrow.run(stand_in, out=".")
    assert list(Path().iterdir()) == [Path("report.html")]


@pytest.mark.parametrize(("score", "action"), [(0.6002, 1), (0.6, 0), (np.nan, 1)])
def test_parity_can_fail(stand_in, finished_run, score, action):
    store = nextrow.load_data(stand_in)
    row = int(store.weight.argmax())
    rows, reference = slice(row, row + 2), np.array([0.6, 0.4])
    scores = np.array([score, 0.4])
    played = Played(scores, np.array([action, 0]), scores, np.zeros(1))
    with pytest.raises(nextrow.ParityError, match=f"parity failed.*ts_id {row}"):
        check_parity(finished_run.bundle, played, reference, "classification", store, rows)


@pytest.mark.parametrize(
    ("task", "middle", "size"), [("regression", 0, 1e-5), ("classification", 0.5, 3e-5)]
)
def test_parity_sees_flipped_actions_however_small_the_scores(table, task, middle, size):
    store = nextrow.load_data(table.assign(resp=1e-4 * np.sign(table["resp"]), weight=1.0))
    bundle = SimpleNamespace(
        decision=nextrow.Decision("trade", middle), threshold=middle, updates=None
    )
    moves = size * np.random.default_rng(0).uniform(-1, 1, 100)

    def check(scores):
        played = Played(scores, scores >= middle, scores, np.zeros(1))
        return check_parity(bundle, played, middle + moves, task, store, slice(0, 100))

    assert check((middle + moves).astype(np.float32)).action_mismatches == 0
    with pytest.raises(nextrow.ParityError):
        check(middle - moves)


def test_a_flipped_byte_in_a_copied_runs_table_is_noticed(finished_run):
    shutil.copytree(finished_run.folder, "copy", ignore=shutil.ignore_patterns("jobs", ".nextrow"))
    content = bytearray((file := Path("copy/holdout.parquet")).read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    with pytest.raises(NextrowError, match=r"copy/holdout\.parquet: damaged"):
        len(nextrow.load_run("copy").holdout)


OWN_NET = """
import os, sys, nextrow
from torch import nn

class Mine(nextrow.TorchLearner):
    def build(self, training):
        return nn.Sequential(nn.Linear(training.n_features, training.n_targets), {})

try:
    config = {{"models": {{"mine": Mine(epochs=1)}}, "bundle": {}}}
    run = nextrow.run(sys.argv[1], out="run", config=config, workers=1)
    print("days", run.metrics["holdout"]["n_days"], os.path.exists("run/bundle"))
except nextrow.NextrowError as error:
    print(error, os.path.exists("run"))
"""


@pytest.mark.parametrize(
    ("layer", "bundle", "printed"),
    [
        ("nn.Hardshrink()", True, "days 20 True"),
        ("nn.Hardshrink()", False, "days 20 False"),
        ("os._exit(3)", True, "mine, before training: its process died (status 3). False"),
    ],
)
def test_a_net_defined_in_a_script_with_no_main_guard(stand_in, layer, bundle, printed):
    code = OWN_NET.format(layer, bundle)
    assert printed in subprocess.check_output([sys.executable, "-c", code, stand_in], text=True)
