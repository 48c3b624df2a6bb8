"""compute_features on tables as users hold them, against pandas."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nextrow import NextrowError, compute_features
from nextrow.datasets.schema import DataOptions
from nextrow.features.frames import write_features

FORMULAS = {
    "mean": "ts_mean(close, 3)",
    "place": "cs_rank(mean, by=sector)",
    "today": "close - day_first(close)",
    "yesterday": "day_lag(close)",
}


@pytest.fixture
def bars():
    rng = np.random.default_rng(0)
    times = pd.date_range("2024-03-01", periods=40, freq="6h")
    frame = pd.MultiIndex.from_product([times, [*"ABCDEF"]]).to_frame(False, ["at", "coin"])
    frame["close"], frame["y"] = 60_000 + rng.normal(size=(2, len(frame)))
    frame["sector"] = frame["coin"].map({"A": "x", "B": "x", "C": "y", "D": "y", "E": "y"})
    return frame.sample(frac=0.9, random_state=0).sort_index()


def wanted(bars):
    own, day = bars.groupby("coin")["close"], bars["at"].dt.date
    mean = own.rolling(3).mean().droplevel(0)
    columns = {
        "mean": mean,
        "place": mean.groupby([bars["at"], bars["sector"]]).rank(pct=True),
        "today": bars["close"] - bars.groupby(["coin", day])["close"].transform("first"),
        "yesterday": bars.groupby(["coin", bars["at"].dt.hour])["close"].shift(),
    }
    return pd.DataFrame(columns).loc[bars.index]


def as_text(frame):
    return frame.assign(at=frame["at"].dt.strftime("%d %b %Y %H:%M"))


FORMS = {
    "as it is": lambda frame: frame,
    "Polars": pl.from_pandas,
    "keys in the index": lambda frame: frame.set_index(["at", "coin"]),
    "zoned": lambda frame: frame.assign(at=frame["at"].dt.tz_localize("Asia/Tokyo")),
    "text": lambda frame: as_text(frame).astype(object),
    "nullable": lambda frame: frame.convert_dtypes().astype({"coin": "category"}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("order", [["at"], ["coin", "at"], ["y"]])
def test_rows_come_back_in_the_tables_order(bars, form, order):
    table = bars.sort_values(order, kind="stable")
    found = compute_features(FORMS[form](table), FORMULAS, day="at", symbol="coin")
    np.testing.assert_allclose(found[[*FORMULAS]], wanted(bars).loc[table.index], atol=1e-9)
    alone = compute_features(
        FORMS[form](table), {"mean": FORMULAS["mean"]}, day="at", symbol="coin"
    )
    pd.testing.assert_frame_equal(alone, found.drop(columns=[*FORMULAS][1:]))
    if form == "as it is":
        pd.testing.assert_frame_equal(found[["at", "coin"]], table[["at", "coin"]])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_file_goes_to_a_file_in_parts_by_way_of_the_disk(bars, suffix, tmp_path, monkeypatch):
    monkeypatch.setattr("nextrow.features.frames._CHUNK_CELLS", 200)
    monkeypatch.setattr("nextrow.features.matrices.MOST_BYTES_IN_MEMORY", 100)
    table = as_text(bars.sort_values("y")).rename(columns={"at": "Date", "coin": "Ticker"})
    getattr(table, f"to_{suffix}")(tmp_path / f"in.{suffix}", index=False)
    write_features(tmp_path / f"in.{suffix}", FORMULAS, DataOptions(), tmp_path / "out.csv")
    found = pd.read_csv(tmp_path / "out.csv")
    assert found[["Date", "Ticker"]].values.tolist() == table[["Date", "Ticker"]].values.tolist()
    np.testing.assert_allclose(found[[*FORMULAS]], wanted(bars).loc[table.index], atol=1e-9)


def test_labels_are_seen_only_once_revealed(bars):
    formulas = {"last": "revealed(y)", "mean": "revealed_mean(y)", "same": "revealed_at_time(y)"}
    bars = bars.assign(y=(bars["y"] - 60_000).mask(bars.index % 7 == 0))
    keys = {"day": "at", "symbol": "coin", "target": "y"}
    found = compute_features(bars, formulas, reveal="2 days", **keys)
    by_steps = compute_features(bars, formulas, reveal="3 steps", **keys)
    for row in bars[::5].itertuples():
        own = bars[(bars["coin"] == row.coin) & bars["y"].notna()]
        known = own[own["at"].dt.day <= row.at.day - 2]
        parts = (
            known["y"][-1:],
            known["y"][known["at"].dt.day == known["at"].dt.day.max()],
            known["y"][known["at"].dt.hour == row.at.hour][-1:],
            own["y"][own["at"] <= row.at - pd.Timedelta("18h")][-1:],
        )
        values = [*found.loc[row.Index, [*formulas]], by_steps.loc[row.Index, "last"]]
        np.testing.assert_allclose(values, [part.mean() for part in parts], atol=1e-6)


def test_one_series_needs_no_keys_and_keeps_float32():
    found = compute_features(pd.DataFrame({"x": np.float32([1, 2, 4])}), {"d": "delta(x)"})
    pd.testing.assert_frame_equal(found, pd.DataFrame({"d": np.float32([np.nan, 1, 2])}))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("cs_mean(close)", {"day": "day"}, "row 7: an earlier row has the same.*name the time"),
        ("cs_mean(lag(close))", {"symbol": None}, "name the symbol column"),
        ("sector + 1", {}, "row 1, column 'sector': 'x' is not a number"),
        ("y", {"target": "y"}, "is a label"),
        ("revealed(y)", {"target": "y"}, "give reveal"),
        ("close", {"symbol": "coins"}, "did you mean 'coin'"),
        ("close", {"symbol": "sector"}, "column 'sector': the value is missing"),
        ("alpha158()", {}, "no column 'open'.*give open="),
        ("alpha185()", {}, "did you mean 'alpha158'"),
        ("2 * expand(close)", {}, "character 5: expand is a set"),
        ("expand(close, window=3)", {}, "expand takes windows="),
    ],
)
def test_mistakes_are_named(bars, formula, options, message):
    table = bars.assign(day=bars["at"].dt.day)
    with pytest.raises(NextrowError, match=message):
        compute_features(table, {"f": formula}, **{"day": "at", "symbol": "coin"} | options)
