"""Read the columns of an event table as checked arrays."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from nextrow.data.dates import DateOrder, parse_days
from nextrow.data.table import Table
from nextrow.engine.columns import some_of
from nextrow.engine.errors import NextrowError
from nextrow.studies.book.events import SECOND
from nextrow.studies.book.feeds.text import EventText


@dataclass
class Reading:
    """How the user asked for a feed to be read, and the symbols and dates met so far."""

    symbol: str | None = None
    date_order: DateOrder | None = None
    seen: dict[str, str] = field(default_factory=dict)
    dates: dict[str, int] = field(default_factory=dict)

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
class Rows:
    """A batch of rows, whose columns go by the names that the layout gives them.

    A column that is in `words` holds places in its list there.
    """

    table: Table
    reading: Reading
    frame: pl.DataFrame
    lines: np.ndarray
    columns: Mapping[str, str]
    words: Mapping[str, list[str]]

    def __getitem__(self, name: str) -> pl.Series:
        return self.frame[self.columns[name]]

    def where(self, keep: np.ndarray) -> "Rows":
        if keep.all():
            return self
        frame, words = self.frame.filter(keep), {}
        for column, texts in self.words.items():
            used, places = _numbered(frame[column])
            frame, words[column] = frame.with_columns(places), [texts[i] for i in used]
        return replace(self, frame=frame, lines=self.lines[keep], words=words)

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
        self._refuse_rounded(name)
        return self.table.whole_numbers(values, self.lines)

    def _refuse_rounded(self, name: str) -> None:
        """A spreadsheet saves six digits of a long number, which merges ids and stops the clock."""
        if self[name].dtype == pl.String:
            is_short = self[name].str.contains(r"^\d([.,]\d{1,5})?E\+\d\d$").fill_null(False)
            cause = "a spreadsheet has rounded it, as in 1.43044E+12; use the file as it first was"
            self.refuse(is_short.to_numpy() & (2 * is_short.sum() > len(is_short)), name, cause)

    def spellings(self, name: str) -> tuple[list[str], np.ndarray]:
        """The distinct texts of a column, as they first appear, and which of them each row has."""
        if self.columns[name] in self.words:
            return self.words[self.columns[name]], self[name].to_numpy()
        texts, places = _numbered(self[name].cast(pl.String).fill_null(""))
        return texts, places.to_numpy()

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

    def dates(self, name: str, has_times: bool = False) -> np.ndarray:
        """Nanoseconds since 1970, from dates in any spelling."""
        (texts, which), known = self.spellings(name), self.reading.dates
        if has_times or not known.keys() >= set(texts):
            firsts = np.maximum.accumulate(which).searchsorted(
                np.arange(len(texts), dtype=which.dtype)
            )
            column, lines = pl.Series(self.columns[name], texts), self.lines[firsts]
            days = parse_days(self.table, column, lines, self.reading.date_order)
            is_odd = (days.day < 19700101) | (days.day > 22000101)
            self.table.refuse(is_odd, lines, column.name, "it must be a date, such as 2021-04-17")
            midnights = pl.Series(days.day).cast(pl.String).str.to_date("%Y%m%d").dt.epoch("ns")
            if has_times:
                return (midnights.to_numpy() + nanoseconds(days.second)).take(which)
            known.update(zip(texts, midnights, strict=True))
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
        """Nanoseconds since 1970, from Unix times of any unit, or from dates with times."""
        values = self[name]
        if values.dtype == pl.String and ":" in (values[0] or ""):
            values = _iso_times(values)
            if values.has_nulls():
                return self.dates(name, has_times=True)
        if values.dtype == pl.Datetime:
            self.refuse(values.is_null().to_numpy(), name, "the time is missing")
            return values.dt.epoch("ns").to_numpy()
        if (
            values.dtype == pl.String
            and not (exact := values.cast(pl.Int64, strict=False)).has_nulls()
        ):
            values = exact
        else:
            self._refuse_rounded(name)
        numbers = self.table._numbers(values, self.lines).to_numpy()
        unit = unix_unit(np.nan_to_num(numbers[0]))
        is_good = (numbers >= 10**17 // unit) & (numbers < 9 * 10**18 // unit)
        self.refuse(~is_good, name, "it must be a Unix time like the others, or a date and time")
        if numbers.dtype.kind == "f":
            return np.rint(numbers * (unit / 1000)).astype(np.int64) * 1000
        return numbers.astype(np.int64, copy=False) * unit


def _numbered(values: pl.Series) -> tuple[list[Any], pl.Series]:
    distinct = values.unique(maintain_order=True)
    places = values.replace_strict(distinct, np.arange(len(distinct), dtype=np.uint32))
    return distinct.to_list(), places


def _iso_times(texts: pl.Series) -> pl.Series:
    """In UTC, with null for another spelling."""
    for form in (
        "%Y-%m-%dT%H:%M:%S%.fZ",
        "%Y-%m-%d %H:%M:%S%.f",
        "%Y-%m-%dT%H:%M:%S%.f",
        "%Y-%m-%d %H:%M:%S%.f%#z",
        "%Y-%m-%dT%H:%M:%S%.f%#z",
    ):
        if not texts[:1].str.to_datetime(form, strict=False).has_nulls():
            break
    return texts.str.to_datetime(form, time_unit="ns", strict=False, cache=False)


def unix_unit(time: float) -> int:
    """Nanoseconds in the unit of a Unix time: a second, or a thousandth, and so on."""
    return next((unit for unit in (SECOND, 10**6, 10**3) if time < 10**20 // unit), 1)


def nanoseconds(seconds: np.ndarray) -> np.ndarray:
    return np.rint(seconds * SECOND).astype(np.int64)


def _spread(values: np.ndarray, which: np.ndarray) -> np.ndarray:
    is_uniform = len(values) and (values == values[0]).all()
    return np.full(len(which), values[0]) if is_uniform else values.take(which)


def read_rows(
    table: Table, layout: Mapping[str, tuple[str | None, str]], reading: Reading
) -> Iterator[Rows]:
    """Batches of the chosen symbol. `layout` gives each name's column, if any, and kind of cell."""
    cells = {column: cell for column, cell in layout.values() if column}
    columns = {name: column for name, (column, _) in layout.items() if column}
    if isinstance(table, EventText):
        table.cells = cells
    wanted = {column: pl.Float64 if cell == "number" else None for column, cell in cells.items()}
    for batch in table.batches(wanted):
        words: Any = batch.matrix or {}
        rows = Rows(table, reading, batch.frame, batch.lines, columns, words)
        if "symbol" in columns:
            rows = rows.where(rows.each("symbol", lambda s: reading.keeps(s) or not s.strip()))
            reading.check_symbols(table.error)
        if len(rows.lines):
            yield rows
    reading.check_symbols(table.error, is_end=True)
