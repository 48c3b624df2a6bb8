import numpy as np
import pandas as pd
import polars as pl
import pytest

from nextrow.studies.trader import read_tape, rules, split_tape, synthetic_tape
from nextrow.studies.trader.inputs import indicators, stationary
from nextrow.studies.trader.simulator import BUY, HOLD, SELL


def test_indicators_match_their_definitions(tape):
    close, high, low = map(pd.Series, (tape.price, tape.ask, tape.bid))

    def wilder(values):
        return values.ewm(alpha=1 / 14, adjust=False).mean()

    def average(values, span):
        return values.ewm(span=span, adjust=False).mean()

    macd = average(close, 12) - average(close, 26)
    lowest = low.rolling(14).min()
    k = (100 * (close - lowest) / (high.rolling(14).max() - lowest)).rolling(3).mean()
    middle, deviation = close.rolling(20).mean(), close.rolling(20).std(ddof=0)
    true_range = np.maximum(high, close.shift()) - np.minimum(low, close.shift())
    up, down = high.diff(), -low.diff()
    plus = 100 * wilder(up.where((up > down) & (up > 0), 0)) / wilder(true_range)
    minus = 100 * wilder(down.where((down > up) & (down > 0), 0)) / wilder(true_range)
    typical = (high + low + close) / 3
    distance = typical.rolling(5).apply(lambda x: np.abs(x - x.mean()).mean(), raw=True)
    cci = ((typical - typical.rolling(5).mean()) / (0.015 * distance)).where(distance > 1e-9, 0)
    expected = {
        "close": close,
        "volume": tape.size,
        "rsi": 100 * wilder(close.diff().clip(0)) / wilder(close.diff().abs()),
        "macd": macd,
        "macd_signal": average(macd, 9),
        "macd_hist": macd - average(macd, 9),
        "stoch_k": k,
        "stoch_d": k.rolling(3).mean(),
        "obv": (np.sign(close.diff()).fillna(1) * tape.size).cumsum(),
        "upper_band": middle + 2 * deviation,
        "middle_band": middle,
        "lower_band": middle - 2 * deviation,
        "atr": true_range,
        "adx": wilder(100 * (plus - minus).abs() / (plus + minus)),
        "plus_di": plus,
        "minus_di": minus,
        "cci": cci,
    }
    found = indicators(tape)
    assert list(found) == list(expected)
    for name, values in expected.items():
        np.testing.assert_allclose(found[name][500:], values[500:], atol=1e-5, err_msg=name)


def test_nothing_before_the_test_depends_on_it():
    frame = synthetic_tape(2000)
    is_late = pl.int_range(pl.len()) >= 1400
    shifted = pl.col("price", "bid_px_00", "ask_px_00") + is_late * 5_000_000_000
    changed = frame.with_columns(shifted, size=pl.col("size") + 999 * is_late)
    one, other = (split_tape(read_tape(each)) for each in (frame, changed))
    assert one.test.start == 1400
    assert not np.array_equal(one.test.history, other.test.history)
    np.testing.assert_array_equal(one.test.history[:1400], other.test.history[:1400])
    for first, second in zip(one[:2], other[:2], strict=True):
        np.testing.assert_array_equal(first.market.quotes, second.market.quotes)


def test_inputs_do_not_depend_on_the_level_of_prices_or_sizes():
    frame = synthetic_tape(500)
    larger = frame.with_columns(pl.col("price", "bid_px_00", "ask_px_00", "size") * 4)
    one, other = (stationary(indicators(read_tape(each))) for each in (frame, larger))
    np.testing.assert_allclose(one, other, atol=1e-6)


@pytest.mark.parametrize("spread", [0, 0.02])
def test_flat_prices_are_neutral(make_frame, spread):
    tape = read_tape(make_frame([192.37] * 1000, spread))
    raw = indicators(tape)
    for name in ("rsi", "stoch_k", "stoch_d"):
        np.testing.assert_allclose(raw[name][40:], 50)
    assert (rules.mean_reversion(raw["rsi"]) == HOLD).all()
    np.testing.assert_allclose(split_tape(tape).test.history, 0, atol=1e-4)


def test_rules():
    assert rules.mean_reversion(np.array([29, 30, 70, 71])).tolist() == [BUY, HOLD, HOLD, SELL]
    assert rules.momentum(np.array([5, 6, 5, 4, 7]), 2).tolist() == [HOLD, BUY, HOLD, SELL, BUY]
