"""Price files as vendors save them, and tables that only look like one."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nextrow import NextrowError, load_data

RNG = np.random.default_rng(0)


@pytest.fixture
def bars(walks):
    long = walks(12, 3).round(2).stack().rename_axis(["Date", "Ticker"]).rename("Close")
    volumes = np.random.default_rng(0).integers(100, 900, len(long)) * 10_000
    return long.reset_index().assign(Volume=volumes)


def same_rows(store, wanted):
    assert store.schema.features == wanted.schema.features
    np.testing.assert_array_equal(store.date, wanted.date)
    np.testing.assert_allclose(store.features, wanted.features, atol=1e-5)
    np.testing.assert_allclose(store.returns, wanted.returns, atol=1e-9)


def unadjusted(bars):
    ratio = np.where((bars["Ticker"] == "S0") & (bars["Date"] < "2018-01-09"), 1.25, 1)
    return bars.assign(Close=bars["Close"] * ratio, Volume=bars["Volume"] / ratio)


def in_millions(bars):
    return bars.assign(Volume=(bars["Volume"] / 1e6).map("{:.2f}M".format))


VENDORS = {
    "closeadj": lambda b: unadjusted(b).assign(closeadj=b["Close"]),
    "adjVolume": lambda b: unadjusted(b).assign(adjClose=b["Close"], adjVolume=b["Volume"]),
    "millions": in_millions,
    "Vol.": lambda b: in_millions(b).rename(columns={"Volume": "Vol.", "Close": "Price"}),
    "brackets": lambda b: b.assign(PER="D").rename(columns=lambda name: f"<{name.upper()}>"),
    "repeat": lambda b: pd.concat([b, b[-1:]]),
    "PRC": lambda b: b.assign(PRC=b["Close"].where(b.index % 3 > 0, -b["Close"])).drop(
        columns="Close"
    ),
    "Unix": lambda b: b.assign(open_time=b["Date"].dt.as_unit("ms").astype(int)).iloc[:, 1:],
    "serials": lambda b: b.assign(Date=(b["Date"] - pd.Timestamp("1899-12-30")).dt.days),
    "mixed spellings": lambda b: b.assign(
        Ticker=b["Ticker"].where(b.index > 5, b["Ticker"].str.lower() + ".")
    ),
}


@pytest.mark.parametrize("vendor", VENDORS)
def test_each_vendors_file_gives_the_same_rows(bars, vendor):
    VENDORS[vendor](bars).to_csv("prices.csv", index=False)
    store = load_data("prices.csv")
    same_rows(store, load_data(bars))
    assert store.symbols == ["S0", "S1", "S2"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_read_when_it_is_named(bars, encoding):
    bars["Ticker"] = bars["Ticker"].replace("S0", "Nestlé")
    bars.to_csv("prices.csv", index=False, encoding=encoding)
    with pytest.raises(NextrowError, match="not UTF-8 text; give --encoding"):
        load_data("prices.csv")
    with pytest.raises(NextrowError, match=r"--encoding .*unknown encoding"):
        load_data("prices.csv", encoding="klingon")
    store = load_data("prices.csv", encoding=encoding)
    same_rows(store, load_data(bars))
    assert store.symbols[0] == "Nestlé"


def test_one_negative_price_is_missing(bars):
    bars["Adj Close"] = bars["Close"].mask(bars.index == 7, -0.4)
    same_rows(load_data(bars), load_data(bars.drop(7)))


def test_one_column_cannot_have_two_roles(bars):
    with pytest.raises(NextrowError, match="two roles"):
        load_data(bars, price="Ticker")


def test_a_repeat_that_differs_is_refused(bars):
    pd.concat([bars, bars[-1:].assign(Close=1)]).to_csv("prices.csv", index=False)
    with pytest.raises(NextrowError, match="line 38, column 'Close': line 37 has the same stock"):
        load_data("prices.csv")


@pytest.mark.parametrize(
    "tickers",
    [
        ["AAA", "DAY", "NAME", "TIME"],
        ["AAA", "LOW", "OPEN", "ZZZ"],
        ["AAA.US", "LOW.US", "MMM.US", "ZZZ.US"],
        ["ADX", "ATR", "BID", "KO", "PG"],
        ["7203", "brk.b", "Nestlé SA", "Target"],
    ],
)
def test_any_ticker_is_a_stock_and_keeps_its_spelling(walks, tickers):
    closes = walks(300, len(tickers))
    closes.set_axis(tickers, axis=1).rename_axis(None).to_csv("wide.csv")
    closes.set_axis([f"Close_{ticker}" for ticker in tickers], axis=1).to_csv("flat.csv")
    long = closes.set_axis(tickers, axis=1).stack().rename_axis(["date", "ticker"]).rename("close")
    Path("wide.csv").write_text(Path("wide.csv").read_text().replace(",7203", "Date,7203"))
    for source in ("wide.csv", "flat.csv", long.to_frame()):
        assert load_data(source).symbols == tickers
        same_rows(load_data(source), load_data(closes))


def test_two_stocks_may_differ_in_letter_case_alone(bars):
    bars["Ticker"] = bars["Ticker"].replace({"S0": "BCPC", "S1": "BCpC"})
    assert load_data(bars).symbols == ["BCPC", "BCpC", "S2"]


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo"])
def test_a_days_rows_from_two_time_zones_are_joined(walks, zone):
    closes = walks(12, 3)
    parts = closes[["S0", "S1"]].tz_localize("America/New_York"), closes[["S2"]].tz_localize(zone)
    pd.concat([part.tz_convert("UTC") for part in parts], axis=1, sort=True).to_csv("prices.csv")
    same_rows(load_data("prices.csv"), load_data(closes))


@pytest.mark.parametrize("name", ["Volume", "S0_volume", "Total Volume"])
def test_a_wide_files_volume_and_text_are_left_out(walks, name):
    store = load_data(walks().assign(**{name: RNG.lognormal(12, 0.1, 120)}, Remarks="checked"))
    same_rows(store, load_data(walks()))
    assert name in store.notes[1]


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("SMA_20", lambda close: close.rolling(20).mean(), "cannot be the names of stocks"),
        ("rsi", lambda close: close, "cannot be the names of stocks"),
        ("EMA", lambda close: close.ewm(span=10).mean(), "as smooth as an average"),
        ("AAA", lambda close: RNG.uniform(40, 60, len(close)), "coming back to one level"),
        ("AAA", lambda close: RNG.lognormal(12, 0.5, len(close)), "on a usual day"),
        ("AAA", lambda close: RNG.integers(0, 2, len(close)), "zeros and ones"),
        ("AAA", lambda close: close.rolling(20).mean(), "as smooth as an average"),
        ("AAA", lambda close: np.arange(len(close)), "counts the rows"),
        ("AAA", lambda close: close.diff(), "often negative"),
    ],
)
def test_an_indicator_among_stocks_is_refused_until_the_stocks_are_named(walks, name, make, cause):
    closes = walks(300, 4)
    table = closes.assign(**{name: make(closes["S0"])})
    with pytest.raises(NextrowError, match=f"{name}.*{cause}.*--stocks.*--features"):
        load_data(table)
    same_rows(load_data(table, stocks="S?"), load_data(closes))


def test_a_table_of_indicators_is_refused_and_a_pegged_coin_is_not(walks):
    with pytest.raises(NextrowError, match="'rsi', 'atr', 'adx' cannot be the names of stocks"):
        load_data(walks(30, 3).set_axis(["rsi", "atr", "adx"], axis=1))
    assert "USDT" in load_data(walks().assign(USDT=RNG.normal(1, 0.001, 120))).symbols


@pytest.mark.parametrize("layout", ["csv", "parquet", "yfinance"])
def test_a_folder_with_a_file_for_each_stock(bars, layout):
    Path("prices").mkdir()
    for ticker, rows in bars.set_index("Date").groupby("Ticker"):
        rows = rows.drop(columns="Ticker")
        if layout == "parquet":
            rows.to_parquet(f"prices/{ticker}.parquet")
        elif layout == "yfinance":
            rows = pd.concat({ticker: rows}, axis=1, names=["Ticker", "Price"]).swaplevel(axis=1)
            rows.to_csv(f"prices/{ticker}.csv")
        else:
            rows.to_csv(f"prices/{ticker}.csv.gz")
    store = load_data("prices")
    same_rows(store, load_data(bars))
    assert store.symbols == ["S0", "S1", "S2"]


def test_a_workbook_of_prices(bars):
    bars.to_excel("prices.xlsx", index=False)
    same_rows(load_data("prices.xlsx"), load_data(bars))
