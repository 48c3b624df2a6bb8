"""From raw bars to features. Each uses its own bar and earlier ones, and nothing later."""

from functools import reduce

import numpy as np
import polars as pl

from nextrow.engine.formula_parser import compile_formulas
from nextrow.engine.formula_runner import FormulaRunner
from nextrow.studies.book.rebuild.replay import RawBars
from nextrow.studies.book.rebuild.state import ASKS, BAR, BIDS
from nextrow.studies.book.settings import BarSettings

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
# A deviation below this share of the mean is rounding, in a series that stood still.
_NO_SPREAD = 1e-5


class Features:
    """Turns the batches of one feed's raw bars into frames, in order."""

    def __init__(self, settings: BarSettings) -> None:
        self._deep = str(settings.n_levels)
        formulas: dict[str, str] = {}
        for seconds in sorted(settings.windows):
            formulas |= _window_formulas(settings.n_bars(seconds), f"_{seconds}s")
        self._windows = FormulaRunner(compile_formulas(formulas, _AVERAGED))

    @classmethod
    def names(cls, settings: BarSettings) -> list[str]:
        depth = np.zeros((0, 2, 2, settings.n_levels))
        return cls(settings)(RawBars(np.zeros(0, BAR), depth)).columns

    def __call__(self, raw: RawBars) -> pl.DataFrame:
        bar = {name: np.ascontiguousarray(raw.bars[name]) for name in raw.bars.dtype.names or ()}
        depth = np.ascontiguousarray(raw.depth.transpose(1, 2, 3, 0))
        columns = _top_of_book(bar, depth)
        columns |= _depth(depth) | _imbalance(depth) | _flow(bar) | _path(bar, columns["mid"])
        rolled = self._windows.run(np.array([columns[name] for name in _AVERAGED]).T)
        columns |= zip(self._windows.plan.names, rolled.T, strict=True)
        named = {
            name.replace("deep", self._deep): values.astype("f8" if name in PRICES else "f4")
            for name, values in columns.items()
        }
        time, is_live = bar["time"].view("M8[ns]"), bar["is_live"] > 0
        return pl.DataFrame({"time": time, **named, "is_live": is_live})


def _window_formulas(n_bars: int, suffix: str) -> dict[str, str]:
    """Early windows hold the bars that there are. What has nothing to divide by is 0."""
    window = f"{n_bars}, min_count=1"

    def std(x: str) -> str:
        spread = f"ts_std({x}, {window}, ddof=0)"
        return f"({spread} * ({spread} > {_NO_SPREAD} * abs({x}_mean{suffix})))"

    formulas = {f"{x}_mean": f"ts_mean({x}, {window})" for x in _AVERAGED}
    # The first bar stands in for those before it.
    unseen = f"{1 - 2 / (n_bars + 1)} ** row_number()"
    for x in _SMOOTHED:
        formulas[f"{x}_ewm"] = f"(1 - {unseen}) * ewm({x}, {n_bars}) + {unseen} * day_first({x})"
    formulas["volatility_bps"] = std("return_bps")
    formulas["trade_imbalance"] = (
        f"fill(signed_trade_flow_mean{suffix} / trade_volume_mean{suffix}, 0)"
    )
    for x in _SCORED:
        formulas[f"{x}_std"] = std(x)
        formulas[f"{x}_z"] = f"fill(({x} - {x}_mean{suffix}) / {std(x)}, 0)"
    for x in _CORRELATED:
        formulas[f"{x}_return_corr"] = (
            f"fill(ts_corr({x}, return_bps, {window}), 0) * ({std(x)} > 0)"
        )
    return {name + suffix: text for name, text in formulas.items()}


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
