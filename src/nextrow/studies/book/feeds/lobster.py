"""LOBSTER's pair of files: the messages, and the best levels of the book after each of them.

The messages leave out all that happens below the file's depth. So they give the flow, and the
orderbook file gives the book.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from nextrow.io.instants import nanoseconds
from nextrow.io.table import Decimal, Table
from nextrow.io.text_file import TextFile
from nextrow.io.text_layout import Layout
from nextrow.io.text_table import TextTable
from nextrow.studies.book import events as ev
from nextrow.studies.book.events import BUY, SELL, Events, level_ids
from nextrow.studies.book.feeds.rows import FeedReading, read_rows
from nextrow.studies.book.feeds.text import first_lines

COLUMNS = ("time", "type", "order_id", "size", "price", "direction")
NEEDS_ITS_BOOK = (
    "so the messages alone give wrong quotes; put LOBSTER's orderbook file in the same folder, "
    "under the same name with 'orderbook' in place of 'message'"
)

_MESSAGE = re.compile(
    r"\s*\d{1,6}(?:([.,])\d+)?(?:[eE]\+?0\d)?([,;\t|]) *[1-7](?:\.0*)?\2"
    r"(?: *-?\d[\d.eE+]*\2){3} *[-\u2212(]?[01](?:\.0*)?[-)]?\s*(\2.*)?"
)
_KINDS = np.array(
    [ev.NOTHING, ev.ADD, ev.REDUCE, ev.DELETE, ev.EXECUTE, ev.TRADE, ev.TRADE, ev.HALT]
)
_UNITS_A_DOLLAR = 1e4
# A deeper file may hold the whole book. If it does not, the replay finds its stale orders.
_LEAST_DEPTH_ALONE = 10


def message_table(text: TextFile) -> Table | None:
    """The table, if most of the first lines with several numbers are LOBSTER messages."""
    rows = {number: _MESSAGE.fullmatch(line) for number, line in _rows_of_numbers(text).items()}
    messages = list(filter(None, rows.values()))
    if 2 * len(messages) <= len(rows):
        return None
    mark, separator, rest = messages[0].groups("")
    extras = [f"column {7 + i}" for i in range(rest.count(separator))]
    decimal: Decimal = "," if mark == "," else "."
    return TextTable(text, Layout(separator, [*COLUMNS, *extras], min(rows), decimal))


def lobster_events(table: Table, reading: FeedReading) -> Iterator[Events]:
    path = Path(table.name)
    if book := _orderbook_beside(path):
        return _with_levels(_messages(table, reading), book, table)
    depth = re.search(r"message_(\d+)\b", path.name, re.IGNORECASE)
    if depth and int(depth[1]) < _LEAST_DEPTH_ALONE:
        raise table.error(f"it leaves out the events below level {depth[1]}, {NEEDS_ITS_BOOK}")
    return _messages(table, reading)


def _rows_of_numbers(text: TextFile) -> dict[int, str]:
    return {
        number: line.replace('"', "")
        for number, line in enumerate(first_lines(text)[:30])
        if len(re.findall(r"[,;\t|] *\"?-?\d", line)) >= 3
    }


def _messages(table: Table, reading: FeedReading) -> Iterator[Events]:
    """The rows have no date. LOBSTER puts it in the file's name; without one, it is 1970-01-01."""
    date = re.search(r"\d{4}-(0\d|1[0-2])-([0-2]\d|3[01])", Path(table.name).name)
    try:
        midnight = np.datetime64(date[0] if date else "1970-01-01", "ns").astype(np.int64)
    except ValueError:
        raise table.error("the date in its name is not in the calendar") from None
    cells = ("number", "number", "whole", "number", "number", "number")
    columns = zip(table.require(COLUMNS), cells, strict=True)
    for rows in read_rows(table, dict(zip(COLUMNS, columns, strict=True)), reading):
        code, side = rows.number("type"), rows.number("direction")
        seconds = rows.number("time", needed=True)
        rows.refuse(~np.isin(code, np.arange(1, 8)), "type", "it must be a type from 1 to 7")
        rows.refuse((np.abs(side) != 1) & (code < 6), "direction", "it must be 1 or -1")
        rows.refuse(seconds > 2 * 86400, "time", "it must be seconds after midnight")
        kind, price = _KINDS[code.astype(int)], rows.number("price", needed=code < 5)
        # In a halt message, the price is -1 for a halt, 0 when quoting resumes and 1 for trading.
        kind[(code == 7) & (price == 1)] = ev.RESUME
        # A hidden execution names the resting side, and an auction has no taker.
        side = np.select([code == 5, code > 5], [-side, 0], side)
        size, time = rows.number("size", needed=code < 7), midnight + nanoseconds(seconds)
        order, price = rows.whole("order_id"), price / _UNITS_A_DOLLAR
        yield Events.of(time, kind, side, order, price, size, size, rows.lines)


def _orderbook_beside(messages: Path) -> Table | None:
    """Either file may be compressed without the other."""

    def stem(path: Path) -> str:
        return re.sub(r"(\.[a-z]\w{1,3})+$", "", path.name.lower())

    before, found, after = stem(messages).rpartition("message")
    beside = sorted(messages.parent.iterdir()) if found else []
    for path in beside:
        if stem(path) == f"{before}orderbook{after}" and path.is_file():
            return _open_orderbook(TextFile(path))
    return None


def _open_orderbook(text: TextFile) -> Table:
    for number, line in _rows_of_numbers(text).items():
        separator = max(";\t|,", key=line.count)
        n_levels, n_extra = divmod(line.count(separator) + 1, 4)
        if not n_extra:
            parts = ("ask", "ask size", "bid", "bid size")
            names = [f"{part} {level + 1}" for level in range(n_levels) for part in parts]
            decimal: Decimal = "." if separator == "," or "." in line else ","
            return TextTable(text, Layout(separator, names, number, decimal))
    raise text.error("each line must hold an ask, its size, a bid and its size for each level")


def _with_levels(batches: Iterator[Events], book: Table, table: Table) -> Iterator[Events]:
    """Each message as flow alone, and after it the levels that its row of the book changed."""
    blocks = _blocks_of_levels(book)
    # The first row is the book before the next message.
    waiting = np.zeros((1, len(book.columns) // 2, 2))
    for messages in batches:
        start = 0
        while start < len(messages.time):
            if len(waiting) == 1:
                if (block := next(blocks, None)) is None:
                    cause = f"{book.name} has no row for it; the two must match row for row"
                    raise table.error(cause, int(messages.line[start]))
                waiting = np.concatenate([waiting, block])
            n = min(len(waiting) - 1, len(messages.time) - start)
            yield _merged(messages.take(slice(start, start + n)), _changes(waiting[: n + 1]))
            waiting, start = waiting[n:], start + n
    if len(waiting) > 1 or next(blocks, None) is not None:
        raise book.error(f"it has more rows than {table.name}; the two must match row for row")


def _blocks_of_levels(book: Table) -> Iterator[np.ndarray]:
    """(rows, levels of both sides, 2): each level's price, below 0 for an ask, and its size."""
    for batch in book.batches(dict.fromkeys(book.columns, pl.Float64)):
        cells = batch.frame[book.columns].to_numpy(order="c", writable=True)
        levels = cells.reshape(len(cells), -1, 2)
        price, size = levels[..., 0], levels[..., 1]
        # A level that does not exist has a size of 0, and a price of 9999999999 or minus that.
        is_good = (size == 0) | ((size > 0) & (price > 0) & np.isfinite(size + price))
        book.refuse(~is_good.all(axis=1), batch.lines, "", "a price or size is missing or below 0")
        price *= np.resize([SELL, BUY], levels.shape[1]) * (size > 0)
        yield levels


def _changes(levels: np.ndarray) -> pl.DataFrame:
    """The `key` and new `size` of each level that a `row` has otherwise than the row before."""
    row, place = np.nonzero((levels[1:] != levels[:-1]).any(axis=2))
    before, after = (
        pl.DataFrame(levels[row + k, place], ["key", "size"], orient="row")
        .with_columns(row=row)
        .filter(pl.col("size") > 0)
        for k in (0, 1)
    )
    both = after.join(before, ["row", "key"], "full", coalesce=True).fill_null(0)
    return both.filter(pl.col("size") != pl.col("size_right")).sort("row", "size", "key")


def _merged(messages: Events, changes: pl.DataFrame) -> Events:
    is_cancel = (messages.kind == ev.REDUCE) | (messages.kind == ev.DELETE)
    flow = messages._replace(
        kind=np.where(is_cancel | (messages.kind == ev.ADD), ev.FLOW, messages.kind),
        price=np.full(len(is_cancel), np.nan),
        size=np.where(is_cancel, -messages.size, messages.size),
    )
    row, key, size = (changes[name].to_numpy() for name in ("row", "key", "size"))
    side, price, kind = np.sign(key), np.abs(key) / _UNITS_A_DOLLAR, np.full(len(row), ev.SHOWN)
    order, time, line = level_ids(side, price), messages.time[row], messages.line[row]
    shown = time, kind, side, order, price, size, size, line
    return Events.of(*(np.insert(a, row + 1, b) for a, b in zip(flow, shown, strict=True)))
