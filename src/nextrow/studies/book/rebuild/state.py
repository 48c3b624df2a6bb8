"""The arrays that the kernels work on. They grow with the live book, and not with the file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nextrow.engine.jit import kernel
from nextrow.io.compiling import entry_kernel_using

_HERE = Path(__file__).parent
rebuild_kernel = entry_kernel_using(*sorted(_HERE.glob("*.py")), _HERE.parent / "events.py")

BIDS, ASKS = 0, 1
LONG_AGO = -(2**62)
N_BUCKETS = 1 << 16
NO_LEVEL = 0  # the first of `Book.levels`, whose key is worse than any


def step(function: Callable[..., Any]) -> Any:
    """`kernel`, always inlined: a call would copy the eighty words that describe a `Book`."""
    compiled = kernel(function)
    compiled.targetoptions["forceinline"] = True
    return compiled


def _record(whole: str, real: str) -> np.dtype:
    fields = [(name, "i8") for name in whole.split()] + [(name, "f8") for name in real.split()]
    return np.dtype(fields, align=True)


# A key is the price of a bid, or minus that of an ask, so that on both sides higher is better.
# `born` numbers the levels. An order whose level has another number now was evicted with it.
LEVEL = _record("born touched n_orders next", "key size")
# `owed` has traded, but the feed has yet to take it off. A size of 0 is a free slot.
ORDER = _record("id born level crossed_at", "key size owed")

FLOWS = (
    "n_events n_trades n_places n_cancels n_fills trade_volume buy_volume sell_volume "
    "bid_placed ask_placed bid_cancelled ask_cancelled"
)
BAR = _record(
    "time is_live",
    f"best_bid best_ask mid_open mid_high mid_low mid_variation spread_variation n_quotes {FLOWS}",
)

REPAIRS = {
    "late_events": "events whose time stepped back, moved up to the latest time",
    "unknown_orders": "events that named an order not in the book",
    "ended_orders": "creates and changes that came after their order's delete, ignored",
    "repeated_orders": "creates of an order that was already in the book",
    "evicted_orders": "stale orders that the market had moved through, evicted",
    "held_bars": "bars that kept the last good quote, and allow no trade",
}
STATUS = _record(
    "bar_length settle quiet reuses_ids "  # settings, with times in nanoseconds
    "clock bar_end n_bars n_applied n_very_late n_snapshots n_orders n_changes "
    "is_stirred "  # whether a best level may have changed since the quote was taken
    "n_seen depth_at "  # events so far, and when the depth was last taken
    "free_level in_snapshot is_halted is_sound crossed_since n_crossers matched_at "
    + " ".join(REPAIRS),
    "bid ask bid_size ask_size unpaired",
)


class Book(NamedTuple):
    """
    Attributes
    ----------
    levels : (capacity,) LEVEL
        `next` is another level of the same bucket, or for a free one the next that is free.
    buckets, filled : (2, N_BUCKETS) and (2, N_BUCKETS / 64) arrays
        Each side's ring: a bucket's first level, and a bit for each bucket that has one.
    best, n_levels : (2,) arrays
        Each side's best level, and how many it has.
    orders : (capacity,) ORDER
        A hash table with linear probing.
    ended : int64 array
        Ids that ended lately. A later id takes the slot of an earlier one.
    bars : BAR array
        The closed bars, and after them the open one.
    depth : (n_bars, 2, 2, n_levels) array
        Price and size of the best levels of each side, as each bar closed. Where a side has too
        few, its last price repeats with a size of 0.
    """

    status: np.ndarray
    levels: np.ndarray
    buckets: np.ndarray
    filled: np.ndarray
    best: np.ndarray
    n_levels: np.ndarray
    orders: np.ndarray
    ended: np.ndarray
    bars: np.ndarray
    depth: np.ndarray
