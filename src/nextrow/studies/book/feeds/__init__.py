"""Recognise a feed's layout from its content, and read it as events."""

import os
import re
from pathlib import Path
from typing import Any

from nextrow.engine.columns import some_of
from nextrow.engine.errors import NextrowError
from nextrow.io.dates import DateOrder
from nextrow.io.sources import BINARY_SUFFIXES, open_table
from nextrow.io.table import Decimal, Table
from nextrow.io.text_file import TextFile
from nextrow.studies.book.events import Feed, dated
from nextrow.studies.book.feeds import lobster, logs, tables
from nextrow.studies.book.feeds.rows import FeedReading
from nextrow.studies.book.feeds.text import first_lines

# Bitstamp reports the sides of a match one by one, and a sweep of several levels takes a while.
_BITSTAMP: dict[str, Any] = {"settle_seconds": 2.0}
_REUSES_IDS: dict[str, Any] = {"reuses_ids": True}
_LOBSTER = _REUSES_IDS | {"if_stale": lobster.NEEDS_ITS_BOOK}
_LOGS = (
    ("Gemini websocket v2", logs.gemini_v2, _REUSES_IDS),
    ("Gemini websocket v1", logs.gemini_v1, _REUSES_IDS),
    ("Bitstamp log", logs.bitstamp, _BITSTAMP),
)
# Each table is known by having a column of each of these groups.
_TABLES: tuple[tuple[str, list[list[str]], Any, dict[str, Any]], ...] = (
    ("Gemini orders", [["Event Type"], ["Event Millis", "Event Date"]], tables.gemini_orders, {}),
    ("Bitstamp orders", [["action"], ["direction", "volume"]], tables.bitstamp_orders, _BITSTAMP),
    ("Databento MBO", [["action"], ["ts_recv", "ts_event"]], tables.databento_orders, _REUSES_IDS),
    ("Tardis level 2", [["is_snapshot"], ["amount"]], tables.tardis_levels, _REUSES_IDS),
    ("LOBSTER messages", [[c] for c in lobster.COLUMNS], lobster.lobster_events, _LOBSTER),
)
_KNOWN = (
    "The layouts that are read: Gemini's order-level CSV (Event Date, Event Time, Event Millis, "
    "Order ID, Event Type, ...), Gemini's websocket v1 and v2 (a JSON message a line), Bitstamp "
    "orders (id, timestamp, price, volume, action, direction) and its websocket, Databento MBO "
    "(ts_recv, action, side, price, size, order_id), Tardis level 2 (timestamp, is_snapshot, side, "
    "price, amount), and LOBSTER's message file (six numbers a line, and no header)"
)


def open_feed(
    source: Any,
    symbol: str | None = None,
    decimal: Decimal | None = None,
    date_order: DateOrder | None = None,
    encoding: str | None = None,
) -> Feed:
    """Open a file of events, plain or compressed, or a data frame of them."""
    if decimal not in (None, ".", ",") or date_order not in (None, "dmy", "mdy", "ymd"):
        raise NextrowError("--decimal must be . or , and --date-order dmy, mdy or ymd")
    reading = FeedReading(symbol, date_order)
    if isinstance(source, str | os.PathLike) and ".dbn" in Path(source).suffixes:
        raise NextrowError(f"{source}: Databento's binary DBN is not read; export it as CSV")
    if not _is_text(source):
        return _table_feed(open_table(source, decimal), reading)
    text = TextFile(Path(source), encoding)
    for layout, parse, traits in _LOGS:
        if any(re.search(logs.MARKS[parse], line) for line in first_lines(text)):
            return Feed(layout, dated(logs.log_events(text, parse, reading)), text.error, **traits)
    if messages := lobster.message_table(text):
        return _table_feed(messages, reading)
    try:
        table = open_table(source, decimal, encoding)
    except NextrowError as error:
        raise NextrowError(f"{error}. {_KNOWN}" if "no header" in str(error) else error) from None
    return _table_feed(table, reading)


def _is_text(source: Any) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    path = Path(source)
    return path.suffix.lower() not in BINARY_SUFFIXES and path.is_file() and path.stat().st_size > 0


def _table_feed(table: Table, reading: FeedReading) -> Feed:
    for layout, marks, read, traits in _TABLES:
        if all(table.find(*names) for names in marks):
            return Feed(layout, dated(read(table, reading)), table.error, **traits)
    if table.find("best_bid"):
        raise table.error("it holds bars, not events; backtest and search take bars as parquet")
    raise table.error(f"its layout is unknown: it has {some_of(table.columns, 8)}. {_KNOWN}")
