"""Drive the kernels from Python: hand out closed bars, and grow the arrays when they fill."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nextrow.io.dates import SECOND
from nextrow.studies.book.events import Events, Feed
from nextrow.studies.book.rebuild import clock
from nextrow.studies.book.rebuild.ladder import insert_orders
from nextrow.studies.book.rebuild.state import (
    BAR,
    LEVEL,
    LONG_AGO,
    N_BUCKETS,
    NO_LEVEL,
    ORDER,
    REPAIRS,
    STATUS,
    Book,
)
from nextrow.studies.book.settings import BarSettings

MAX_BARS = 20_000_000
_MOST_STALE_SHARE = 0.001
_BARS_AT_ONCE, _FIRST_CAPACITY, _N_ENDED_IDS = 1 << 13, 1 << 10, 1 << 14


class RawBars(NamedTuple):
    """Closed bars, as `Book.bars` and `Book.depth` hold them."""

    bars: np.ndarray
    depth: np.ndarray


class Replay:
    """The book of one feed."""

    def __init__(self, feed: Feed, settings: BarSettings) -> None:
        self._feed, self._bar_length = feed, settings.bar_ms * 10**6
        self._book = Book(
            status=np.zeros(1, STATUS),
            levels=np.zeros(1, LEVEL),
            buckets=np.full((2, N_BUCKETS), NO_LEVEL, np.int32),
            filled=np.zeros((2, N_BUCKETS // 64), np.uint64),
            best=np.full(2, NO_LEVEL),
            n_levels=np.zeros(2, np.int64),
            orders=np.zeros(_FIRST_CAPACITY, ORDER),
            ended=np.full(_N_ENDED_IDS, LONG_AGO),
            bars=np.zeros(_BARS_AT_ONCE + 1, BAR),
            depth=np.zeros((_BARS_AT_ONCE + 1, 2, 2, settings.n_levels)),
        )
        settle = feed.settle_seconds if settings.settle_seconds is None else settings.settle_seconds
        self._status = status = self._book.status[0]
        status["bar_length"], status["reuses_ids"] = self._bar_length, feed.reuses_ids
        status["settle"], status["quiet"] = settle * SECOND, settings.quiet_seconds * SECOND
        for name in ("clock", "bar_end", "crossed_since", "matched_at"):
            status[name] = LONG_AGO
        status["is_stirred"], self._book.levels["key"][NO_LEVEL] = True, -np.inf

    def __iter__(self) -> Iterator[RawBars]:
        """All bars of the feed. The last holds what there is of its second."""
        last_allowed = None
        for events in self._feed.batches:
            last_allowed = last_allowed or int(events.time[0]) + MAX_BARS * self._bar_length
            if int(events.time.max()) > last_allowed:
                raise self._feed.error(_TOO_LONG, int(events.line[events.time > last_allowed][0]))
            yield from self.apply(events)
        yield from self.apply(Events.of(*[()] * len(Events._fields)), is_last=True)
        if 2 * self._status["late_events"] > self._status["n_applied"]:
            raise self._feed.error("most events are older than one before them; sort them by time")
        n_evicted = self._status["evicted_orders"]
        if self._feed.if_stale and n_evicted > _MOST_STALE_SHARE * self._status["n_applied"]:
            raise self._feed.error(f"{n_evicted:,} orders are never deleted, {self._feed.if_stale}")
        if not self._status["n_bars"]:
            raise self._feed.error("the book never has both a bid and an ask, so it gives no bars")
        yield self._take_bars()

    def apply(self, events: Events, is_last: bool = False) -> Iterator[RawBars]:
        """Apply events, and give closed bars whenever many have gathered."""
        start = 0
        while True:
            start, reason = clock.advance(self._book, events, start, is_last)
            if reason == clock.DONE:
                return
            if reason == clock.BARS_FULL:
                yield self._take_bars()
            elif reason == clock.ORDERS_FULL:
                self._forget_evicted()
            elif reason == clock.LEVELS_FULL:
                self._add_levels()
            else:
                raise self._feed.error(_CLOCK_FAULTS[reason], int(events.line[max(start, 0)]))

    def levels(self, n_levels: int) -> tuple[np.ndarray, np.ndarray]:
        """Price, size and number of orders of the best bids and asks now, as (n, 3) arrays."""
        levels = np.sort(self._book.levels[self._book.levels["n_orders"] > 0], order="key")[::-1]
        bids, asks = (levels[side * levels["key"] > 0][:n_levels] for side in (1, -1))
        return (
            np.column_stack([bids["key"], bids["size"], bids["n_orders"]]),
            np.column_stack([-asks["key"], asks["size"], asks["n_orders"]]),
        )

    @property
    def counts(self) -> dict[str, int]:
        return {name: int(self._status[f"n_{name}"]) for name in ("applied", "snapshots")}

    @property
    def repairs(self) -> dict[str, int]:
        return {name: int(self._status[name]) for name in REPAIRS}

    def _take_bars(self) -> RawBars:
        book, n = self._book, self._status["n_bars"]
        closed = RawBars(book.bars[:n].copy(), book.depth[:n].copy())
        book.bars[0], book.depth[0] = book.bars[n], book.depth[n]
        book.bars[1:].view(np.uint8)[:] = 0
        self._status["n_bars"] = 0
        return closed

    def _forget_evicted(self) -> None:
        """Hash the orders that are left into a table of the right size."""
        book = self._book
        orders = book.orders[book.orders["size"] > 0]
        orders = orders[orders["born"] == book.levels["born"][orders["level"]]]
        table = np.zeros(max(_FIRST_CAPACITY, 1 << (6 * len(orders)).bit_length()), ORDER)
        insert_orders(orders, table)
        self._status["n_orders"], self._book = len(orders), book._replace(orders=table)

    def _add_levels(self) -> None:
        """Double the levels, and chain the new ones as free."""
        n = len(self._book.levels)
        more = np.zeros(n, LEVEL)
        more["next"] = [*range(n + 1, 2 * n), NO_LEVEL]
        self._status["free_level"] = n
        self._book = self._book._replace(levels=np.concatenate([self._book.levels, more]))


_TOO_LONG = (
    f"this time is more than {MAX_BARS:,} bars after the first event's, which is the limit; "
    "correct one of them, split the file, or raise bar_ms with --set"
)
_CLOCK_FAULTS = {
    clock.GAP_TOO_LONG: f"the time jumps ahead by more than {clock.MAX_GAP_DAYS} days; "
    "correct it, or split the file there",
    clock.NOT_IN_ORDER: f"from about here, {clock.MAX_VERY_LATE:,} events in a row are more than "
    f"{clock.VERY_LATE_SECONDS} s older than one before them; sort the file by time, or correct "
    "the time just before this place",
}
