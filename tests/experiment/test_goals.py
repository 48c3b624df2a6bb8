"""What the metric and the labels decide of a run."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomli_w

import nextrow
from nextrow.experiment.blending import Blender
from nextrow.experiment.deciding import fitted_decision
from nextrow.metrics.registry import METRICS
from nextrow.metrics.scored import Scored

NET = {"kind": "residual_mlp", "width": 16, "n_blocks": 1, "epochs": 3, "batch_size": 64}
MY_METRIC = """
import nextrow
import numpy as np

def top_miss(label, prediction):
    best = np.argsort(prediction)[-10:]
    return label.max() - label[best].mean()

metric = nextrow.make_metric(top_miss, higher_is_better=False, loss="huber")
"""


def test_a_metric_from_outside_the_package_is_tuned_run_and_reported(narrow, trees, command):
    Path("mine.py").write_text(MY_METRIC)
    Path("trees.toml").write_text(tomli_w.dumps(trees(trees={"min_leaf_rows": 5000})))
    own = narrow, "--metric", "mine.py:metric", "--workers", "1"
    vary = "--vary", "min_leaf_rows=[50]", "--trials", "1"
    tuned = command("tune", *own, "--config", "trees.toml", *vary, "--out", "tuned")
    assert "min_leaf_rows = 50. Out-of-fold top_miss" in tuned.stdout, tuned.stderr
    assert not command("run", *own, "--config", "tuned/config.toml", "--out", "run").returncode

    run = nextrow.load_run("run")
    days = run.holdout.groupby("date")[["resp", "score"]]
    misses = days.apply(
        lambda d: d.resp.max() - d.resp.iloc[np.argsort(d.score.values)[-10:]].mean()
    )
    assert run.metrics["holdout"]["metric"] == "top_miss"
    assert run.metrics["holdout"]["score"] == pytest.approx(misses.mean())
    assert not {"utility", "auc", "profit"} & run.metrics["holdout"].keys()
    assert "top_miss" in run.report.read_text()
    assert nextrow.compare_runs("run").loc["run", "holdout_score"] == pytest.approx(misses.mean())
    with pytest.raises(nextrow.SettingsError, match="no metric 'top_miss'"):
        nextrow.select("run")


def test_a_second_label_helps_training_and_stays_out_of_the_answer(narrow, trees):
    frame = pd.read_parquet(narrow).assign(
        resp=lambda f: 1e-4 * (f.feature_1 + 0.1 * f.feature_5.values[::-1])
    )
    frame["other"] = -5 * frame["resp"]
    config = trees(trees={"learning_rate": 0.3}) | {"task": "regression"}
    config["models"]["net"] = NET | {"learning_rate": 0.01, "dropout": 0}
    config["validation"] = {"n_folds": 1}
    run = nextrow.run(frame, config=config, returns=["resp", "other"], workers=1)
    assert nextrow.weighted_r2(*run.holdout[["weight", "resp", "score"]].T.values) > 0.95
    assert run.record.parity.tolerance < 2e-8


def test_a_folds_threshold_comes_from_days_before_its_gap(narrow, trees, monkeypatch):
    tuned, last_days = Blender.tuned, []

    def spy(self, blend, rows, score):
        last_days.append(self.scorer.store.date[rows].max(initial=-1))
        return tuned(self, blend, rows, score)

    monkeypatch.setattr(Blender, "tuned", spy)
    settings = {"threshold": "out_of_fold", "validation": {"valid_days": 12, "gap": 5}}
    folds = nextrow.run(narrow, config=trees() | settings, workers=1).record.folds
    assert last_days == [-1, folds[1].first_day - 6, folds[2].first_day - 6, folds[2].last_day]


def test_a_position_is_sized_only_where_the_scores_foresee_something():
    class Growth(nextrow.Metric):
        def daily(self, rows):
            return rows.by_day(np.log1p(rows.answer * rows.label), 1)

    rng, plain = np.random.default_rng(0), nextrow.Decision("position")
    score, noise = rng.normal(size=(2, 2000))
    label = 0.1 * np.clip(0.1 + 0.3 * score + noise, -4, 4)
    sized, blind = (
        fitted_decision(Growth(), plain, Scored.of(np.arange(2000), 1, label, sign * score))
        for sign in (1, -1)
    )
    assert sized.scale > 0.4
    assert blind.scale == 0
    assert fitted_decision(METRICS["r2"], nextrow.Decision(), None) == nextrow.Decision()
