"""The sets, against their definitions written out in pandas."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import linregress, percentileofscore

from nextrow import NextrowError, compute_features


def alpha158_of_the_last_row(bars, n):
    """Qlib's definitions, on the last n rows of one symbol."""
    w, before = bars[-n:], bars[-n - 1 : -1].to_numpy().T
    close, volume, (_, _, _, earlier_close, earlier_volume) = w.close, w.volume, before
    c, v, line = close.iloc[-1], volume.iloc[-1], linregress(np.arange(n), close)
    turmoil = abs(close / earlier_close - 1) * volume
    wanted = {
        "ROC": earlier_close[0] / c,
        "MA": close.mean() / c,
        "STD": close.std() / c,
        "BETA": line.slope / c,
        "RSQR": line.rvalue**2,
        "RESI": (c - line.intercept - line.slope * (n - 1)) / c,
        "MAX": w.high.max() / c,
        "MIN": w.low.min() / c,
        "QTLU": close.quantile(0.8) / c,
        "QTLD": close.quantile(0.2) / c,
        "RANK": percentileofscore(close, c) / 100,
        "RSV": (c - w.low.min()) / (w.high.max() - w.low.min()),
        "IMAX": (w.high.argmax() + 1) / n,
        "IMIN": (w.low.argmin() + 1) / n,
        "IMXD": (w.high.argmax() - w.low.argmin()) / n,
        "CORR": close.corr(np.log(volume + 1)),
        "CORD": (close / earlier_close).corr(np.log(volume / earlier_volume + 1)),
        "CNTP": (close > earlier_close).mean(),
        "CNTN": (close < earlier_close).mean(),
        "CNTD": np.sign(close - earlier_close).mean(),
        "VMA": volume.mean() / v,
        "VSTD": volume.std() / v,
        "WVMA": turmoil.std() / turmoil.mean(),
    }
    for prefix, move in (("", close - earlier_close), ("V", volume - earlier_volume)):
        parts = {"SUMP": move.clip(lower=0), "SUMN": -move.clip(upper=0), "SUMD": move}
        wanted |= {prefix + name: part.sum() / move.abs().sum() for name, part in parts.items()}
    return {f"{name}{n}": value for name, value in wanted.items()}


def test_alpha158():
    rng = np.random.default_rng(0)
    close = (20 + rng.normal(0, 0.2, 83).cumsum()).round(1)
    columns = {"open": close + 0.05, "high": close + rng.random(83), "low": close - rng.random(83)}
    bars = pd.DataFrame({**columns, "close": close, "volume": rng.lognormal(9, 1, 83)})
    bars.iloc[-1, :4] = o, h, low, c = 20, 24, 16, 22
    wanted = {"KMID": 0.1, "KLEN": 0.4, "KMID2": 0.25, "KUP": 0.1, "KUP2": 0.25, "KLOW": 0.2}
    wanted |= {"KLOW2": 0.5, "KSFT": 0.2, "KSFT2": 0.5, "OPEN0": o / c, "HIGH0": h / c}
    wanted |= {"LOW0": low / c, "VWAP0": (h + low + c) / 3 / c}
    for n in (5, 10, 20, 30, 60):
        wanted |= alpha158_of_the_last_row(bars, n)
    renamed = bars.rename(columns={"close": "Last price"})
    found = compute_features(renamed, {"a": "alpha158(close=last_price)"}).iloc[-1]
    assert len(wanted) == 158
    assert found.to_dict() == pytest.approx({f"a_{name}": x for name, x in wanted.items()})


BOOK = pd.DataFrame(
    [[100, 99, 102, 104, 10, 5, 30, 5], [101, 100, 102, 103, 8, 10, 24, 2]],
    columns=["bid1", "bid2", "ask1", "ask2", "bsize1", "bsize2", "asize1", "asize2"],
)


def test_order_book():
    found = compute_features(BOOK, {"b": "order_book(windows=2)"}).iloc[-1]
    spread, size = (pd.Series(x).ewm(span=200).mean()[1] for x in ([2, 1], [40, 32]))
    wanted = {
        "b_spread": 1 / spread,
        "b_imbalance_1": -0.5,
        "b_imbalance_2": -8 / 44,
        "b_microprice": ((101 * 24 + 102 * 8) / 32 - 101.5) / spread,
        "b_move_1": 0.5 / spread,
        "b_flow_1": (8 + 6) / size,
        "b_gap_imbalance": 0,
    }
    assert found[[*wanted]].to_dict() == pytest.approx(wanted)
    moved = BOOK.assign(**{name: BOOK[name] / 100 - 1 for name in BOOK.columns[:4]})
    named = "order_book(windows=2, bid='x_bid*', ask_size='x_asize*')"
    np.testing.assert_allclose(
        compute_features(moved.add_prefix("x_"), {"b": named}).iloc[-1], found, atol=1e-9
    )
    with pytest.raises(NextrowError, match="bid columns are not plain to see"):
        compute_features(BOOK.assign(old_bid=1), {"b": "order_book()"})


def test_an_auctions_changes_stay_within_their_day():
    columns = {"date": [0, 0, 1], "time": [0, 1, 0], "imbalance_size": [10, 30, 5]}
    columns |= {"imbalance_buy_sell_flag": [1, -1, 1], "matched_size": [90, 120, 45]}
    columns |= {"reference_price": [1, 1.01, 1], "near_price": [np.nan, 1.02, 1]}
    found = compute_features(pd.DataFrame(columns), {"a": "auction()"})
    np.testing.assert_allclose(found["a_imbalance"], [0.1, -0.2, 0.1])
    np.testing.assert_allclose(found["a_imbalance_change_1"], [np.nan, -0.3, np.nan])
    np.testing.assert_allclose(found["a_move_today"], [0, 1e4 * np.log(1.01), 0])
    np.testing.assert_allclose(found["a_reference_over_near"], [np.nan, -98.52296, 0])


def test_expand_takes_patterns_and_earlier_formulas():
    table = pd.DataFrame({"date": [0, 0, 1, 1], "symbol": [*"abab"], "x1": [1, 2, 5, 3], "z": 0})
    found = compute_features(table, {"d": "2 * x1", "e": "expand('x*', d, windows=2)"})
    parts = ["change", "excess_2", "std_2", "market", "rank"]
    assert [*found][3:] == [f"e_{name}_{part}" for name in ("x1", "d") for part in parts]
    np.testing.assert_allclose(found.iloc[2, 3:8].astype(float), [4, 2, 8**0.5, 4, 1])
