"""The 17 inputs: TA-Lib's indicators, made stationary and then scaled."""

import numpy as np
import polars as pl

from nextrow.extras import require
from nextrow.features.column_scaler import ColumnScaler
from nextrow.studies.trader.tape import Tape

NAMES = (
    "close", "volume", "rsi", "macd", "macd_signal", "macd_hist", "stoch_k", "stoch_d", "obv",
    "upper_band", "middle_band", "lower_band", "atr", "adx", "plus_di", "minus_di", "cci",
)  # fmt: skip

_LEVEL_SPAN = 100  # close and OBV wander, so each is measured from its average of this span
LIMIT = 5.0  # standard deviations


def indicators(tape: Tape) -> dict[str, np.ndarray]:
    """Each indicator in its usual units, with the ask as the high and the bid as the low.

    An indicator is NaN until it has seen enough trades, which takes at most 33.
    """
    require("talib", "The trader study")
    import talib

    high, low, close = tape.ask, tape.bid, tape.price

    # Where nothing moved, TA-Lib gives 0, which reads as oversold. It does so for the mirror
    # image too, so the mean of both views is 50 there, and unchanged everywhere else.
    def centred(upright: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
        return (upright + 100 - mirrored) / 2

    periods = {"fastk_period": 14, "slowk_period": 3, "slowd_period": 3}
    stochastics = (
        talib.STOCH(high, low, close, **periods),
        talib.STOCH(-low, -high, -close, **periods),
    )
    columns = (
        close,
        tape.size,
        centred(talib.RSI(close, 14), talib.RSI(-close, 14)),
        *talib.MACD(close, 12, 26, 9),
        *map(centred, *stochastics),
        talib.OBV(close, tape.size),
        *talib.BBANDS(close, 20, 2, 2),
        talib.ATR(high, low, close, 1),
        talib.ADX(high, low, close, 14),
        talib.PLUS_DI(high, low, close, 14),
        talib.MINUS_DI(high, low, close, 14),
        talib.CCI(high, low, close, 5),
    )
    return dict(zip(NAMES, columns, strict=True))


def stationary(raw: dict[str, np.ndarray]) -> np.ndarray:
    """(trades, 17), free of the level of prices and of volume. Dollars become basis points."""

    def average(values: np.ndarray) -> np.ndarray:
        return pl.Series(values).ewm_mean(span=_LEVEL_SPAN).to_numpy()

    close, usual_volume = raw["close"], average(raw["volume"])
    bands = ("upper_band", "middle_band", "lower_band")
    in_dollars = {
        "close": close - average(close),
        **{name: raw[name] for name in ("macd", "macd_signal", "macd_hist", "atr")},
        **{name: raw[name] - close for name in bands},
    }
    changed = {name: 1e4 * values / close for name, values in in_dollars.items()}
    changed["volume"] = np.log(raw["volume"] / usual_volume)
    changed["obv"] = (raw["obv"] - average(raw["obv"])) / usual_volume
    return np.column_stack([changed.get(name, raw[name]) for name in NAMES])


def fit_scaler(values: np.ndarray) -> ColumnScaler:
    values = values[np.isfinite(values).all(axis=1)]
    # One auction print or overnight gap must not set the scale.
    return ColumnScaler.fit(values.clip(*np.quantile(values, [0.001, 0.999], axis=0)), least=1e-4)


def scaled(values: np.ndarray, scaler: ColumnScaler) -> np.ndarray:
    """An indicator that is still warming up stands at its mean."""
    return scaler(values, LIMIT).astype(np.float32)
