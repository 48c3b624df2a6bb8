"""Run the clock over events: observe quotes, and close bars on a gap-free grid."""

from nextrow.io.dates import SECOND
from nextrow.studies.book.events import ADD, DELETE, SHOWN, Events
from nextrow.studies.book.rebuild import ladder
from nextrow.studies.book.rebuild.flow import apply_event
from nextrow.studies.book.rebuild.state import (
    ASKS,
    BIDS,
    LONG_AGO,
    NO_LEVEL,
    Book,
    rebuild_kernel,
    step,
)

# Why `advance` stopped.
DONE, BARS_FULL, ORDERS_FULL, LEVELS_FULL, GAP_TOO_LONG, NOT_IN_ORDER = range(6)
MAX_GAP_DAYS, VERY_LATE_SECONDS, MAX_VERY_LATE = 7, 60, 1000
# Takers seldom overlap, so if this many orders cross without a break, what they cross is gone.
_MAX_CROSSERS = 4


@rebuild_kernel
def advance(book: Book, events: Events, start: int, is_last: bool) -> tuple[int, int]:
    """Apply events from `start`. Give the first that was not applied, and why.

    With `is_last`, the open bar is then closed.
    """
    status, n = book.status[0], len(events.time)
    for i in range(start, n + is_last):
        time = events.time[i] if i < n else status.bar_end
        # Whether the time has moved is a toss-up, so that is asked only if the quote may have too.
        if time > status.clock + (1 - status.is_stirred) * (status.bar_end - 1 - status.clock):
            if status.clock != LONG_AGO and time - status.clock > MAX_GAP_DAYS * 86400 * SECOND:
                return i, GAP_TOO_LONG
            # Events of one instant are one step, and the book between them never existed.
            _observe(book, status.clock)
            while time >= status.bar_end and status.bid > 0:
                if status.n_bars + 1 == len(book.bars):
                    return i, BARS_FULL
                _observe(book, status.bar_end)
                _close_bar(book)
            if time >= status.bar_end:  # no quote yet, so no bars
                status.bar_end = (time // status.bar_length + 1) * status.bar_length
                book.bars[0] = book.bars[1]
        status.clock = max(status.clock, time)
        if i == n:
            break
        if 4 * status.n_orders > len(book.orders):
            return i, ORDERS_FULL
        if status.free_level == NO_LEVEL:
            return i, LEVELS_FULL
        kind, order = events.kind[i], (events.side[i], events.order[i], events.price[i])
        if time < status.clock:
            status.late_events += kind != SHOWN
        if status.clock - time <= VERY_LATE_SECONDS * SECOND:
            status.n_very_late = 0
        else:
            status.n_very_late += 1
            if status.n_very_late > MAX_VERY_LATE:
                return i - MAX_VERY_LATE, NOT_IN_ORDER
        status.n_seen += 1
        status.n_applied += kind != SHOWN
        # Each call is inlined, so the two commonest kinds get copies with no other kind's tests.
        if kind == ADD:
            apply_event(book, ADD, *order, events.size[i], 0.0)
        elif kind == DELETE:
            apply_event(book, DELETE, *order, events.size[i], 0.0)
        else:
            apply_event(book, kind, *order, events.size[i], events.filled[i])
    return n, DONE


@step
def _observe(book: Book, now: int) -> None:
    """Take the quote, if the book is sound. A crossing is given time to trade away first."""
    status = book.status[0]
    if ladder.is_crossed(book):
        if status.crossed_since == LONG_AGO:
            status.crossed_since = now
        if now - status.crossed_since < status.settle and status.n_crossers < _MAX_CROSSERS:
            status.is_sound = False
            return
        ladder.evict_stale(book)
    status.crossed_since, status.n_crossers, status.is_stirred = LONG_AGO, 0, False
    status.is_sound = book.n_levels[BIDS] > 0 and book.n_levels[ASKS] > 0
    if not status.is_sound:
        return
    bid, ask = ladder.best_level(book, BIDS), ladder.best_level(book, ASKS)
    if (bid.key, -ask.key, bid.size, ask.size) == (
        status.bid, status.ask, status.bid_size, status.ask_size
    ):  # fmt: skip
        return
    bar, mid = book.bars[status.n_bars], (bid.key - ask.key) / 2
    if status.bid == 0:
        bar.mid_open = bar.mid_high = bar.mid_low = mid
    else:
        last_mid = (status.bid + status.ask) / 2
        bar.mid_variation += (mid / last_mid - 1) ** 2
        bar.spread_variation += abs(-ask.key - bid.key - (status.ask - status.bid)) / last_mid
    bar.mid_high, bar.mid_low = max(bar.mid_high, mid), min(bar.mid_low, mid)
    bar.n_quotes += 1
    status.bid, status.ask, status.bid_size, status.ask_size = bid.key, -ask.key, bid.size, ask.size


@step
def _close_bar(book: Book) -> None:
    """Write the state into the open bar, and open the next. An unsound book repeats its depth."""
    status = book.status[0]
    bar, depth = book.bars[status.n_bars], book.depth[status.n_bars]
    bar.time, bar.best_bid, bar.best_ask = status.bar_end, status.bid, status.ask
    is_quiet = status.bar_end - status.clock > status.quiet
    bar.is_live = status.is_sound and not status.is_halted and not is_quiet
    status.held_bars += not bar.is_live
    status.n_bars += 1
    status.bar_end += status.bar_length
    bar, next_depth = book.bars[status.n_bars], book.depth[status.n_bars]
    bar.mid_open = bar.mid_high = bar.mid_low = (status.bid + status.ask) / 2
    # With no event since the last sound bar, the depth that it left here still holds.
    is_new = status.is_sound and status.depth_at != status.n_seen
    status.depth_at = status.n_seen if is_new else status.depth_at
    for side in range(2):
        level = ladder.best_level(book, side)
        for k in range(depth.shape[2]):
            if is_new:
                is_there = k < book.n_levels[side]
                if k and is_there:
                    level = book.levels[ladder.next_below(book, side, level.key)]
                depth[side, 0, k], depth[side, 1, k] = abs(level.key), level.size * is_there
            next_depth[side, 0, k], next_depth[side, 1, k] = depth[side, 0, k], depth[side, 1, k]
