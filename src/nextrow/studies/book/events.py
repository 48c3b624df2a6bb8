"""The one form into which every feed is read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nextrow.engine.errors import NextrowError

# What an event does.
NOTHING = 0  # only moves the clock
ADD = 1  # a new order of `size` at `price`
SEED = 2  # an order of an opening snapshot, which resets the book and is not flow
CHANGE = 3  # the order now has `size` at `price`
LEVEL = 4  # the same, in a feed of price levels, where an unknown one is simply new
REDUCE = 5  # `size` of the order is cancelled
DELETE = 6  # all of it is
MATCH = 7  # one side of a match, which leaves the order with `size` at `price`
EXECUTE = 8  # a trade takes `size` from the resting order
TRADE = 9  # a trade of `size`; `side` is the taker's, or 0. The book changes by other events
FILL = 10  # the order's next loss of `size` is a fill, and not a cancel
CLEAR, HALT, RESUME = 11, 12, 13
SHOWN = 14  # a level came into view or left it, and has `size`. That is not flow
FLOW = 15  # `size` was placed, or cancelled if below 0. The book changes by other events

BUY, SELL = 1, -1
NO_TIME = -1  # the event gets the next time that the feed gives, so it is never known too early


class Events(NamedTuple):
    """Columns of events, in the feed's order.

    Attributes
    ----------
    time : int64
        Nanoseconds since 1970.
    kind, side : int8
    order : int64
    price : float64
        NaN for an order that never rests.
    size, filled : float64
        `filled` is the size of a `MATCH`, or NaN if it must be worked out from what is left.
    line : int64
        Where the event stands in its file.
    """

    time: np.ndarray
    kind: np.ndarray
    side: np.ndarray
    order: np.ndarray
    price: np.ndarray
    size: np.ndarray
    filled: np.ndarray
    line: np.ndarray

    @classmethod
    def of(cls, *columns: Any) -> "Events":
        """Events whose columns have just the types that the kernels were compiled for."""
        views = [np.ascontiguousarray(c, t).view() for c, t in zip(columns, _TYPES, strict=True)]
        for view in views:
            view.flags.writeable = False
        return cls(*views)

    def take(self, rows: Any) -> "Events":
        return Events.of(*(column[rows] for column in self))


_TYPES = ("i8", "i1", "i1", "i8", "f8", "f8", "f8", "i8")


@dataclass(frozen=True)
class Feed:
    """A stream of events, and what may be assumed of it.

    Attributes
    ----------
    error : callable
        Makes the error for a cause and a line.
    settle_seconds : float
        How long the reports of one match can take to arrive. The book may be crossed meanwhile.
    reuses_ids : bool
        Whether an id that has ended can come back as a new order.
    if_stale : str, optional
        Why to refuse the feed if many of its orders go stale. By default they are only evicted.
    """

    layout: str
    batches: Iterator[Events]
    error: Callable[..., NextrowError]
    settle_seconds: float = 0.1
    reuses_ids: bool = False
    if_stale: str | None = None


def level_ids(side: np.ndarray, price: np.ndarray) -> np.ndarray:
    """In a feed of price levels, each level is an order that is named by its side and price."""
    return (side * price).astype(float).view(np.int64)


def dated(batches: Iterator[Events]) -> Iterator[Events]:
    """Give each event with no time that of the next event with one. Any at the end are dropped."""
    waiting: list[Events] = []
    for events in batches:
        has_time = events.time != NO_TIME
        if not waiting and has_time.all():
            yield events
            continue
        waiting.append(events)
        if has_time.any():
            events = Events.of(*map(np.concatenate, zip(*waiting, strict=True)))
            timed = np.flatnonzero(events.time != NO_TIME)
            times = np.repeat(events.time[timed], np.diff(timed, prepend=-1))
            rest = events.take(slice(len(times), None))
            waiting = [rest] if len(rest.time) else []
            yield Events.of(times, *events.take(slice(len(times)))[1:])
