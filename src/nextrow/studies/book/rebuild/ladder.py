"""The book itself: a table of orders, and a sorted ladder of price levels for each side."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from nextrow.studies.book.rebuild.state import ASKS, BIDS, Book, rebuild_kernel, step

_U = np.uint64


@step
def home_slot(order_id: int, n_slots: int) -> Any:
    """Fibonacci hashing into a power of two of slots."""
    return (_U(order_id) * _U(0x9E3779B97F4A7C15)) >> _U(leading_zeros(n_slots) + 1)


@step
def find_slot(orders: np.ndarray, order_id: int) -> Any:
    """The slot that holds this order, or the free one that would."""
    slot = home_slot(order_id, len(orders))
    while orders[slot].size > 0 and orders[slot].id != order_id:
        slot = (slot + _U(1)) & _U(len(orders) - 1)
    return slot


@step
def free_slot(book: Book, slot: Any) -> None:
    """Later orders of the same run move back, so the table never fills with tombstones."""
    orders, mask = book.orders, _U(len(book.orders) - 1)
    later = (slot + _U(1)) & mask
    while orders[later].size > 0:
        if (later - home_slot(orders[later].id, len(orders))) & mask >= (later - slot) & mask:
            orders[slot] = orders[later]
            slot = later
        later = (later + _U(1)) & mask
    orders[slot].size = 0.0
    book.status[0].n_orders -= 1


@rebuild_kernel
def insert_orders(orders: np.ndarray, table: np.ndarray) -> None:
    for i in range(len(orders)):
        table[find_slot(table, orders[i].id)] = orders[i]


@step
def side_of(key: float) -> Any:
    return _U(BIDS if key > 0 else ASKS)


@step
def level_at(book: Book, side: Any, place: int) -> Any:
    return book.levels[side, _U(book.ladders[side, _U(max(place, 0))].level)]


@step
def best_level(book: Book, side: Any) -> Any:
    return level_at(book, side, book.n_rungs[side] - 1)


@step
def best_key(book: Book, side: Any) -> float:
    n = book.n_rungs[side]
    return book.ladders[side, _U(n - 1)].key if n else -np.inf


@step
def crosses(book: Book, key: float) -> bool:
    """Whether an order at this key would trade at once."""
    return key + best_key(book, side_of(-key)) >= 0


@step
def is_crossed(book: Book) -> bool:
    return best_key(book, BIDS) + best_key(book, ASKS) >= 0


@step
def _place_of(ladder: np.ndarray, n: int, key: float) -> int:
    """How many rungs are worse than this key. The search has no branch to mispredict."""
    low = 0
    while n >= 4:
        quarter = n >> 2
        n_worse = 0
        for k in range(1, 4):
            n_worse += ladder[_U(low + k * quarter - 1)].key < key
        low, n = low + n_worse * quarter, n - 3 * quarter
    n_worse = 0
    for k in range(3):
        n_worse += (k < n) & (ladder[_U(low + k)].key < key)
    return low + n_worse


@step
def join_level(book: Book, order: Any) -> None:
    status, side = book.status[0], side_of(order.key)
    ladder, levels, n = book.ladders[side], book.levels[side], book.n_rungs[side]
    place = _place_of(ladder, n, order.key)
    if (place == n) | (ladder[_U(place)].key != order.key):
        # Rungs move up by one as far as the first hole, whose level the new rung takes over.
        hole, key, index = place, order.key, 0
        while True:
            rung = ladder[_U(hole)]
            key, index, rung.key, rung.level = rung.key, rung.level, key, index
            if not levels[_U(index)].n_orders:
                break
            hole += 1
        ladder[_U(place)].level = index
        book.n_rungs[side] = max(n, hole + 1)
    order.level = ladder[_U(place)].level
    level = levels[_U(order.level)]
    status.n_changes += 1
    is_new = level.n_orders == 0
    level.size = order.size if is_new else level.size + order.size
    level.born = order.born = status.n_changes if is_new else level.born
    level.key, level.touched = order.key, status.n_changes
    level.n_orders += 1


@step
def leave_level(book: Book, order: Any) -> None:
    """Take an order off its level, unless that was evicted."""
    side = side_of(order.key)
    level = book.levels[side, _U(order.level)]
    if level.born == order.born:
        level.size -= order.size
        level.n_orders -= 1
        _trim(book, side)


@step
def _trim(book: Book, side: Any) -> None:
    """The best rung is never a hole."""
    while book.n_rungs[side] and not best_level(book, side).n_orders:
        book.n_rungs[side] -= 1


@step
def evict_stale(book: Book) -> None:
    """Uncross the book. Of two levels that cross, the one heard of longer ago has lost a delete."""
    while is_crossed(book):
        bid, ask = best_level(book, BIDS), best_level(book, ASKS)
        side, stale = (BIDS, bid) if bid.touched < ask.touched else (ASKS, ask)
        book.status[0].evicted_orders += stale.n_orders
        stale.n_orders = stale.born = 0
        _trim(book, side)


@step
def clear(book: Book) -> None:
    for side in range(2):
        for place in range(book.n_rungs[side]):
            level_at(book, side, place).n_orders = 0
        book.n_rungs[side] = 0
    if book.status[0].n_orders:
        for slot in range(len(book.orders)):
            book.orders[slot].size = 0.0
    book.status[0].n_orders = 0
