"""A user's own Polars and pandas functions: audited, and served on trailing history."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nextrow import NextrowError, load_data
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.features.own_features import own_features
from nextrow.features.pipeline import fit_pipeline, transformed

WINDOW = 6


@pytest.fixture(scope="module")
def bars():
    rng = np.random.default_rng(0)
    keys = pd.MultiIndex.from_product([range(30), range(4), range(5)])
    frame = keys.to_frame(False, ["date_id", "time_id", "stock"])
    frame["close"], frame["y"] = 60_000 + rng.normal(size=len(frame)), rng.normal(size=len(frame))
    frame.loc[::41, "close"] = np.nan
    is_away = (frame["stock"] == 2) & frame["date_id"].between(10, 15)
    return frame[~is_away].sample(frac=0.9, random_state=0).sort_index().reset_index(drop=True)


def fitted(bars, function, history=WINDOW - 1, **options):
    store = load_data(bars, target="y", **options)
    features = own_features(function, columns=["close"], history=history)
    return store, *fit_pipeline([features], store, np.arange(400))


def in_polars(frame, window=WINDOW):
    close = pl.col("close")
    return frame.with_columns(
        swing=(close.rolling_max(window) - close).over("stock"),
        place=close.rank().over("date_id", "time_id"),
    )


def in_pandas(frame):
    frame = frame.sort_values("stock", kind="stable")
    top = frame.groupby("stock")["close"].transform(lambda x: x.rolling(WINDOW).max())
    place = frame.groupby(["date_id", "time_id"])["close"].rank()
    return pd.DataFrame({"swing": top - frame["close"], "place": place})


@pytest.mark.parametrize("function", [in_polars, in_pandas])
def test_a_step_at_a_time_gives_what_the_function_gives_on_the_whole_table(bars, function):
    store, program, columns = fitted(bars, function)
    assert [column.name for column in columns[-2:]] == ["swing", "place"]
    assert any(node.runs_code for node in program.nodes)
    machine = Machine(Tables(program))
    steps = [
        machine.answer(step[["close"]], step["date_id"], step["time_id"], step["stock"])
        for _, step in bars.groupby(["date_id", "time_id"])
    ]
    for found in (np.concatenate(steps), transformed(program, store, np.arange(len(store)))):
        np.testing.assert_allclose(found[:, -2:], in_pandas(bars).sort_index(), rtol=1e-6)


def test_single_rows_get_the_rows_before_them(bars):
    def change(frame):
        return frame[["close"]].diff(2).add_prefix("change_")

    store, program, _ = fitted(bars, change, 2, protocol="rows", features="close")
    machine = Machine(Tables(program))
    found = [machine.answer_one(row, 0)[-1] for row in store.features[:50]]
    np.testing.assert_allclose(found, pd.Series(store.features[:50, 0]).diff(2), rtol=1e-6)


def peeks(frame):
    return frame.select(x=pl.col("close").shift(-1).over("stock"))


def centres(frame):
    return frame.select(x=pl.col("close") - pl.col("close").mean().over("date_id"))


def backfills(frame):
    return frame.select(x=pl.col("close").backward_fill().over("stock"))


def remembers(frame):
    return frame.select(x=pl.col("close").cum_max().over("stock"))


def sorts(frame):
    return frame.sort("stock").with_columns(x=pl.col("close") * 2)


def drops(frame):
    return frame.drop_nulls().select(x=pl.col("close"))


def misspells(frame):
    return frame.select(x=pl.col("clos"))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (peeks, r"'peeks' looks ahead: at date_id \d+, time_id \d, stock \d, 'x' is"),
        (centres, "looks ahead"),
        (backfills, "looks ahead"),
        (remembers, "needs more history than 5"),
        (sorts, "in the order in which it gets them"),
        (drops, "a row for each"),
        (misspells, "failed on a polars frame of 'date_id', 'time_id', 'stock', 'close'"),
    ],
)
def test_the_audit_names_the_fault(bars, function, message):
    with pytest.raises(NextrowError, match=message):
        fitted(bars, function)


def test_one_row_too_little_history_is_found(bars):
    with pytest.raises(NextrowError, match="needs more history than 4"):
        fitted(bars, in_polars, WINDOW - 2)
