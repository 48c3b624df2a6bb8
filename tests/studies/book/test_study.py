import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics as sklearn_metrics

from nextrow import NextrowError
from nextrow.studies import book
from nextrow.studies.book.bar_file import BarFile

FEW_ROUNDS = {"model.rounds": 15, "model.learning_rate": 0.2, "model.min_leaf_rows": 20}
CHANCES = ["prob_negative", "prob_mild", "prob_positive"]


@pytest.fixture(scope="module")
def bars(bars_of, tmp_path_factory):
    """Three hours, with a few of the features."""
    feed = book.make_feed(tmp_path_factory.mktemp("feed") / "events.parquet", hours=3, rate=5)
    return bars_of(feed).filter(regex="^(time|best_|is_live|imbalance.*mean|return.*mean)")


def with_another_future(bars, start):
    changed = bars.copy()
    changed.iloc[start:, 1:] = bars.iloc[: start - 1 : -1, 1:].to_numpy(object)
    return changed


def predictions(result):
    return pd.read_csv(result.folder / "oos_predictions.csv")


def test_the_planted_edge_is_earned(quickly):
    metrics = book.backtest(book.make_feed("planted.parquet"), "out").metrics
    assert metrics["has_edge"]
    assert metrics["strategy"]["net_return"] > max(0.1, metrics["buy_and_hold"]["net_return"])
    assert metrics["forecast"]["log_loss"] < 0.8 * metrics["forecast"]["baseline_log_loss"]


def test_a_random_walk_shows_none(quickly):
    result = book.backtest(book.make_feed("walk.parquet", edge=0), "out")
    assert not result.metrics["has_edge"]
    assert result.metrics["original_rule"]["net_return"] < 0
    assert result.metrics["strategy"]["n_trades"] < result.metrics["original_rule"]["n_trades"] / 3
    assert "No edge after costs" in repr(result)


def test_the_future_changes_no_forecast_or_position(bars, quickly):
    start = len(bars) // 2 + 20  # just inside a fold, where a missing purge would show
    settings = FEW_ROUNDS | {"hurdle": 0.2}  # low enough that these weak models trade
    one, other = (
        predictions(book.backtest(source, name, overrides=settings))
        for name, source in (("one", bars), ("other", with_another_future(bars, start)))
    )
    is_past = pd.to_datetime(one["time"]) < bars["time"][start]
    names = [*CHANCES, "expected_return", "buy_threshold", "position", "original_rule_position"]
    assert one[is_past]["position"].any()
    assert one[is_past][names].equals(other[is_past][names])
    assert not one[CHANCES].equals(other[CHANCES])


def test_the_tables_agree_with_scikit_learn_and_each_other(bars, quickly):
    result = book.backtest(bars, "out", overrides=FEW_ROUNDS)
    path, figures = predictions(result).dropna(subset="target_class"), result.metrics["forecast"]
    truth, answers = path["target_class"], path[CHANCES].to_numpy().argmax(axis=1)
    assert figures["log_loss"] == pytest.approx(sklearn_metrics.log_loss(truth, path[CHANCES]))
    f1 = sklearn_metrics.f1_score(truth, answers, average="macro")
    assert figures["macro_f1"] == pytest.approx(f1)
    np.testing.assert_array_equal(
        pd.read_csv("out/confusion_matrix.csv", index_col=0),
        sklearn_metrics.confusion_matrix(truth, answers),
    )
    net = pd.read_csv("out/overall_metrics.csv", index_col=0)["net_return"]["strategy"]
    for table, column in (("oos_trades", "net_return"), ("fold_metrics", "strategy_return")):
        assert (1 + pd.read_csv(f"out/{table}.csv")[column]).prod() - 1 == pytest.approx(net)
    assert "best_bid" not in set(pd.read_csv("out/feature_importances.csv")["feature"])
    # The labels in a saved dataset must not become features when it is read again.
    again = book.backtest("out/dataset_with_targets.parquet", "again", overrides=FEW_ROUNDS)
    assert again.metrics["forecast"] == figures


@pytest.mark.parametrize(
    "leak",
    [
        lambda mid: mid.shift(-180) / mid - 1,
        lambda mid: np.sign(mid.shift(-47) - mid),
        lambda mid: mid.shift(-1),
    ],
    ids=["the label", "a nearer move's sign", "the next price"],
)
def test_a_column_that_knows_the_future_is_refused(bars, quickly, leak):
    leaky = bars.assign(alpha=leak((bars["best_bid"] + bars["best_ask"]) / 2))
    for study in (book.backtest, book.search):
        with pytest.raises(
            NextrowError, match=r"column 'alpha'.*know the future.*trusted_features"
        ):
            study(leaky, "out")
    assert quickly == []


def test_a_column_named_like_a_label_is_left_out_unless_trusted(bars, quickly):
    named = bars.assign(fwd_ret=bars["best_bid"].shift(-180) - bars["best_bid"])
    for trusted in ([], ["fwd_ret"]):
        result = book.backtest(named, "out", overrides=FEW_ROUNDS | {"trusted_features": trusted})
        assert ("fwd_ret" in Path("out/feature_importances.csv").read_text()) == bool(trusted)
        assert ("'fwd_ret', named like labels" in str(result)) != bool(trusted)


def test_folds_are_trained_once_whatever_the_rule(bars, quickly):
    first = book.backtest(bars, "out", overrides=FEW_ROUNDS).metrics
    second = book.backtest(bars, "out", overrides=FEW_ROUNDS | {"hurdle": 0}).metrics
    assert len(quickly) == 5
    assert second["forecast"] == first["forecast"]
    assert second["strategy"] == first["original_rule"] != first["strategy"]


@pytest.mark.parametrize("kind", ["xgboost", "ridge", "residual_mlp"])
def test_other_learners_find_the_planted_edge(bars, quickly, kind):
    small = {
        "xgboost": {"model.rounds": 30},
        "residual_mlp": {"model.epochs": 8, "model.width": 16},
    }
    settings = {"n_folds": 1, "stride_seconds": 2, "model.kind": kind} | small.get(kind, {})
    with_a_gap = bars.assign(mine=bars["imbalance_1_mean_5s"].shift(10))
    metrics = book.backtest(with_a_gap, "out", overrides=settings).metrics
    assert metrics["settings"]["model"]["kind"] == kind
    assert metrics["forecast"]["correlation"] > 0.3


def test_a_search_of_another_learner(bars, quickly):
    options = {"model": "ridge", "vary": ["penalty=[0.1, 10.0]"], "overrides": {"n_folds": 1}}
    result = book.search(bars, "out", trials=3, **options)
    assert len(pd.read_csv("out/parameter_tuning.csv")) == 3
    assert book.StudySettings.load("out/best.toml").model.kind == "ridge"
    assert result.metrics["search"]["best"]["model.penalty"] in (None, 0.1, 10)


def test_bars_are_read_across_batches(tmp_path):
    whole = pl.DataFrame({"a": range(10), "b": [None, *range(9)], "kind": list("xxxyyyyzzz")})
    parts = (part.cast({"kind": pl.Categorical}) for part in whole.iter_slices(3))
    file, rows = BarFile.write(tmp_path, parts), np.array([0, 2, 6, 7, 9])
    assert [first for first, _ in file.frames()] == [0, 3, 6, 9]
    assert pl.concat(frame for _, frame in file.frames()).equals(whole)
    np.testing.assert_array_equal(
        np.concatenate(list(file.matrices(["b", "a"], rows))),
        [[np.nan, 0], [1, 2], [5, 6], [6, 7], [8, 9]],
    )


def test_folds_with_one_class(bars, quickly):
    still = bars.copy()
    still.loc[:3600, ["best_bid", "best_ask"]] = bars.loc[3600, ["best_bid", "best_ask"]].to_numpy()
    result = book.backtest(still, "out", overrides=FEW_ROUNDS)
    assert [fold["rounds"] > 0 for fold in result.metrics["folds"]] == [False] * 2 + [True] * 3
    assert (predictions(result).query("fold <= 2")["prob_mild"] == 1).all()
    flat = book.backtest(bars.assign(best_bid=99, best_ask=100), "out").metrics
    assert flat["strategy"]["n_trades"] == flat["original_rule"]["n_trades"] == 0


def test_nothing_trades_on_quotes_that_are_not_live(bars, quickly):
    result = book.search(bars.assign(is_live=False), "out", trials=2)
    assert result.metrics["buy_and_hold"]["n_trades"] == 0
    assert "No trial found a trade" in repr(result)


@pytest.mark.parametrize("sampler", ["random", "optuna"])
def test_the_search_never_sees_its_last_period(bars, quickly, sampler):
    options = {"trials": 3, "sampler": sampler, "overrides": {"model.rounds": 5, "hurdle": 0}}
    start = int(0.75 * len(bars))
    one = book.search(bars, "one", **options)
    other = book.search(with_another_future(bars, start), "other", **options)
    history = pd.read_csv("one/parameter_tuning.csv")
    assert history["searched_net_return"].nunique() > 1
    assert history.equals(pd.read_csv("other/parameter_tuning.csv"))
    assert one.metrics["strategy"] != other.metrics["strategy"]
    assert one.metrics["period"]["first"] == str(bars["time"][start])
    best = history.loc[history["searched_net_return"].argmax()]
    assert book.StudySettings.load("one/best.toml").buy_quantile == pytest.approx(
        best["buy_quantile"]
    )


def test_a_search_goes_on_from_its_history_and_holds_given_settings(bars, quickly):
    given = {"model.rounds": 5, "n_folds": 1, "buy_quantile": 0.8}
    book.search(bars, "out", trials=2, overrides=given)
    first = pd.read_csv("out/parameter_tuning.csv")
    book.search(bars, "out", trials=3, overrides=given)
    longer = pd.read_csv("out/parameter_tuning.csv")
    assert len(longer) == 3
    assert longer[:2].equals(first)
    assert tomllib.loads(Path("out/best.toml").read_text())["buy_quantile"] == 0.8


@pytest.mark.parametrize(
    ("change", "overrides", "message"),
    [
        (lambda bars: bars[:3000], {}, "spans 3,000 s.* at least 3,792 s.*horizon_seconds"),
        (lambda bars: bars.drop(index=5), {}, "row 6, column 'time': bars must be 1000 ms apart"),
        (lambda bars: bars.assign(best_bid=1e9), {}, "not above the ask"),
        (lambda bars: bars[["time", "best_bid", "best_ask"]], {}, "no features"),
        (lambda bars: bars, {"fees": 1}, "unknown key 'fees'"),
        (lambda bars: bars, {"close_quantile": 0.95}, "must not be above buy_quantile"),
    ],
)
def test_refusals_leave_nothing_behind(bars, quickly, change, overrides, message):
    with pytest.raises(NextrowError, match=message):
        book.backtest(change(bars), "out", overrides=overrides)
    assert not Path("out").exists()


def test_a_users_file_is_not_replaced(feed):
    Path("bars.parquet").write_text("mine")
    with pytest.raises(NextrowError, match="already exists"):
        book.build_features(feed, ".")
    assert Path("bars.parquet").read_text() == "mine"


def test_stored_bars_keep_their_settings_and_a_saved_index_is_no_feature(feed, quickly):
    book.build_features(feed, "bars", overrides={"n_levels": 3, "bar_ms": 500})
    short = {"horizon_seconds": 30, "model.rounds": 2}
    settings = book.backtest("bars", "out", overrides=short).metrics["settings"]
    assert (settings["n_levels"], settings["bar_ms"]) == (3, 500)

    bars = pd.read_parquet("bars/bars.parquet")
    bars.set_axis(bars.index.to_numpy() ** 2).assign(level_1=1.0).to_parquet("again.parquet")
    book.backtest("again.parquet", "out", overrides=short | {"bar_ms": 500})
    assert "index_level" not in Path("out/feature_importances.csv").read_text()
    assert "level_1" in Path("out/feature_importances.csv").read_text()


def test_the_commands(feed, command, bars_of):
    assert command("book", "features", feed, "--out", "bars").returncode == 0
    assert pd.read_parquet("bars/bars.parquet").equals(bars_of(feed))
    with pytest.raises(NextrowError, match="built with another n_levels"):
        book.backtest("bars", "out", overrides=["n_levels=3"])

    settings = ["--set", "horizon_seconds=30", "--set", "fee=0.0001", "--workers", 1]
    done = command("book", "backtest", "bars", "--out", "out", *settings)
    assert done.returncode == 0, done.stderr
    metrics = json.loads(Path("out/metrics.json").read_text())
    assert (metrics["feed"]["layout"], len(metrics["folds"])) == ("Gemini orders", 5)
    assert f"{metrics['strategy']['net_return']:+.2%}" in done.stdout
    plots = {"cumulative_return", "feature_importance", "signal", "position", "hurdle"}
    assert {path.stem for path in Path("out/plots").iterdir()} == plots
    assert "Repairs to the feed" in Path("out/report.html").read_text()
