"""One small run on drifting batches, from the partitions to the kernel."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Ridge

import nextrow
from nextrow import NextrowError, weighted_r2
from nextrow.engine.ensemble import Blend
from nextrow.experiment.config import load_config
from nextrow.experiment.goals import suited_to
from nextrow.experiment.preparation import set_up
from nextrow.experiment.training import JobMaker
from nextrow.experiment.updates import _objective
from nextrow.metrics.registry import METRICS

SMALL = {"kind": "residual_mlp", "width": 16, "n_blocks": 1, "epochs": 2, "batch_size": 128}
TRANSFORMS = [
    {"kind": "market", "columns": ["feature_0*"]},
    {"kind": "rolling", "columns": ["feature_03"], "window": 20},
    "past_labels",
    "past_day_mean",
    "standardize",
]
CONFIG = {
    "validation": {"n_folds": 1, "valid_days": 30, "holdout_days": 20, "gap": 1},
    "online": {"kinds": ["linear"], "half_lives": [3, 10], "ridges": [10, 1e5]},
    "models": {
        "net": {**SMALL, "learning_rate": 0.01, "transforms": TRANSFORMS},
        "trees": {"kind": "lightgbm", "rounds": 15, "min_leaf_rows": 30},
    },
}
# Kaggle's local gateway in a few lines, with nothing of ours in it.
SERVER = """
import sys, polars as pl
sys.modules.update(dict.fromkeys(["nextrow", "torch", "lightgbm", "pandas", "pydantic"]))

class JSInferenceServer:
    def __init__(self, function):
        self.predict = {function.__name__: function}["predict"]

    def run_local_gateway(self, paths):
        test, lags = map(pl.read_parquet, paths)
        pl.concat(
            self.predict(step, None if time else lags.filter(date_id=date))
            for (date, time), step in test.group_by("date_id", "time_id", maintain_order=True)
        ).write_parquet("submission.parquet")
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "train.parquet"
    return nextrow.make_stand_in(
        path, days=90, rows=12_000, signal=8, protocol="batches", drift=0.9
    )


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    return nextrow.run(data, config=CONFIG, out=tmp_path_factory.mktemp("run"), workers=1)


@pytest.fixture
def rows(data):
    frame = pl.read_parquet(data, hive_partitioning=False)
    return frame.sort("date_id", maintain_order=True).with_row_index("row_id")


def test_updates_raise_r2_under_drift_and_the_replay_agrees(run, data):
    card, holdout = run.metrics["holdout"], run.holdout
    assert card["r2"] == pytest.approx(weighted_r2(*holdout[["weight", "resp", "score"]].T.values))
    assert card["r2_interval"][0] < card["r2"] < card["attainable_r2"]
    # Twenty days give two degrees of freedom, so the interval is wide whatever the gain.
    assert card["gain_interval"][0] > 0.05
    assert (run.metrics["online"]["ridge"], run.bundle.updates.ridge) == (10, 10)
    assert run.metrics["parity"]["max_score_diff"] < 1e-5
    assert run.metrics["format_version"] == 3
    assert "without updates" in run.report.read_text()
    assert "frozen" in repr(nextrow.load_run(run.folder))

    forecast = nextrow.replay(run.folder, data, "70-")
    np.testing.assert_array_equal(forecast.prediction, holdout["score"])
    np.testing.assert_array_equal(forecast.frozen, holdout["frozen"])
    assert "Out of sample" in repr(forecast)
    assert "In sample" in repr(nextrow.replay(run.folder, data, "68-70"))


def test_updates_gain_what_a_ridge_refitted_each_day_on_the_frozen_errors_gains(run, rows):
    holdout, half_life = run.holdout, run.bundle.updates.half_life
    x = rows.filter(pl.col("date_id") >= 70).select(pl.col("^feature_.*$")).to_pandas()
    x = ((x - x.mean()) / x.std()).fillna(0).to_numpy()
    date, weight, error = holdout["date"], holdout["weight"], holdout["resp"] - holdout["frozen"]
    scores = []
    for alpha in (1e2, 1e3, 1e4):
        score = holdout["frozen"].copy()
        for day in range(71, 90):
            faded = (date < day) * weight * 0.5 ** ((day - 1 - date) / half_life)
            ridge = Ridge(alpha, fit_intercept=False).fit(x, error, faded)
            score[date == day] += ridge.predict(x[date == day])
        scores.append(weighted_r2(weight, holdout["resp"], score))
    card = run.record.holdout
    assert card.gain > 0.95 * (max(scores) - card.frozen_score) > 0.4


def test_one_wild_label_barely_moves_the_days_after_it(run, rows):
    rows = rows.filter(pl.col("date_id") >= 78)
    is_wild = pl.col("row_id") == rows.filter(date_id=81)["row_id"][0]
    wild = rows.with_columns(responder_6=pl.when(is_wild).then(500).otherwise("responder_6"))
    later, scores = (rows["date_id"] > 81).to_numpy(), []
    for table in (rows, wild):
        prediction = nextrow.replay(run.bundle, table, out=None).prediction[later]
        scores.append(weighted_r2(*rows.filter(later)["weight", "responder_6"], prediction))
    assert scores[1] == pytest.approx(scores[0], abs=0.005)


def test_a_replay_needs_the_labels_that_the_bundle_is_shown(run, data):
    with pytest.raises(NextrowError, match="read as 'responder_3', but the bundle predicts"):
        nextrow.replay(run.folder, data, "89", returns="responder_3")


def test_the_gain_that_the_folds_chose_is_what_a_stream_serves(run, data):
    experiment = set_up(data, "", CONFIG, (), {})
    store, plan = experiment.store, experiment.plan
    (jobs,) = JobMaker(experiment, run.folder / "jobs").by_fold()
    members, schema = [job.member() for job in jobs], store.schema.model_dump()
    limit = _objective(store, plan.folds[0].train, "squared").most_error
    updates = run.bundle.updates._replace(most_error=limit)
    bundle = nextrow.Bundle(members, Blend(), schema, updates=updates)
    card = nextrow.replay(bundle, store, tuple(plan.folds[0].valid), out=None).metrics["all_days"]
    assert card["gain"] == pytest.approx(run.metrics["online"]["gain"], abs=1e-5)
    assert card["frozen_r2"] == pytest.approx(run.metrics["out_of_fold"]["r2"], abs=1e-5)


def test_a_days_labels_change_no_prediction_before_the_next_day(run, rows):
    rows = rows.filter(pl.col("date_id") >= 84)
    labels = pl.selectors.starts_with("responder")
    changed = rows.with_columns((labels * pl.when(date_id=87).then(-3).otherwise(1)).name.keep())
    before, after = (nextrow.replay(run.bundle, r, out=None).prediction for r in (rows, changed))
    early = (rows["date_id"] <= 87).to_numpy()
    np.testing.assert_array_equal(before[early], after[early])
    assert (before[~early] != after[~early]).all()


def test_the_kernel_alone_predicts_as_the_replay_does(run, rows):
    kernel = nextrow.export_kernel(run.folder, "someone", "out")
    metadata = json.loads(Path("out/kernel/kernel-metadata.json").read_text())
    assert metadata["competition_sources"] == ["jane-street-real-time-market-data-forecasting"]
    assert "-f submission.parquet" in kernel.commands()[-1]

    history, first_day = rows, rows["date_id"].max() + 1
    rows, labels = rows.filter(pl.col("date_id") < 4), pl.selectors.starts_with("responder")
    rows.drop(labels).write_parquet("test.parquet")
    lags = rows.select(pl.col("date_id") + 1, "time_id", "symbol_id", labels.name.suffix("_lag_1"))
    lags.write_parquet("lags.parquet")
    Path("kaggle_evaluation").mkdir()
    Path("kaggle_evaluation/jane_street_inference_server.py").write_text(SERVER)
    environment = os.environ | {"NEXTROW_INPUT": ".", "PYTHONPATH": "."}
    subprocess.run([sys.executable, "out/kernel/kernel.py"], env=environment, check=True)
    # The test's days start again from 0, and the kernel takes them to follow its history.
    in_turn = pl.concat([history, rows.with_columns(pl.col("date_id") + first_day)]).drop("row_id")
    wanted = nextrow.replay(run.bundle, in_turn, f"{first_day}-", out=None)
    found = pl.read_parquet("submission.parquet")
    np.testing.assert_allclose(found["responder_6"], wanted.prediction, atol=1e-6)
    assert np.abs(wanted.prediction - wanted.frozen).max() > 0.01


def test_a_gain_within_luck_leaves_the_bundle_frozen(run, data, monkeypatch):
    monkeypatch.setattr(
        "nextrow.model_selection.choosing.MOST_P_VALUE", run.metrics["online"]["p_value"]
    )
    shutil.copytree(run.folder / "jobs", "again/jobs")
    again = nextrow.run(data, config=CONFIG, out="again")
    assert again.bundle.updates is None
    assert "stays frozen" in repr(again)
    np.testing.assert_array_equal(again.holdout["score"], run.holdout["frozen"])


def test_presets_for_single_rows_become_regressors(data):
    goal = METRICS["r2"], nextrow.load_data(data).schema
    config, (note,) = suited_to(load_config("semper-augustus", conditions=set()), *goal)
    assert "fine-tuning" in note
    assert config.task == "regression"
    assert "loss weights that grow with the label" in note
    assert [m.loss_weight for m in config.models.values()] == ["weight"] * 4
    with pytest.raises(NextrowError, match="must include 'responder_6'"):
        suited_to(load_config(overrides={"models.*.targets.returns": ["x"]}), *goal)
