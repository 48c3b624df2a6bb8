"""The book itself: a table of orders, and a ring of price levels for each side.

A level hangs in the ring's bucket for its price, so it comes and goes with no search or sorting.
Only the next level down is looked for, by walking round the ring (a calendar queue).
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from nextrow.studies.book.rebuild.state import (
    ASKS,
    BIDS,
    N_BUCKETS,
    NO_LEVEL,
    Book,
    rebuild_kernel,
    step,
)

_U = np.uint64
# A bucket holds the prices that agree in their first 18 bits, so the ring spans about a fifth.
_FINER_BITS = 52 - 18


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
def best_level(book: Book, side: Any) -> Any:
    return book.levels[_U(book.best[side])]


@step
def crosses(book: Book, key: float) -> bool:
    """Whether an order at this key would trade at once."""
    return key + best_level(book, side_of(-key)).key >= 0


@step
def is_crossed(book: Book) -> bool:
    return best_level(book, BIDS).key + best_level(book, ASKS).key >= 0


@step
def _rank(key: float) -> int:
    """A whole number that never falls as the key rises."""
    bits = np.float64(key).view(np.int64)
    return (bits >> _FINER_BITS) ^ ((bits >> 63) & (2 ** (63 - _FINER_BITS) - 1))


@step
def _bucket(rank: int) -> Any:
    return _U(rank & (N_BUCKETS - 1))


@step
def next_below(book: Book, side: Any, key: float) -> int:
    """The best level that is worse than this key, or `NO_LEVEL`."""
    levels, found, rank = book.levels, NO_LEVEL, _rank(key)
    lowest = rank - N_BUCKETS
    while rank > lowest:
        word = book.filled[side, _bucket(rank) >> _U(6)] << _U(63 - (rank & 63))
        if not word:
            rank = (rank | 63) - 64
            continue
        rank -= np.int64(leading_zeros(word))
        index = book.buckets[side, _bucket(rank)]
        while index != NO_LEVEL:
            level = levels[_U(index)]
            # A level of another turn of the ring must wait for that turn.
            if levels[_U(found)].key < level.key < key and _rank(level.key) == rank:
                found = index
            index = level.next
        if found != NO_LEVEL:
            return found
        rank -= 1
    for index in range(len(levels)):
        level = levels[_U(index)]
        if (
            level.n_orders
            and side_of(level.key) == side
            and levels[_U(found)].key < level.key < key
        ):
            found = index
    return found


@step
def join_level(book: Book, order: Any) -> None:
    status, levels, key = book.status[0], book.levels, order.key
    side, bucket = side_of(key), _bucket(_rank(key))
    index = first = book.buckets[side, bucket]
    while index != NO_LEVEL and levels[_U(index)].key != key:
        index = levels[_U(index)].next
    status.n_changes += 1
    if index == NO_LEVEL:
        index = book.buckets[side, bucket] = status.free_level
        book.filled[side, bucket >> _U(6)] |= _U(1) << (bucket & _U(63))
        book.n_levels[side] += 1
        level = levels[_U(index)]
        status.free_level, level.next = level.next, first
        level.key, level.size, level.born = key, 0.0, status.n_changes
        if key > best_level(book, side).key:
            book.best[side] = index
    level = levels[_U(index)]
    order.level, order.born, level.touched = index, level.born, status.n_changes
    level.size += order.size
    level.n_orders += 1
    status.is_stirred |= index == book.best[side]


@step
def leave_level(book: Book, order: Any) -> None:
    """Take an order off its level, unless that was evicted."""
    level, side = book.levels[_U(order.level)], side_of(order.key)
    if level.born == order.born:
        book.status[0].is_stirred |= order.level == book.best[side]
        level.size -= order.size
        level.n_orders -= 1
        if not level.n_orders:
            _remove(book, side, order.level)


@step
def _remove(book: Book, side: Any, index: int) -> None:
    status, level = book.status[0], book.levels[_U(index)]
    bucket = _bucket(_rank(level.key))
    before = book.buckets[side, bucket]
    if before == index:
        book.buckets[side, bucket] = level.next
        book.filled[side, bucket >> _U(6)] ^= _U(level.next == NO_LEVEL) << (bucket & _U(63))
    else:
        while book.levels[_U(before)].next != index:
            before = book.levels[_U(before)].next
        book.levels[_U(before)].next = level.next
    level.n_orders = level.born = 0
    level.next, status.free_level = status.free_level, index
    book.n_levels[side] -= 1
    if index == book.best[side]:
        book.best[side] = next_below(book, side, level.key) if book.n_levels[side] else NO_LEVEL


@step
def evict_stale(book: Book) -> None:
    """Uncross the book. Of two levels that cross, the one heard of longer ago has lost a delete."""
    while is_crossed(book):
        side = _U(BIDS if best_level(book, BIDS).touched < best_level(book, ASKS).touched else ASKS)
        book.status[0].evicted_orders += best_level(book, side).n_orders
        _remove(book, side, book.best[side])


@step
def clear(book: Book) -> None:
    status = book.status[0]
    book.best[BIDS] = book.best[ASKS] = NO_LEVEL
    if status.n_orders:
        for index in range(len(book.levels)):
            if book.levels[index].n_orders:
                _remove(book, side_of(book.levels[index].key), index)
        for slot in range(len(book.orders)):
            book.orders[slot].size = 0.0
    status.n_orders, status.is_stirred = 0, True
