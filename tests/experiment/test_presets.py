import sys
import tomllib

import numpy as np
import pandas as pd
import pytest

import nextrow
from nextrow import NextrowError
from nextrow.experiment.adapting import conditions_of
from nextrow.experiment.config import PRESETS, load_config
from nextrow.experiment.deciding import best_threshold
from nextrow.experiment.plan import make_plan
from nextrow.metrics.registry import METRICS

COMPETITION = {"competition_columns", "competition_days", "competition_size"}
TREES = {"kind": "lightgbm", "rounds": 10, "min_leaf_rows": 30}


@pytest.fixture(scope="module")
def all_days(tmp_path_factory):
    return nextrow.make_stand_in(
        tmp_path_factory.mktemp("data") / "s.parquet", rows=10_000, signal=6
    )


@pytest.mark.parametrize("name", PRESETS)
def test_a_printed_preset_reads_back_the_same(name):
    printed = tomllib.loads(load_config(name).to_toml())
    for conditions in (set(), COMPETITION):
        assert load_config(config=printed, conditions=conditions) == load_config(
            name, conditions=conditions
        )


def test_the_published_folds_are_used_unless_a_hold_out_is_asked_for(all_days):
    store = nextrow.load_data(all_days)

    def plan(*overrides):
        config = load_config(
            "semper-augustus", None, overrides, conditions_of(store, METRICS["utility"])
        )
        return make_plan(store, config.validation)

    days = [(fold.train.first, fold.stop.last, *fold.valid) for fold in plan().folds]
    assert days == [(0, 390, 401, 432), (0, 423, 434, 465), (0, 456, 467, 499)]
    assert plan().holdout is None
    assert plan("validation.holdout_days=50").holdout == (450, 499)
    with pytest.raises(NextrowError, match="a gap of 11"):
        plan("validation.gap=11")


def test_semper_augustus_serves_twenty_models_through_its_switch(all_days):
    small = [
        "models.*.epochs=1",
        "models.*.width=8",
        "models.*.fine_tuning=none",
        "busy.most_rows=20",
        "busy.clock=none",
    ]
    run = nextrow.run(all_days, "semper-augustus", overrides=small)
    regimes = [member.regime for member in run.bundle.members]
    assert regimes == ["regular"] * 10 + ["busy"] * 10
    assert [member.model.d_out for member in run.bundle.members] == [6] * 3 + [5] * 7 + [3] * 10
    # The limit is the mean day's size, so about half of the days follow a busier one.
    sizes = pd.read_parquet(all_days).groupby("date").size()
    busy_rows = sizes[sizes.shift() > 20].loc[467:].sum()
    assert run.metrics["bundle"]["busy_share"] == pytest.approx(busy_rows / sizes.loc[467:].sum())
    assert run.metrics["parity"]["action_mismatches"] == 0


def test_a_refit_on_all_days_reports_spans_as_in_sample(stand_in, table):
    run = nextrow.run(stand_in, config={"models": {"trees": TREES}}, refit_all=True)
    table["action"] = (run.bundle.scores(table, table["date"]) >= 0.5) & (table["weight"] > 0)
    last = table.query("date >= 75")
    spans = run.metrics["in_sample_spans"]["each"]
    assert len(spans) == 4
    utility = nextrow.utility(last.date, last.weight, last.resp, last.action)
    assert spans[-1]["utility"] == pytest.approx(utility, rel=1e-12)
    assert "In sample" in repr(run)
    assert "flatter the bundle" in run.report.read_text()


def test_thresholds_come_from_earlier_folds_and_may_differ_by_side(table):
    table["resp"] += 0.01 * table["feature_0"]
    trees = TREES | {"targets": {"returns": ["resp_4"]}}
    run = nextrow.run(table, config={"models": {"trees": trees}, "threshold_side": "feature_0"})
    first = run.out_of_fold.query(f"date <= {run.metrics['folds'][0]['last_day']} and weight > 0")
    np.testing.assert_array_equal(first["action"], first["score_trees"] >= 0.5)
    traded = run.holdout["action"].groupby(table.query("date >= 80")["feature_0"].to_numpy()).mean()
    assert traded[1] > traded[-1] + 0.2


def test_the_threshold_is_where_profit_turns():
    rng = np.random.default_rng(0)
    score = rng.normal(0.5, 0.02, 20_000)
    resp = score - 0.51 + rng.normal(0, 0.02, 20_000)
    assert best_threshold(np.ones(20_000), resp, score, 0.5) == pytest.approx(0.51, abs=0.002)


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    with pytest.raises(NextrowError, match=r"pip install '\.\[tensorflow\]'"):
        nextrow.run("not even read.csv", "semper-augustus")
