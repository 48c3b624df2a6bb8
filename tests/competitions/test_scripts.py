"""Scripts in the style of each competition's own, and what the APIs show them."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nextrow
from nextrow import NextrowError

SERVE = """
import kaggle_evaluation.{0}_inference_server
kaggle_evaluation.{0}_inference_server.{1}InferenceServer(predict).serve()
"""
SCRIPTS = {
    "optiver": """
import optiver2023
env = optiver2023.make_env()
for test, revealed_targets, sample_prediction in env.iter_test():
    sample_prediction["target"] = 20 * test.bid_size / (test.bid_size + test.ask_size) - 10
    env.predict(sample_prediction)
""",
    "hull": "def predict(test): return 2.0 * (test['M1'][0] > test['V1'][0])"
    + SERVE.format("default", "Default"),
    "jpx": """
import numpy as np, jpx_tokyo_market_prediction
env, before = jpx_tokyo_market_prediction.make_env(), 1
for prices, options, financials, trades, secondary_prices, sample_prediction in env.iter_test():
    ranked = sample_prediction.assign(move=prices.Close / before).sort_values("move")
    env.predict(ranked.assign(Rank=np.arange(len(ranked))).drop(columns="move"))
    before = prices.Close
""",
    "ubiquant": """
import ubiquant
env = ubiquant.make_env()
for test_df, sample_prediction_df in env.iter_test():
    assert "time_id" not in test_df
    sample_prediction_df["target"] = test_df["f_1"]
    env.predict(sample_prediction_df)
""",
    "g-research": """
import gresearch_crypto
env, closes = gresearch_crypto.make_env(), {}
for test_df, sample_prediction_df in env.iter_test():
    now = closes[test_df.timestamp[0]] = test_df.set_index("Asset_ID").Close
    move = (now / closes.get(test_df.timestamp[0] - 900, now))[now.index].fillna(1)
    sample_prediction_df["Target"] = move.mean() - move.to_numpy()
    env.predict(sample_prediction_df)
""",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_that_knows_the_planted_signal_scores_well(name, folder_of):
    Path("kernel.py").write_text(SCRIPTS[name])
    days = nextrow.load_data(folder_of(name)).days
    first = days[-2] if name in ("optiver", "g-research") else days[1]
    card = nextrow.replay_script("kernel.py", folder_of(name), f"{first}-").all_days
    assert (card.score > card.baseline) == card.higher_is_better


def test_optiver_reveals_the_day_before_at_a_days_first_step(folder_of):
    env, shown = nextrow.make_env(folder_of("optiver"), 5, out=None), []
    for test, revealed, sample in env.iter_test():
        assert not {"target", "time_id"} & set(test)
        shown.append(revealed)
        env.predict(sample)
    before = pl.read_csv(folder_of("optiver") / "train.csv").filter(date_id=4)
    np.testing.assert_allclose(shown[0]["revealed_target"], before["target"], rtol=1e-6)
    assert shown[0]["revealed_time_id"].tolist() == before["time_id"].to_list()
    assert {*shown[0]["date_id"]} == {5}
    assert [(len(r), r["revealed_target"].count()) for r in shown[1:]] == [(1, 0)] * 54


def test_hull_shows_only_yesterdays_labels(folder_of):
    tests, table = [], pl.read_csv(folder_of("hull") / "train.csv")
    nextrow.replay_predict(lambda test: tests.append(test) or 1, folder_of("hull"), "10-19")
    shown = pl.concat(tests)
    assert "forward_returns" not in shown
    np.testing.assert_allclose(
        shown["lagged_forward_returns"], table["forward_returns"][9:19], 1e-6
    )


def ordered(test, *lags):
    return pl.DataFrame({f"target_{i}": float(i) for i in range(40)})


def test_mitsui_shows_each_label_when_it_has_ended(folder_of):
    calls, labels = [], pl.read_csv(folder_of("mitsui") / "train_labels.csv")
    nextrow.replay_predict(lambda *c: ordered(calls.append(c)), folder_of("mitsui"), "50-56")
    assert [[len(lag) for lag in call[1:]] for call in calls[:4]] == [
        [0, 0, 0, 0], [0, 0, 0, 0], [1, 0, 0, 0], [1, 1, 0, 0],
    ]  # fmt: skip
    for k, lag in enumerate(calls[-1][1:], 1):
        assert lag.row(0) == (56, *labels.row(55 - k)[10 * k - 9 : 10 * k + 1], 55 - k)


@pytest.mark.parametrize(
    ("name", "predict", "message"),
    [
        ("hull", lambda test: 2.5, "the prediction is 2.5, and must be from 0 to 2"),
        ("hull", lambda test: [1.0], "must return one number, not list"),
        ("mitsui", lambda *_: ordered(0).drop("target_7"), "the answer's columns are"),
        ("mitsui", lambda *_: pl.concat([ordered(0)] * 2), "has 2 rows, and must have 1"),
        ("mitsui", lambda *_: ordered(0) * 0, "all of its answers are equal"),
    ],
)
def test_a_wrong_answer_names_its_day(name, predict, message, folder_of):
    with pytest.raises(NextrowError, match=f"date_id 30: .*{message}"):
        nextrow.replay_predict(predict, folder_of(name), 30)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda sample: sample.assign(Rank=0), "two rows have the same Rank"),
        (lambda sample: sample.assign(Rank=sample.Rank + 1), "the Rank is 420, and must be"),
        (lambda sample: sample.replace({"SecuritiesCode": {1301: 1}}), "SecuritiesCode 1301"),
    ],
)
def test_wrong_ranks(spoil, message, folder_of):
    env = nextrow.make_env(folder_of("jpx"), "2021-01-05")
    with pytest.raises(NextrowError, match=f"Date 2021-01-05: .*{message}"):
        env.predict(spoil(next(env.iter_test())[-1]))


def test_a_mitsui_column_with_no_value_is_text_as_on_kaggle(folder_of):
    shutil.copytree(folder_of("mitsui"), "files")
    pl.read_csv("files/train.csv").with_columns(gone=None).write_csv("files/train.csv")
    kinds = []
    nextrow.replay_predict(lambda test, *_: ordered(kinds.append(test["gone"].dtype)), "files", 9)
    assert kinds == [pl.String]


def test_a_column_that_the_api_shows_and_the_data_lacks(folder_of):
    table = pl.read_csv(folder_of("optiver") / "train.csv").drop("row_id")
    with pytest.raises(NextrowError, match=r"lacks a column that optiver.*row_id"):
        next(nextrow.make_env(table).iter_test())


def test_a_submission_with_a_constant_day_is_refused(folder_of):
    days = pl.concat([ordered(0), ordered(0) * 0]).with_columns(date_id=pl.Series([3, 4]))
    with pytest.raises(NextrowError, match="on day 4, all of its answers are equal"):
        nextrow.score(days, folder_of("mitsui"))


@pytest.mark.parametrize(
    ("name", "file"),
    [("mitsui", "train_labels"), ("mitsui", "target_pairs"), ("g-research", "asset_details")],
)
def test_a_missing_file_is_named(name, file, folder_of):
    shutil.copytree(folder_of(name), "files", ignore=shutil.ignore_patterns(f"{file}.csv"))
    with pytest.raises(NextrowError, match=f"files/{file}.csv: no such file"):
        nextrow.load_data("files")
