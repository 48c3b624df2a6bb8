"""Each move is in one row's return, and no false move is in any."""

import numpy as np
import pandas as pd
import pytest

from nextrow import load_data


def column(store, name="resp"):
    return store.to_frame().pivot(index="date", columns="symbol", values=name)


def as_bars(closes, volumes):
    return pd.concat({"Close": closes, "Volume": volumes}, axis=1)


def volumes_of(closes):
    return closes * 0 + np.random.default_rng(1).lognormal(12, 0.3, closes.shape)


@pytest.mark.parametrize("filler", [np.nan, 110])
def test_a_move_over_a_halt_is_in_the_row_before_it(filler):
    prices = {"A": [100, 110, filler, filler, 99, 98], "B": [50, 51, 52, 53, 56.1, 57]}
    prices["C"] = [20, 21, 22, 23, 25.2, 26]
    store = load_data(pd.DataFrame(prices, pd.date_range("2021-03-01", periods=6)))
    resp = column(store)
    # Over those three days A lost 10%, while B gained 10% and C 20%.
    assert resp.loc[20210302, "A"] == pytest.approx(-0.1 - 0.2 / 3)
    assert resp.loc[20210302, "B"] == pytest.approx((52 / 51 - 22 / 21) / 2)
    assert not resp.loc[20210303:20210304, "A"].fillna(0).any()


@pytest.mark.parametrize("fills_weekends", [False, True])
def test_a_coin_takes_no_weekend_from_the_stocks_and_loses_none(walks, fills_weekends):
    stocks = walks(30, 3)
    days = pd.date_range(stocks.index[0], stocks.index[-1], name="Date")
    mixed = stocks.reindex(days, method="ffill" if fills_weekends else None)
    mixed["COIN"] = walks(len(days), 1, seed=1).to_numpy()
    weekdays = load_data(mixed.loc[stocks.index])
    np.testing.assert_allclose(load_data(mixed).returns, weekdays.returns)
    np.testing.assert_array_equal(load_data(mixed).features, weekdays.features)


def test_with_two_coins_fridays_return_runs_to_monday(walks):
    mixed = walks(12, 4).set_axis(pd.date_range("2021-03-01", periods=12))
    mixed.iloc[5:7, :2] = np.nan
    to_monday = mixed.iloc[7] / mixed.iloc[4]
    resp = column(load_data(mixed))
    assert resp.loc[20210305, "S0"] == pytest.approx(to_monday["S0"] - to_monday.mean())


def test_stale_closes_are_not_traded_at_and_predict_nothing(walks):
    true = walks(600, 30)
    is_stale = np.random.default_rng(0).random(true.shape) < 0.3
    is_stale[:10] = False
    store = load_data(true.mask(is_stale).ffill())
    weight = column(store, "weight")[true.columns].to_numpy()
    assert ((weight == 0) == is_stale[: len(weight)])[10:].all()
    traded = store.to_frame().query("weight > 0")
    links = traded[list(store.schema.features)].corrwith(traded["resp"], method="spearman")
    assert links.abs().max() < 3.5 / len(traded) ** 0.5


@pytest.mark.parametrize("has_volume", [False, True])
@pytest.mark.parametrize("ratio", [1.5, 2, 3, 4, 10, 20, 1 / 2, 1 / 10])
def test_an_unadjusted_split_gives_the_adjusted_rows(walks, ratio, has_volume):
    closes = walks()
    volumes = volumes_of(closes)
    wanted = load_data(as_bars(closes, volumes) if has_volume else closes)
    closes.iloc[:70, 2] *= ratio
    volumes.iloc[:70, 2] /= ratio
    store = load_data(as_bars(closes, volumes) if has_volume else closes)
    np.testing.assert_allclose(store.returns, wanted.returns, atol=1e-9)
    np.testing.assert_allclose(store.features, wanted.features, atol=1e-4)
    assert "'S2 20180409'" in store.notes[-1]


@pytest.mark.parametrize("field", ["Close", "Adj Close"])
@pytest.mark.parametrize("factor", [100, 0.01, 1000])
@pytest.mark.parametrize("n_days", [1, 5])
def test_a_price_in_other_units_is_put_right(walks, field, factor, n_days):
    closes = walks()
    wanted = load_data(closes)
    closes.iloc[50 : 50 + n_days, 3] *= factor
    store = load_data(pd.concat({field: closes}, axis=1))
    np.testing.assert_allclose(store.returns, wanted.returns, atol=1e-9)


@pytest.mark.parametrize("factor", [0.6, 1.7, 2.5, 37])
def test_a_misprint_that_the_next_close_undoes_earns_nothing(walks, factor):
    closes = walks()
    closes.iloc[50, 3] *= factor
    assert np.nanmax(np.abs(load_data(closes).resp)) < 0.1


def test_real_crashes_stay(walks):
    def worst(frame, **options):
        return np.nanmin(load_data(frame, **options).resp)

    def fallen(to):
        closes = walks()
        closes.iloc[70:, 2] *= to
        return closes

    assert worst(fallen(0.4)) < -0.5
    volumes = volumes_of(walks())
    assert worst(as_bars(fallen(0.4), volumes)) > -0.1  # a spin-off, as no one hurried to trade
    volumes.iloc[70, 2] *= 25
    assert worst(as_bars(fallen(0.5), volumes)) < -0.4
    assert worst(pd.concat({"Adj Close": fallen(0.5)}, axis=1)) < -0.4
    assert worst(fallen(0.5), splits="keep") < -0.4


def test_real_splits_go_and_a_real_crash_stays(reference):
    resp = column(load_data(reference / "prices" / "sp500_5yr_ohlcv.csv.gz"))
    assert resp[["APH", "DISCA", "DVA", "EBAY", "PPG", "TMK"]].abs().max().max() < 0.16
    assert resp.loc[20130418, "VRTX"] > 0.6
    resp = column(load_data(reference / "prices" / "sp500_20_wide.csv.gz"))
    assert resp.loc[20000928, "AAPL"] < -0.45
