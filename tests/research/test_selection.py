"""Selecting from runs, and comparing them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import nextrow
from nextrow import NextrowError
from nextrow.research import selection


@pytest.fixture(scope="module")
def models(narrow, trees, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    blind = {"min_leaf_rows": 5000}
    good = trees(seeds=[0, 1], stumps={"n_leaves": 2, "rounds": 60}, deep={}, blind=blind)
    nextrow.run(narrow, out=folder / "good", config=good)
    nextrow.run(narrow, out=folder / "blind", config=trees(blind=blind))
    (folder / "killed/jobs").mkdir(parents=True)
    return folder


def test_the_best_ensemble_is_served_as_it_was_judged(models):
    chosen = nextrow.select(models, "selected")
    facts, metrics = chosen.metrics["selection"], chosen.metrics
    assert facts["families"] != ["good/blind"]
    assert set(facts["members"].values()) == {2}
    assert metrics["parity"]["action_mismatches"] == 0
    assert metrics["luck"]["n_trials"] >= len(facts["tried"]) - 1 > 3

    source = nextrow.load_run(models / "good")
    scores = source.out_of_fold[[f"score_{name.split('/')[1]}" for name in facts["families"]]]
    rows = source.out_of_fold.assign(
        action=nextrow.middle_mean(scores, facts["keep"]) >= facts["threshold"]
    )
    assert metrics["out_of_fold"]["utility"] == pytest.approx(
        nextrow.utility(rows.date, rows.weight, rows.resp, rows.action)
    )
    assert chosen.bundle.last_day_seen == source.bundle.last_day_seen < chosen.holdout["date"].min()
    assert "Selected" in repr(nextrow.load_run("selected"))


def test_the_budget_binds(models, monkeypatch):
    monkeypatch.setattr(selection._Selector, "microseconds", lambda _, b: 10.0 * len(b.members))
    chosen = nextrow.select(models, "selected", budget_us=15)
    singles = [t["score"] for t in chosen.metrics["selection"]["tried"] if t["microseconds"] == 10]
    assert len(chosen.bundle.members) == 1
    assert chosen.metrics["out_of_fold"]["auc"] == pytest.approx(max(singles))
    with pytest.raises(NextrowError, match=r"nothing fits 5 µs a row: the fastest, .* takes 10\.0"):
        nextrow.select(models, "selected", budget_us=5)


def test_released_runs_can_be_selected_from_but_not_mixed_with_others(models):
    released = Path(__file__).parents[1] / "released/format-1"
    with pytest.raises(NextrowError, match="not in the cache; give its file with --data"):
        nextrow.select(released / "run")
    assert nextrow.select(released / "run", data=released / "store").metrics["holdout"]["auc"] > 0.7
    with pytest.raises(NextrowError, match=r"differs from .*good in its data"):
        nextrow.select([models / "good", released / "run"])
    with pytest.raises(NextrowError, match="holds one of the runs"):
        nextrow.select(models, models / "good")


def test_runs_are_paired_day_by_day(models, command):
    table = nextrow.compare_runs(models, against="blind")
    good, blind = (nextrow.load_run(models / name).out_of_fold for name in ("good", "blind"))
    gain = (good.weight * good.resp * (good.action - blind.action)).groupby(good.date).sum()
    assert list(table.index) == ["good", "blind", "killed"]
    assert table.loc["good", "gain_low"] < gain.mean() < table.loc["good", "gain_high"]
    assert table.loc["good", "gain"] == pytest.approx(gain.mean())
    assert np.isnan(table.loc["blind", "gain"])

    printed = command("runs", models, "--holdout").stdout
    assert all(words in printed for words in ("vs good", "unfinished", "on hold-out days"))


@pytest.mark.parametrize("name", ["metrics.json", "out_of_fold.parquet"])
def test_a_damaged_run_is_named(models, name):
    damaged = Path(shutil.copytree(models / "good", "copy"), name)
    damaged.write_bytes(damaged.read_bytes()[:200])
    with pytest.raises(NextrowError, match=f"copy/{name}: "):
        len(nextrow.load_run("copy").out_of_fold)


def test_importance_finds_the_planted_features(narrow, trees):
    result = nextrow.importance(narrow, config=trees(), overrides=["validation.valid_days=15"])
    assert result.metrics["features"][0]["name"] == "feature_1"
    assert result.metrics["features"][0]["loss"] > 0.03
    assert json.loads((result.folder / "metrics.json").read_text()) == result.metrics
