"""Small made-up tables in each competition's layout, by file name.

Only the layouts follow the competitions. Each has one simple planted signal, far stronger than any
in the real data, which `signal` scales and 0 removes.
"""

from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

Tables = dict[str, pl.DataFrame]

_HULL_GROUPS = {"D": 9, "E": 20, "I": 9, "M": 18, "P": 13, "S": 12, "V": 13}
_MITSUI_PRICES = [
    *(f"LME_{metal}_Close" for metal in ("AH", "CA", "PB", "ZS")),
    *(f"JPX_{metal}_Standard_Futures_Close" for metal in ("Gold", "Platinum")),
    *(f"US_Stock_{ticker}_adj_close" for ticker in ("GLD", "IAU", "RIO", "VT", "XLE", "XOM")),
    *(f"FX_{pair}" for pair in ("AUDJPY", "EURUSD", "NOKCHF", "ZARUSD")),
]


def jane_street_2020(seed: int, signal: float, n_days: int = 100) -> Tables:
    from nextrow.datasets.synthetic import row_market

    days = [row_market.draw_day(day, 600, seed, signal) for day in range(n_days)]
    weight, returns, features, _ = map(np.concatenate, zip(*days, strict=True))
    columns = {"date": np.arange(n_days).repeat(600), "weight": weight}
    columns |= zip(row_market.RETURNS, returns.T, strict=True)
    columns |= {f"feature_{j}": values for j, values in enumerate(features.T)}
    return {"train.csv": _frame(**columns, ts_id=np.arange(len(weight)))}


def jane_street_2024(seed: int, signal: float, n_days: int = 100) -> Tables:
    from nextrow.datasets.synthetic import batch_market

    listed = batch_market.listings(n_days, seed)
    days = (
        batch_market.draw_day(day, symbols.nonzero()[0], 30, seed, signal, drift=0.5)[0]
        for day, symbols in enumerate(listed)
    )
    return {"train.parquet": pl.concat(days)}


def optiver(seed: int, signal: float, n_days: int = 60) -> Tables:
    """Prices drift towards the heavier side of the book."""
    rng, shape = np.random.default_rng(seed), (n_days, 55, 20)
    day, step, stock = np.indices(shape)
    bid_size, ask_size, imbalance, matched = rng.lognormal(10, 1, (4, *shape))
    wap = 1 + 3e-4 * (rng.normal(size=shape) * (step > 0)).cumsum(axis=1)
    target = 4 * signal * (bid_size - ask_size) / (bid_size + ask_size) + rng.laplace(0, 6, shape)
    target -= target.mean(axis=2, keepdims=True)
    far, near, reference = wap + 2e-4 * rng.normal(size=(3, *shape))
    table = _frame(
        stock_id=stock, date_id=day, seconds_in_bucket=10 * step, imbalance_size=20 * imbalance,
        imbalance_buy_sell_flag=rng.integers(-1, 2, shape), reference_price=reference,
        matched_size=200 * matched, far_price=np.where(step < 30, np.nan, far),
        near_price=np.where(step < 30, np.nan, near), bid_price=wap - 2e-4, bid_size=bid_size,
        ask_price=wap + 2e-4, ask_size=ask_size, wap=wap,
        target=_with_gaps(rng, target, 0.001), time_id=55 * day + step,
    )  # fmt: skip
    row_id = pl.concat_str("date_id", "seconds_in_bucket", "stock_id", separator="_")
    is_listed = (pl.col("stock_id") < 19) | (pl.col("date_id") > n_days // 2)
    return {"train.csv": table.with_columns(row_id=row_id).filter(is_listed)}


def hull(seed: int, signal: float, n_days: int = 3000) -> Tables:
    """Tomorrow's return follows M1, and goes against V1. Some features start late."""
    rng = np.random.default_rng(seed)
    names = sorted(f"{group}{i + 1}" for group, n in _HULL_GROUPS.items() for i in range(n))
    features = {name: rng.normal(size=n_days) for name in names}
    market = 4e-4 + 0.01 * (0.15 * signal * (features["M1"] - features["V1"]))
    market += 0.008 * rng.standard_t(5, n_days)
    for name in names:
        if name[0] == "D":
            features[name] = (features[name] > 1).astype(int)
        elif name.endswith("7"):
            features[name][: n_days // 3] = np.nan
    free = 1e-4 * (1.1 + np.sin(np.arange(n_days) / 400))
    labels = {"forward_returns": market, "risk_free_rate": free}
    labels["market_forward_excess_returns"] = market - free - 3e-4
    return {"train.csv": _frame(date_id=np.arange(n_days), **features, **labels)}


def mitsui(seed: int, signal: float, n_days: int = 500) -> Tables:
    """A price gives back part of its move two days later. Markets close on days of their own."""
    rng = np.random.default_rng(seed)
    moves = _reverting(rng, (n_days + 5, len(_MITSUI_PRICES)), 0.15 * signal, delay=2)
    logs = dict(zip(_MITSUI_PRICES, _with_gaps(rng, 0.01 * moves.cumsum(0), 0.02).T, strict=True))
    pairs, labels = [], {}
    for i in range(40):
        k, names = 1 + i // 10, rng.choice(_MITSUI_PRICES, 2 if i % 10 else 1, replace=False)
        spread = logs[names[0]] - sum(logs[name] for name in names[1:])
        labels[f"target_{i}"] = spread[k + 1 :][:n_days] - spread[1:][:n_days]
        pairs.append({"target": f"target_{i}", "lag": k, "pair": " - ".join(names)})
    prices = {name: 100 * np.exp(values[:n_days]) for name, values in logs.items()}
    return {
        "train.csv": _frame(date_id=np.arange(n_days), **prices),
        "train_labels.csv": _frame(date_id=np.arange(n_days), **labels),
        "target_pairs.csv": pl.DataFrame(pairs),
    }


def jpx(seed: int, signal: float, n_days: int = 200) -> Tables:
    """A stock gives back part of its move two days later. A few split."""
    rng, shape = np.random.default_rng(seed), (n_days, 420)
    adjusted = np.exp(0.02 * _reverting(rng, (n_days + 2, 420), 0.05 * signal, delay=2).cumsum(0))
    factor = np.where(rng.random(shape) < 2e-4, 0.5, 1.0)
    close = 1000 * adjusted[:-2] * factor.cumprod(axis=0) / factor
    day, stock = np.indices(shape)
    dates = np.busday_offset([date(2021, 1, 4)], day).astype(str)
    table = _frame(
        Date=dates, SecuritiesCode=1301 + 7 * stock, **_bars(rng, close, 0.01),
        Volume=rng.lognormal(11, 1, shape).astype(int), AdjustmentFactor=factor,
        ExpectedDividend=_with_gaps(rng, close / 100, 0.99), SupervisionFlag=stock == 13,
        Target=adjusted[2:] / adjusted[1:-1] - 1,
    )  # fmt: skip
    row_id = pl.concat_str(pl.col("Date").str.replace_all("-", ""), "SecuritiesCode", separator="_")
    return {"train_files/stock_prices.csv": table.select(row_id.alias("RowId"), pl.all())}


def ubiquant(seed: int, signal: float, n_days: int = 150) -> Tables:
    """The target follows f_1 and f_2. Investments come and go."""
    rng = np.random.default_rng(seed)
    time_id, investment = np.nonzero(rng.random((n_days, 60)) < 0.9)
    features = rng.standard_normal((300, len(time_id))).round(4)
    target = 0.15 * signal * (features[1] - features[2]) + rng.normal(size=len(time_id))
    columns = {f"f_{j}": values for j, values in enumerate(features)}
    table = _frame(time_id=time_id, investment_id=investment, target=target, **columns)
    row_id = pl.concat_str("time_id", "investment_id", separator="_")
    return {"train.csv": table.select(row_id.alias("row_id"), pl.all())}


def g_research(seed: int, signal: float, n_days: int = 60) -> Tables:
    """Two hours of minutes a day, with gaps. A coin gives back part of its move."""
    rng, n_minutes = np.random.default_rng(seed), 120 * n_days
    logs = 1e-3 * _reverting(rng, (n_minutes + 16, 6), 0.4 * signal, delay=15).cumsum(axis=0)
    ahead, close = logs[16:] - logs[1:-15], 100 * np.exp(logs[:-16])
    minute, coin = np.indices(close.shape)
    count = rng.poisson(80, close.shape).astype(float)
    table = _frame(
        timestamp=1_609_459_200 + 86_400 * (minute // 120) + 60 * (minute % 120), Asset_ID=coin,
        Count=count, **_bars(rng, close, 5e-4), Volume=count * rng.lognormal(size=close.shape),
        VWAP=np.where(rng.random(close.shape) < 1e-3, np.inf, close),
        Target=_with_gaps(rng, ahead - ahead.mean(axis=1, keepdims=True), 0.02),
    )  # fmt: skip
    names = [f"Coin {i}" for i in range(6)]
    return {
        "train.csv": table.filter(rng.random(len(table)) > 0.02),
        "asset_details.csv": _frame(
            Asset_ID=range(6), Weight=np.log(range(3, 9)), Asset_Name=names
        ),
    }


def drw(seed: int, signal: float, n_days: int = 120) -> Tables:
    """A row every half hour, whose label follows X1 and X2. The test's labels are all zero."""
    rng, n_rows = np.random.default_rng(seed), 48 * n_days
    sizes = rng.lognormal(3, 1, (4, n_rows + 500))
    columns = dict(zip(("bid_qty", "ask_qty", "buy_qty", "sell_qty"), sizes, strict=True))
    columns["volume"] = sizes[2] + sizes[3]
    columns |= {f"X{j + 1}": rng.normal(size=n_rows + 500) for j in range(60)}
    label = 0.15 * signal * (columns["X1"] - columns["X2"]) + rng.normal(size=n_rows + 500)
    table = _frame(**columns, label=label)
    times = [datetime(2023, 3, 1) + timedelta(minutes=30 * i) for i in range(n_rows)]
    return {
        "train.parquet": table[:n_rows].with_columns(timestamp=pl.Series(times)),
        "test.parquet": table[n_rows:].with_columns(label=0, ID=pl.int_range(1, 501)),
    }


def _frame(**columns: Any) -> pl.DataFrame:
    return pl.DataFrame({name: np.ravel(c) for name, c in columns.items()}, nan_to_null=True)


def _with_gaps(rng: np.random.Generator, values: np.ndarray, share: float) -> np.ndarray:
    return np.where(rng.random(values.shape) < share, np.nan, values)


def _reverting(
    rng: np.random.Generator, shape: tuple[int, int], share: float, delay: int
) -> np.ndarray:
    """Moves of which this share is undone `delay` steps later."""
    shocks = rng.normal(size=(shape[0] + delay, shape[1]))
    return shocks[delay:] - share * shocks[:-delay]


def _bars(rng: np.random.Generator, close: np.ndarray, spread: float) -> dict[str, np.ndarray]:
    away, up, down = np.exp(spread * rng.normal(size=(3, *close.shape)))
    high = close * np.maximum(away, 1) * np.maximum(up, 1)
    low = close * np.minimum(away, 1) * np.minimum(down, 1)
    return {"Open": close * away, "High": high, "Low": low, "Close": close}
