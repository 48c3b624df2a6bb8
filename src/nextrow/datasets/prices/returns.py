"""What a position earns from one close to a later one, less the market's move over that time."""

from collections.abc import Iterator

import numpy as np

from nextrow.datasets.prices.repairs import RepairedDay

HORIZONS = {"resp": 1, "resp_2d": 2, "resp_3d": 3, "resp_5d": 5, "resp_10d": 10}

_CHUNK_CELLS = 2_000_000


def forward_returns(days: RepairedDay, is_open: np.ndarray) -> Iterator[np.ndarray]:
    """An (n_days, n_stocks) array for each horizon. `is_open` marks the days that have a market.

    A position is held until the stock next has a price to trade at, so each move is in one row.
    Where no position can be opened, the return is zero. On the last day it is not yet known.
    """
    n_days, stocks = len(days.price), np.arange(days.price.shape[1])
    is_real = days.is_fresh & ~_undone_jumps(days)
    can_trade, day = is_real & is_open[:, None], np.arange(n_days)[:, None]
    # A stock with no later price stays at its last one. Leaving its row out would look ahead.
    last = np.where(is_real, day, 0).max(axis=0)
    marks = np.where(day >= last, days.price[last, stocks], np.where(can_trade, days.price, np.nan))
    is_exit = ~np.isnan(marks) & (is_open[:, None] | (day == n_days - 1))
    next_exit = _next_where(is_exit).clip(max=n_days - 1)
    open_days = np.append(np.flatnonzero(is_open), n_days - 1)
    start, stock = np.nonzero(can_trade[:-1])
    entries = np.where(can_trade, days.price, np.nan)
    for horizon in HORIZONS.values():
        due = open_days[(np.cumsum(is_open) - 1 + horizon).clip(max=len(open_days) - 1)]
        end = next_exit[due[start], stock]
        returns = np.zeros(marks.shape)
        own = marks[end, stock] / entries[start, stock] - 1
        returns[start, stock] = own - _market_moves(entries, marks, start, end)
        returns[-1] = np.where(can_trade[-1], np.nan, 0)
        yield returns


def _undone_jumps(days: RepairedDay) -> np.ndarray:
    """A jump that the next price takes back was a misprint, which no one could have traded at."""
    result = np.zeros_like(days.is_fresh)
    for stock in np.flatnonzero(days.is_jump.any(axis=0)):
        fresh = np.flatnonzero(days.is_fresh[:, stock])
        moves = np.diff(np.log(days.price[fresh, stock]))
        is_undone = np.abs(moves[:-1] + moves[1:]) < 0.15 * np.abs(moves[:-1])
        result[fresh[1:-1], stock] = is_undone & days.is_jump[fresh[1:-1], stock]
    return result


def _next_where(is_so: np.ndarray) -> np.ndarray:
    """For each day and stock, the first day from then on where it holds, or else n_days."""
    day = np.where(is_so, np.arange(len(is_so), dtype=np.int32)[:, None], len(is_so))
    return np.minimum.accumulate(day[::-1])[::-1]


def _market_moves(
    entries: np.ndarray, marks: np.ndarray, start: np.ndarray, end: np.ndarray
) -> np.ndarray:
    """The mean move from each start to its end, of the stocks that have a price at both."""
    spans, which = np.unique(start * len(marks) + end, return_inverse=True)
    chunks = np.array_split(spans, 1 + len(spans) * marks.shape[1] // _CHUNK_CELLS)
    means = [
        np.nanmean(marks[chunk % len(marks)] / entries[chunk // len(marks)], axis=1)
        for chunk in chunks
    ]
    return np.concatenate(means)[which] - 1
