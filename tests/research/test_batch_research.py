"""The research commands on batches, which are judged by R²."""

import numpy as np
import pandas as pd
import pytest

import nextrow
from nextrow import NextrowError, weighted_r2
from nextrow.research.comparison import comparison_text


@pytest.fixture(scope="module")
def data(narrow):
    """Ten steps a day, of five symbols each."""
    frame = pd.read_parquet(narrow).rename(columns={"date": "date_id", "resp": "responder_6"})
    place = np.arange(len(frame))
    path = narrow.with_name("batches.parquet")
    frame.assign(time_id=place % 50 // 5, symbol_id=place % 5).to_parquet(path)
    return path


def test_the_winner_of_a_search_is_run_and_paired_by_r2(data, trees):
    options = {"config": trees(trees={"rounds": 1}), "workers": 1}
    tuned = nextrow.tune(data, out="tuned", vary={"rounds": [20]}, n_trials=1, **options)
    first = nextrow.run(data, out="first", **options)
    second = nextrow.run(data, out="second", config=tuned.folder / "config.toml", workers=1)
    before, after = (
        weighted_r2(*run.out_of_fold[["weight", "resp", "score"]].T.values)
        for run in (first, second)
    )
    assert tuned.metrics["metric"] == "r2"
    assert tuned.metrics["best"]["r2"] == pytest.approx(after)

    table = nextrow.compare_runs([first, second])
    assert table.loc["first", "against"] == "second"
    assert table.loc["first", "gain"] == pytest.approx(before - after)
    assert f"{after:.4g}" in comparison_text(table, holdout=False)
    selected = nextrow.select([first, second], "selected")
    assert selected.record.holdout.metric == "r2"
    assert selected.record.parity.max_score_diff < 1e-7
    assert selected.record.out_of_fold.score > before


def test_a_search_refuses_a_value_that_a_run_would_replace(data, trees):
    with pytest.raises(NextrowError, match="would not use loss_weight = 'equal'"):
        nextrow.tune(data, config=trees(), vary={"loss_weight": ["log_weight", "equal"]})


def test_labels_in_a_large_unit_pass_parity(data):
    frame = pd.read_parquet(data).eval("responder_6 = 1e7 * responder_6")
    net = {"kind": "residual_mlp", "width": 8, "n_blocks": 1, "epochs": 1}
    config = {"models": {"net": net}, "validation": {"n_folds": 1}}
    assert (
        1e-4 < nextrow.run(frame, config=config, workers=1).metrics["parity"]["max_score_diff"] < 1
    )


def test_importance_finds_the_planted_feature(data, trees):
    found = nextrow.importance(data, config=trees(), n_rows=220, workers=1)
    assert found.metrics["features"][0]["name"] == "feature_1"
    assert "250 rows" in repr(found)


def test_the_audit_allows_a_step_its_own_rows_and_the_day_before_its_labels(data, trees):
    def features(frame):
        daily = frame.groupby("date")["responder_6"].mean()
        return frame[[]].assign(
            market=frame.groupby(["date", "time_id"])["feature_1"].transform("mean"),
            yesterday=frame["date"].map(daily.shift()),
            next_step=frame.groupby("symbol_id")["feature_1"].shift(-1),
        )

    config = trees(trees={"transforms": ["market", "past_labels"], "min_leaf_rows": 5})
    found = nextrow.audit(data, features, config=config, workers=1).metrics["findings"]
    assert [finding["subject"] for finding in found] == ["next_step"]
