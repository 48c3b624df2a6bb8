"""What one event does to the book, and to the flows of the open bar."""

from typing import Any

import numpy as np

from nextrow.studies.book import events as ev
from nextrow.studies.book.rebuild import ladder
from nextrow.studies.book.rebuild.state import LONG_AGO, Book, step

# Sizes that differ by less than this share differ by rounding.
_ROUNDING = 1e-9


@step
def apply_event(
    book: Book, kind: int, side: int, order_id: int, price: float, size: float, filled: float
) -> None:
    status = book.status[0]
    bar = book.bars[status.n_bars]
    opens_snapshot = kind == ev.SEED and not status.in_snapshot
    status.in_snapshot = kind == ev.SEED
    status.n_snapshots += opens_snapshot
    bar.n_events += kind != ev.SEED and kind != ev.CLEAR and kind != ev.SHOWN
    if opens_snapshot or kind == ev.CLEAR:
        ladder.clear(book)
    if kind == ev.TRADE or kind == ev.EXECUTE:
        _count_trade(bar, side if kind == ev.TRADE else -side, size)
    if kind == ev.HALT or kind == ev.RESUME:
        status.is_halted = kind == ev.HALT
    if kind == ev.FLOW:
        _count_passive(bar, side, size)
    if (ev.ADD <= kind <= ev.FILL and kind != ev.TRADE) or kind == ev.SHOWN:
        key = side * price if price > 0 else np.nan
        _apply_to_order(book, bar, kind, side, order_id, key, size, filled)


@step
def _apply_to_order(
    book: Book,
    bar: Any,
    kind: int,
    side: int,
    order_id: int,
    key: float,
    size: float,
    filled: float,
) -> None:
    status, slot = book.status[0], ladder.find_slot(book.orders, order_id)
    order = book.orders[slot]
    before, is_new = order.size, kind == ev.ADD or kind == ev.SEED
    if kind == ev.FILL:
        bar.n_fills += 1
        order.owed += size
        return
    if before > 0 and is_new:
        status.repeated_orders += 1
        if not status.reuses_ids:
            return  # a change overtook its create, and is the later news
    if before == 0:
        order.id, order.key, order.owed, order.crossed_at = order_id, key, 0.0, LONG_AGO
        status.unknown_orders += not (is_new or kind in (ev.LEVEL, ev.SHOWN) or np.isnan(key))

    if kind == ev.DELETE or kind == ev.REDUCE or kind == ev.EXECUTE:
        key, after = order.key, 0.0 if kind == ev.DELETE else before - size
        after = after if after > _ROUNDING * before else 0.0
    else:
        after = 0.0 if np.isnan(key) else size
    ended = ladder.home_slot(order_id, len(book.ended))
    if before == 0 and after > 0 and kind != ev.SEED and book.ended[ended] == order_id:
        status.ended_orders += 1
        after = 0.0
        if kind != ev.MATCH:
            return
    elif after == 0 and not status.reuses_ids:
        book.ended[ended] = order_id

    has_moved, is_flow = before == 0 or key != order.key, kind != ev.SEED and kind != ev.SHOWN
    if has_moved and is_flow and ladder.crosses(book, key):
        order.crossed_at = status.clock
        status.n_crossers += is_new
        status.is_stirred = True
    is_taker = np.isnan(key) or status.clock - order.crossed_at <= status.settle
    if kind == ev.MATCH:
        _count_match(status, bar, side, before - after if np.isnan(filled) else filled, is_taker)
    elif kind == ev.EXECUTE:
        bar.n_fills += 1
    elif is_flow and not is_taker:
        if before == 0 and (kind == ev.DELETE or kind == ev.REDUCE):
            _count_passive(bar, side, -size)  # an order from before the file began
        elif has_moved and before > 0:
            _count_passive(bar, side, -before)
            _count_passive(bar, side, after)
        else:
            traded = min(order.owed, max(before - after, 0.0))
            order.owed -= traded
            if abs(after - before + traded) > _ROUNDING * before:
                _count_passive(bar, side, after - before + traded)

    if before > 0:
        ladder.leave_level(book, order)
    if after > 0:
        status.n_orders += before == 0
        order.key, order.size = key, after
        ladder.join_level(book, order)
    elif before > 0:
        ladder.free_slot(book, slot)


@step
def _count_passive(bar: Any, side: int, change: float) -> None:
    placed, cancelled = max(change, 0.0), max(-change, 0.0)
    bar.n_places += change > 0
    bar.n_cancels += change < 0
    bar.bid_placed += placed * (side == ev.BUY)
    bar.ask_placed += placed * (side == ev.SELL)
    bar.bid_cancelled += cancelled * (side == ev.BUY)
    bar.ask_cancelled += cancelled * (side == ev.SELL)


@step
def _count_trade(bar: Any, taker_side: int, size: float) -> None:
    bar.n_trades += 1
    bar.trade_volume += size
    bar.buy_volume += size * (taker_side == ev.BUY)
    bar.sell_volume += size * (taker_side == ev.SELL)


@step
def _count_match(status: Any, bar: Any, side: int, size: float, is_taker: bool) -> None:
    """Count a match when its first side is reported, and let the other side's report cancel out.

    Either side may come first or be missing. `unpaired` is the volume bought less the volume sold
    among the reports of the last moments.
    """
    if not size > 0:
        return
    if status.clock - status.matched_at > status.settle:
        status.unpaired = 0.0
    fresh = size - max(-side * status.unpaired, 0.0)
    status.unpaired += side * size
    status.matched_at = status.clock
    bar.n_fills += not is_taker
    if fresh > _ROUNDING * size:
        _count_trade(bar, side if is_taker else -side, fresh)
