"""The features and the weight of each stock at each close, from that close and earlier ones."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

# How many earlier days the features need, without and with the year's return.
QUARTER, YEAR = 63, 252

_LOOKBACKS = (1, 2, 3, 5, 10, 21, QUARTER, YEAR)
_MIN_DAYS = 5
_WEIGHT_RANGE = (0.2, 5.0)


def features_and_weights(bars: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each for the days and stocks that have a price, in that order."""
    fields = {field: pd.DataFrame(values) for field, values in bars.items()}
    listed = fields["price"].notna()
    log_price = np.log(fields["price"].ffill())
    daily = log_price.diff().where(listed)
    volatility = daily.rolling(21, min_periods=_MIN_DAYS).std()
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        features = {
            feature: values.to_numpy()[listed.to_numpy()].astype(np.float32)
            for feature, values in _features(fields, log_price, daily, volatility, listed)
        }
        calm = (1 / volatility).where(listed & (volatility > 0))
        weight = calm.div(calm.median(axis=1), axis=0).clip(*_WEIGHT_RANGE).fillna(0)
    return features, weight.to_numpy()[listed.to_numpy()]


def _relative(values: pd.DataFrame) -> pd.DataFrame:
    """Less that day's mean over the stocks."""
    return values.sub(values.mean(axis=1), axis=0)


def _features(
    fields: dict[str, pd.DataFrame],
    log_price: pd.DataFrame,
    daily: pd.DataFrame,
    volatility: pd.DataFrame,
    listed: pd.DataFrame,
) -> Iterator[tuple[str, pd.DataFrame]]:
    def window(values: pd.DataFrame, days: int) -> "pd.api.typing.Rolling":
        return values.rolling(days, min_periods=_MIN_DAYS)

    for days in _LOOKBACKS:
        yield f"return_{days}d", _relative(log_price.diff(days).where(listed))
    for days in (1, 5, 21):
        change = _relative(log_price.diff(days).where(listed))
        yield f"z_return_{days}d", change / (volatility * days**0.5)
    yield "rank_return_1d", daily.rank(axis=1, pct=True)
    yield "volatility_21d", _relative(np.log(volatility.where(listed & (volatility > 0))))
    yield "volatility_trend", window(daily, 5).std() / window(daily, 63).std()
    yield "below_high_63d", _relative((log_price - window(log_price, 63).max()).where(listed))
    yield "above_low_63d", _relative((log_price - window(log_price, 63).min()).where(listed))
    yield "largest_gain_21d", _relative(window(daily, 21).max().where(listed))

    market = daily - _relative(daily)
    yield "beta_63d", window(daily * market, 63).mean() / window(market**2, 63).mean()
    yield "market_return_1d", market

    # An adjusted price over a raw one would show later splits, so these need the raw close.
    close = fields.get("close")
    if close is not None and "open" in fields:
        intraday = np.log(close / fields["open"])
        yield "intraday_return", _relative(intraday)
        yield "overnight_return", _relative(daily - intraday)
    if "high" in fields and "low" in fields:
        high, low = fields["high"], fields["low"]
        yield "day_range", np.log(high / low) / volatility
        if close is not None:
            yield "close_in_range", ((close - low) / (high - low)).clip(0, 1)
    if "volume" in fields:
        volume = np.log(fields["volume"])
        yield "volume_surprise", _relative(volume - window(volume, 21).mean())
        yield "volume_trend", _relative(window(volume, 5).mean() - window(volume, 63).mean())
