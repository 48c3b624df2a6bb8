"""Read the columns of an event table as checked arrays."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from nextrow.engine.columns import some_of
from nextrow.engine.errors import NextrowError
from nextrow.io.dates import SECOND, DateOrder, refuse_rounded
from nextrow.io.instants import parse_dated_times, parse_instants
from nextrow.io.table import Table


@dataclass
class FeedReading:
    """How the user asked for a feed to be read, and what has been met so far."""

    symbol: str | None = None
    date_order: DateOrder | None = None
    seen: dict[str, str] = field(default_factory=dict)
    dates: dict[str, int] = field(default_factory=dict)
    levels: dict[int, set[float]] = field(default_factory=dict)  # prices, by side

    def keeps(self, symbol: str) -> bool:
        self.seen.setdefault(symbol.strip().casefold(), symbol.strip())
        return self.symbol is None or symbol.strip().casefold() == self.symbol.strip().casefold()

    def check_symbols(self, error: Callable[[str], NextrowError], is_end: bool = False) -> None:
        names = some_of(sorted(name for name in self.seen.values() if name), 12)
        if self.symbol is None and len(self.seen.keys() - {""}) > 1:
            raise error(f"it mixes the symbols {names}; choose one with --symbol")
        if is_end and names and self.symbol and self.symbol.strip().casefold() not in self.seen:
            raise error(f"it has no symbol {self.symbol!r}, only {names}")


@dataclass(frozen=True)
class EventRows:
    """A batch of rows, whose columns go by the names that the layout gives them."""

    table: Table
    reading: FeedReading
    frame: pl.DataFrame
    lines: np.ndarray
    columns: Mapping[str, str]

    def __getitem__(self, name: str) -> pl.Series:
        return self.frame[self.columns[name]]

    def where(self, keep: np.ndarray) -> "EventRows":
        if keep.all():
            return self
        return replace(self, frame=self.frame.filter(keep), lines=self.lines[keep])

    def refuse(self, bad: np.ndarray, name: str, cause: str) -> None:
        self.table.refuse(bad, self.lines, self.columns[name], cause)

    def number(self, name: str, needed: Any = False) -> np.ndarray:
        """Floats, with NaN where the cell is empty. In `needed` rows it must be 0 or more."""
        values = self[name].to_numpy()
        if needed is not False:
            is_good = (values >= 0) & (values < np.inf)
            self.refuse(~is_good & needed, name, "it must be a number, and not below 0")
        return values

    def whole(self, name: str) -> np.ndarray:
        values = self[name]
        # Ids may use all 64 bits, and need only stay distinct.
        if values.dtype in (pl.String, pl.UInt64):
            exact = values.cast(pl.UInt64, strict=False)
            if not exact.has_nulls():
                return exact.to_numpy().view(np.int64)
        refuse_rounded(self.table, values, self.lines)
        return self.table.whole_numbers(values, self.lines)

    def spellings(self, name: str) -> tuple[list[str], np.ndarray]:
        """The distinct texts of a column, as they first appear, and which of them each row has."""
        texts = self[name].cast(pl.String).fill_null("")
        if len(texts) and (texts == texts[0]).all():
            return [texts[0]], np.zeros(len(texts), np.uint32)
        codes = texts.to_arrow(compat_level=pl.CompatLevel.newest()).dictionary_encode()
        return codes.dictionary.to_pylist(), codes.indices.to_numpy()

    def each(self, name: str, read: Callable[[str], Any], dtype: type = bool) -> np.ndarray:
        """`read` of each row's text."""
        texts, which = self.spellings(name)
        return _spread(np.array([read(text) for text in texts], dtype), which)

    def choice(self, name: str, codes: Mapping[str, int]) -> np.ndarray:
        texts, which = self.spellings(name)
        for place, text in enumerate(texts):
            if text.strip().lower() not in codes:
                cause = f"{text[:40]!r} is not one of {some_of(list(codes), 12)}"
                self.refuse(which == place, name, cause)
        return _spread(np.array([codes[text.strip().lower()] for text in texts], np.int8), which)

    def dates(self, name: str) -> np.ndarray:
        """Each date's midnight in nanoseconds since 1970, from any spelling."""
        (texts, which), known = self.spellings(name), self.reading.dates
        if not known.keys() >= set(texts):
            firsts = np.maximum.accumulate(which).searchsorted(
                np.arange(len(texts), dtype=which.dtype)
            )
            column, lines = pl.Series(self.columns[name], texts), self.lines[firsts]
            times = parse_dated_times(self.table, column, lines, self.reading.date_order)
            known.update(zip(texts, times - times % (86_400 * SECOND), strict=True))
        return _spread(np.array([known[text] for text in texts]), which)

    def time_of_day(self, name: str) -> np.ndarray:
        """Whole seconds after midnight, in nanoseconds, from such as 13:05:09 or 1:05:09 PM."""
        texts, which = self.spellings(name)
        column = pl.Series(texts)
        if (times := column.str.to_time("%H:%M:%S", strict=False)).has_nulls():
            column = column.str.replace_all(r"[.,]\d+|\s", "").str.to_uppercase()
            times = column.str.to_time("%H:%M:%S", strict=False)
            times = times.fill_null(column.str.to_time("%I:%M:%S%p", strict=False))
            cause = "it must be a time of day, such as 13:05:09"
            self.refuse(times.is_null().to_numpy()[which], name, cause)
        return times.cast(pl.Int64).to_numpy().take(which)

    def instants(self, name: str) -> np.ndarray:
        return parse_instants(self.table, self[name], self.lines, self.reading.date_order)


def _spread(values: np.ndarray, which: np.ndarray) -> np.ndarray:
    is_uniform = len(values) and (values == values[0]).all()
    return np.full(len(which), values[0]) if is_uniform else values.take(which)


def read_rows(
    table: Table, layout: Mapping[str, tuple[str | None, str]], reading: FeedReading
) -> Iterator[EventRows]:
    """Batches of the chosen symbol. `layout` gives each name's column, if any, and kind of cell."""
    cells = {column: cell for column, cell in layout.values() if column}
    columns = {name: column for name, (column, _) in layout.items() if column}
    wanted = {column: pl.Float64 if cell == "number" else None for column, cell in cells.items()}
    for batch in table.batches(wanted):
        rows = EventRows(table, reading, batch.frame, batch.lines, columns)
        if "symbol" in columns:
            rows = rows.where(rows.each("symbol", lambda s: reading.keeps(s) or not s.strip()))
            reading.check_symbols(table.error)
        if len(rows.lines):
            yield rows
    reading.check_symbols(table.error, is_end=True)
