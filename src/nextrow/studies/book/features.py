"""From raw bars to features. Each uses its own bar and earlier ones, and nothing later."""

from functools import reduce

import numpy as np
import polars as pl

from nextrow.studies.book.rebuild.replay import RawBars
from nextrow.studies.book.rebuild.state import ASKS, BIDS
from nextrow.studies.book.settings import BarSettings
from nextrow.studies.book.windows import Window

Columns = dict[str, np.ndarray]

BPS = 1e4
# Prices are kept exact, and out of the model: a tree would learn from them only what time it is.
PRICES = (
    "best_bid", "best_ask", "mid", "spread", "microprice",
    "mid_open", "mid_high", "mid_low", "mid_close",
)  # fmt: skip
NOT_INPUTS = ("time", "is_live", *PRICES)

# What each window gives. The first few series also get an exponential mean.
_SMOOTHED = ("return_bps", "imbalance_deep", "signed_trade_flow", "net_order_flow")
_SCORED = ("spread_bps", "imbalance_deep", "signed_trade_flow", "net_order_flow")
_CORRELATED = ("imbalance_deep", "signed_trade_flow", "net_order_flow")  # with the return
_AVERAGED = (
    *_SMOOTHED, "spread_bps", "imbalance_1", "depth_pressure", "microprice_offset_bps",
    "passive_flow", "trade_volume", "n_trades", "n_events", "realized_variance",
)  # fmt: skip
# A variance below this share of the mean square is rounding, in a series that stood still.
_NO_VARIANCE = 1e-10


class Features:
    """Turns the batches of one feed's raw bars into frames, in order."""

    def __init__(self, settings: BarSettings) -> None:
        self._deep = str(settings.n_levels)
        self._lengths = {seconds: settings.n_bars(seconds) for seconds in sorted(settings.windows)}
        self._windows: dict[int, Window] = {}

    def __call__(self, raw: RawBars) -> pl.DataFrame:
        bar = {name: np.ascontiguousarray(raw.bars[name]) for name in raw.bars.dtype.names or ()}
        depth = np.ascontiguousarray(raw.depth.transpose(1, 2, 3, 0))
        columns = _top_of_book(bar, depth)
        columns |= _depth(depth) | _imbalance(depth) | _flow(bar) | _path(bar, columns["mid"])
        columns |= self._rolling(columns)
        named = {
            name.replace("deep", self._deep): values.astype("f8" if name in PRICES else "f4")
            for name, values in columns.items()
        }
        time, is_live = bar["time"].view("M8[ns]"), bar["is_live"] > 0
        return pl.DataFrame({"time": time, **named, "is_live": is_live})

    def _rolling(self, columns: Columns) -> Columns:
        series = {name: columns[name] for name in _AVERAGED}
        series |= {f"{name}^2": columns[name] ** 2 for name in ("return_bps", *_SCORED)}
        series |= {f"{name}*return": columns[name] * columns["return_bps"] for name in _CORRELATED}
        rows = np.column_stack(list(series.values()))
        rolled: Columns = {}
        for seconds, length in self._lengths.items():
            if seconds not in self._windows:
                self._windows[seconds] = Window(length, len(series))
            means, smoothed = self._windows[seconds].means(rows, len(_SMOOTHED))
            features = _window_features(columns, dict(zip(series, means, strict=True)), smoothed)
            rolled |= {f"{name}_{seconds}s": values for name, values in features.items()}
        return rolled


def _window_features(columns: Columns, mean: Columns, smoothed: np.ndarray) -> Columns:
    def deviation(name: str) -> np.ndarray:
        variance = mean[f"{name}^2"] - mean[name] ** 2
        return np.sqrt(variance * (variance > _NO_VARIANCE * mean[f"{name}^2"]))

    std = {name: deviation(name) for name in ("return_bps", *_SCORED)}
    features = {f"{name}_mean": mean[name] for name in _AVERAGED}
    features |= {f"{name}_ewm": values for name, values in zip(_SMOOTHED, smoothed, strict=True)}
    features["volatility_bps"] = std["return_bps"]
    features["trade_imbalance"] = _ratio(mean["signed_trade_flow"], mean["trade_volume"])
    for name in _SCORED:
        features[f"{name}_std"] = std[name]
        features[f"{name}_z"] = _ratio(columns[name] - mean[name], std[name])
    for name in _CORRELATED:
        covariance = mean[f"{name}*return"] - mean[name] * mean["return_bps"]
        features[f"{name}_return_corr"] = _ratio(covariance, std[name] * std["return_bps"])
    return features


def _top_of_book(bar: Columns, depth: np.ndarray) -> Columns:
    bid, ask = bar["best_bid"], bar["best_ask"]
    mid, spread = (bid + ask) / 2, ask - bid
    offset = spread / 2 * _balance(depth[BIDS, 1, 0], depth[ASKS, 1, 0])
    return {
        "best_bid": bid,
        "best_ask": ask,
        "mid": mid,
        "spread": spread,
        "microprice": mid + offset,
        "spread_bps": BPS * spread / mid,
        "microprice_offset_bps": BPS * offset / mid,
    }


def _depth(depth: np.ndarray) -> Columns:
    columns: Columns = {}
    for name, (prices, sizes) in zip(("bid", "ask"), depth, strict=True):
        total = _total(sizes)
        shares = _ratio(sizes, total)
        reach_bps = BPS * _ratio(np.abs(prices[-1] - prices[0]), prices[0])
        columns |= {
            f"{name}_depth_1": sizes[0],
            f"{name}_depth_deep": total,
            f"{name}_entropy": -_total(shares * np.log(shares + (shares == 0))),
            f"{name}_hhi": _total(shares**2),
            f"{name}_slope": _ratio(total - sizes[0], reach_bps),  # size gained a basis point
        }
    return columns | {"depth_ratio": _ratio(columns["bid_depth_deep"], columns["ask_depth_deep"])}


def _imbalance(depth: np.ndarray) -> Columns:
    bids, asks = depth[BIDS, 1], depth[ASKS, 1]
    rank = np.arange(1, len(bids) + 1)[:, None]
    return {
        "imbalance_1": _balance(bids[0], asks[0]),
        "imbalance_deep": _balance(_total(bids), _total(asks)),
        "depth_pressure": _balance(_total(bids / rank), _total(asks / rank)),
    }


def _flow(bar: Columns) -> Columns:
    kept = "n_events n_trades n_places n_cancels n_fills trade_volume buy_volume sell_volume"
    signed = bar["buy_volume"] - bar["sell_volume"]
    passive = bar["bid_placed"] - bar["bid_cancelled"] - bar["ask_placed"] + bar["ask_cancelled"]
    return {name: bar[name] for name in kept.split()} | {
        "placed_volume": bar["bid_placed"] + bar["ask_placed"],
        "cancelled_volume": bar["bid_cancelled"] + bar["ask_cancelled"],
        "signed_trade_flow": signed,
        "passive_flow": passive,
        "net_order_flow": signed + passive,
    }


def _path(bar: Columns, mid: np.ndarray) -> Columns:
    return {name: bar[name] for name in ("mid_open", "mid_high", "mid_low")} | {
        "mid_close": mid,
        "return_bps": BPS * np.log(mid / bar["mid_open"]),
        "range_bps": BPS * (bar["mid_high"] - bar["mid_low"]) / mid,
        "realized_variance": BPS**2 * bar["mid_variation"],
        "spread_variation_bps": BPS * bar["spread_variation"],
        "n_quotes": bar["n_quotes"],
    }


def _total(levels: np.ndarray) -> np.ndarray:
    """Added in order. numpy's own order depends on the shape, and so on the size of a batch."""
    return reduce(np.add, levels)


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """0 where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.inf)


def _balance(bids: np.ndarray, asks: np.ndarray) -> np.ndarray:
    return _ratio(bids - asks, bids + asks)
