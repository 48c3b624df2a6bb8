"""Turn a panel of prices into opportunities: one for each stock at each day's close.

Features and weights use that close and earlier ones. Only the returns look ahead.
"""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from nextrow.datasets.prices import Panel
from nextrow.datasets.schema import DataOptions, Schema
from nextrow.datasets.store import StoreWriter
from nextrow.engine.columns import SYMBOL_ID, TIME_ID
from nextrow.engine.errors import NextrowError

HORIZONS = {"resp": 1, "resp_2d": 2, "resp_3d": 3, "resp_5d": 5, "resp_10d": 10}

_LOOKBACKS = (1, 2, 3, 5, 10, 21, 63, 252)
_MIN_DAYS = 5
_WEIGHT_RANGE = (0.2, 5.0)
_SPLIT_LIKE_MOVE = np.log(1.8)


def write_store(panel: Panel, name: str, options: DataOptions, folder: Path) -> None:
    # Each stock uses its adjusted close if it has one.
    best, close = (panel.fields.get(field, np.nan) for field in ("adjusted", "close"))
    prices = (
        np.where(np.isnan(best).all(axis=0), close, best)
        if "adjusted" in panel.fields
        else panel.fields["close"]
    )
    # A day on which nothing has a price is a holiday, and not a day of zero returns.
    traded = ~np.isnan(prices).all(axis=1)
    fields = {field: pd.DataFrame(values[traded]) for field, values in panel.fields.items()}
    if traded.sum() < 2:
        raise NextrowError(f"{name}: a return needs prices on two days, and it has {traded.sum()}")
    price = pd.DataFrame(prices[traded])
    listed = price.notna()
    # The last close has no next day, and so no return to earn.
    day_places, stock_places = np.nonzero(listed.to_numpy()[:-1])

    def rows(values: pd.DataFrame) -> np.ndarray:
        return values.to_numpy()[day_places, stock_places]

    # A stock without a later price is marked at its last one. Dropping the row would look ahead.
    mark = price.ffill()
    log_price = np.log(mark)
    daily = log_price.diff().where(listed)
    volatility = daily.rolling(21, min_periods=_MIN_DAYS).std()
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        features = {
            feature: rows(values).astype(np.float32)
            for feature, values in _features(fields, log_price, daily, volatility, listed)
        }
        calm = (1 / volatility).where(listed & (volatility > 0))
        weight = calm.div(calm.median(axis=1), axis=0).clip(*_WEIGHT_RANGE).fillna(0)
    returns = [
        rows(_relative((mark.shift(-days).fillna(mark.iloc[-1]) / price) - 1))
        for days in HORIZONS.values()
    ]

    is_batched = options.protocol == "batches"
    remembered = {"day", "symbol", "price", *["protocol"] * is_batched}
    schema = Schema(
        kind="prices",
        price_columns=options.model_dump(include=remembered, exclude_none=True),
        features=tuple(features),
        returns=tuple(HORIZONS),
        horizon=max(HORIZONS.values()),
        time=TIME_ID if is_batched else None,
        symbol=SYMBOL_ID if is_batched else None,
    )
    table = np.column_stack(list(features.values()))
    table[np.isinf(table)] = np.nan
    writer = StoreWriter(folder, schema)
    writer.append(
        date=panel.days[traded][day_places],
        ts_id=np.arange(len(table)),
        symbol=stock_places,
        weight=rows(weight),
        returns=np.column_stack(returns),
        features=table,
    )
    if is_batched:
        writer.append(time=np.zeros(len(table)))  # each day's close is its only time step
    notes = ["Profits are before costs, and a list of today's stocks leaves out those that failed."]
    if n_jumps := int((daily.abs() > _SPLIT_LIKE_MOVE).to_numpy().sum()):
        notes.append(f"{n_jumps} daily moves are as large as a split; are the prices adjusted?")
    writer.finish(len(table), notes, panel.symbols)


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
