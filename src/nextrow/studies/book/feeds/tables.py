"""The feeds that are tables with a header."""

import re
from collections.abc import Iterator

import numpy as np

from nextrow.engine.columns import column_key
from nextrow.io.databento import known_prices, units_a_dollar
from nextrow.io.table import Table
from nextrow.studies.book import events as ev
from nextrow.studies.book.events import BUY, SELL, Events, level_ids
from nextrow.studies.book.feeds.rows import EventRows, FeedReading, read_rows

_NEVER_RESTS = re.compile("market|immediate|fill.or.kill|auction|block|indication", re.IGNORECASE)
_SATOSHI = 1e8
_DATABENTO_SNAPSHOT, _DATABENTO_TOP_ONLY = 32, 64
# Units are judged from the first rows alone, so that later rows cannot change earlier bars.
_ROWS_FOR_UNITS = 100


def gemini_orders(table: Table, reading: FeedReading) -> Iterator[Events]:
    def in_any_unit(name: str) -> str:
        """The file's column, whose name ends in the pair's unit: Limit Price (USD)."""
        key = column_key(name)
        found = [c for c in table.columns if column_key(c.partition("(")[0]) == key]
        return found[0] if found else table.require([name])[0]

    layout = {
        "date": (in_any_unit("Event Date"), "word"),
        "clock": (in_any_unit("Event Time"), "word"),
        "millis": (in_any_unit("Event Millis"), "number"),
        "order": (in_any_unit("Order ID"), "whole"),
        "options": (table.find("Execution Options"), "word"),
        "kind": (in_any_unit("Event Type"), "word"),
        "symbol": (table.find("Symbol"), "word"),
        "type": (in_any_unit("Order Type"), "word"),
        "side": (in_any_unit("Side"), "word"),
        "price": (in_any_unit("Limit Price"), "number"),
        "original": (in_any_unit("Original Quantity"), "number"),
        "filled": (in_any_unit("Fill Quantity"), "number"),
        "left": (in_any_unit("Remaining Quantity"), "number"),
    }
    kinds = {"initial": ev.SEED, "place": ev.ADD, "cancel": ev.DELETE, "fill": ev.MATCH}
    for rows in read_rows(table, layout, reading):
        kind, side = rows.choice("kind", kinds), rows.choice("side", {"buy": BUY, "sell": SELL})
        rests = rows.each("type", _may_rest)
        if "options" in rows.columns:
            rests &= rows.each("options", _may_rest)
        is_fill, is_cancel = kind == ev.MATCH, kind == ev.DELETE
        # A new order is placed whole, whatever was left of it by the time that its row was written.
        left = rows.number("left", needed=rests & is_fill)
        is_whole = (kind == ev.ADD) | (np.isnan(left) & ~is_fill)
        original = rows.number("original", needed=rests & is_whole & ~is_cancel)
        size = np.fmax(np.where(is_whole, original, left), 0)
        price = np.where(rests, rows.number("price", needed=rests & ~is_cancel), np.nan)
        time = _gemini_times(rows, is_dated=kind != ev.SEED)
        filled = rows.number("filled", needed=is_fill)
        yield Events.of(time, kind, side, rows.whole("order"), price, size, filled, rows.lines)


def _may_rest(text: str) -> bool:
    return not _NEVER_RESTS.search(text)


def _gemini_times(rows: EventRows, is_dated: np.ndarray) -> np.ndarray:
    """The rows of a snapshot can carry the dates of their orders, so these are not read."""
    if not is_dated.all():
        time = np.full(len(is_dated), ev.NO_TIME)
        if is_dated.any():
            time[is_dated] = _gemini_times(rows.where(is_dated), is_dated[is_dated])
        return time
    millis = rows.number("millis", needed=True)
    rows.refuse(millis >= 1000, "millis", "it must be the milliseconds, from 0 to 999")
    return rows.dates("date") + rows.time_of_day("clock") + (millis * 1e6).astype(np.int64)


def bitstamp_orders(table: Table, reading: FeedReading) -> Iterator[Events]:
    names = ("id", "timestamp", "price", "volume", "action", "direction")
    cells = ("whole", "whole", "number", "number", "word", "word")
    layout = dict(zip(names, zip(table.require(names), cells, strict=True), strict=True))
    kinds = {"created": ev.ADD, "changed": ev.MATCH, "deleted": ev.DELETE}
    sides = {"bid": BUY, "ask": SELL, "buy": BUY, "sell": SELL}
    unit = 0.0
    for rows in read_rows(table, layout | {"symbol": (table.find("symbol"), "word")}, reading):
        size = rows.number("volume", needed=True)
        unit = unit or (_SATOSHI if _are_satoshi(size) else 1.0)
        yield Events.of(
            rows.instants("timestamp"),
            bitstamp_kinds(rows.choice("action", kinds), size),
            rows.choice("direction", sides),
            rows.whole("id"),
            rows.number("price", needed=True),
            size / unit,
            np.full(len(size), np.nan),
            rows.lines,
        )


def bitstamp_kinds(kind: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The feed has no trades. A delete with nothing left was a fill, and any other a cancel."""
    return np.where((kind == ev.DELETE) & (size == 0), np.int8(ev.MATCH), kind)


def _are_satoshi(values: np.ndarray) -> bool:
    """Whether these are whole counts of that tiny unit, and not coins."""
    first = values[:_ROWS_FOR_UNITS]
    first = first[first > 0]
    return len(first) > 0 and bool((first % 1 == 0).all() and np.median(first) >= 1e4)


def databento_orders(table: Table, reading: FeedReading) -> Iterator[Events]:
    names = ("action", "side", "price", "size", "order_id")
    cells = ("word", "word", "number", "number", "whole")
    layout: dict[str, tuple[str | None, str]] = {
        **dict(zip(names, zip(table.require(names), cells, strict=True), strict=True)),
        # The time of receipt never steps back, and is when a trader could have known.
        "time": (table.find("ts_recv", "ts_event"), "whole"),
        "flags": (table.find("flags"), "whole"),
        "symbol": (table.find("symbol", "instrument_id"), "word"),
    }
    if table.find("bid_px_00"):
        raise table.error("it is Databento's book by price; the order events (MBO) are needed")
    kinds = {"a": ev.ADD, "c": ev.REDUCE, "m": ev.CHANGE, "r": ev.CLEAR}
    kinds |= {"t": ev.TRADE, "f": ev.FILL, "n": ev.NOTHING}
    scale = 0.0
    for rows in read_rows(table, layout, reading):
        kind = rows.choice("action", kinds)
        side = rows.choice("side", {"b": BUY, "a": SELL, "n": 0})
        is_priced = (kind == ev.ADD) | (kind == ev.CHANGE)
        rows.refuse(is_priced & (side == 0), "side", "an order must be on side B or A")
        price = known_prices(rows.number("price", needed=is_priced))
        if not scale and is_priced.any():
            scale = units_a_dollar(price[is_priced])
        if "flags" in rows.columns:
            flags = rows.whole("flags")
            cause = "this venue gives only the top of its book, and not its orders"
            rows.refuse(flags & _DATABENTO_TOP_ONLY > 0, "flags", cause)
            kind[(kind == ev.ADD) & (flags & _DATABENTO_SNAPSHOT > 0)] = ev.SEED
        size = rows.number("size", needed=(kind != ev.CLEAR) & (kind != ev.NOTHING))
        time, order = rows.instants("time"), rows.whole("order_id")
        yield Events.of(time, kind, side, order, price / (scale or 1), size, size, rows.lines)


def tardis_levels(table: Table, reading: FeedReading) -> Iterator[Events]:
    names = ("is_snapshot", "side", "price", "amount")
    cells = ("word", "word", "number", "number")
    layout: dict[str, tuple[str | None, str]] = {
        **dict(zip(names, zip(table.require(names), cells, strict=True), strict=True)),
        "time": (table.find("local_timestamp") or table.require(["timestamp"])[0], "whole"),
        "exchange": (table.find("exchange"), "word"),
        "symbol": (table.find("symbol"), "word"),
    }
    kinds = {"true": ev.SEED, "false": ev.LEVEL, "1": ev.SEED, "0": ev.LEVEL}
    exchange = None
    for rows in read_rows(table, layout, reading):
        if "exchange" in rows.columns:
            exchange = exchange or rows.spellings("exchange")[0][0]
            cause = f"the rows before it are of {exchange!r}; give one exchange's book"
            rows.refuse(rows.each("exchange", exchange.__ne__), "exchange", cause)
        kind, side = (
            rows.choice("is_snapshot", kinds),
            rows.choice("side", {"bid": BUY, "ask": SELL}),
        )
        price, size = rows.number("price", needed=True), rows.number("amount", needed=True)
        time, order = rows.instants("time"), level_ids(side, price)
        yield Events.of(time, kind, side, order, price, size, size, rows.lines)
