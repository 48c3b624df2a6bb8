"""Read the columns of an event table as checked arrays."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from nextrow.data.dates import DateOrder, Days, parse_days
from nextrow.data.table import Table
from nextrow.engine.columns import some_of
from nextrow.engine.errors import NextrowError
from nextrow.studies.book.events import SECOND
from nextrow.studies.book.feeds.text import EventText

_UNKNOWN = -128


@dataclass
class Reading:
    """How the user asked for a feed to be read, and the symbols met so far."""

    symbol: str | None = None
    date_order: DateOrder | None = None
    seen: dict[str, str] = field(default_factory=dict)

    def keeps(self, symbol: str) -> bool:
        self.seen.setdefault(symbol.strip().casefold(), symbol.strip())
        return self.symbol is None or symbol.strip().casefold() == self.symbol.strip().casefold()

    def check_symbols(self, error: Callable[[str], NextrowError], is_end: bool = False) -> None:
        names = some_of(sorted(name for name in self.seen.values() if name), 12)
        if self.symbol is None and len(self.seen.keys() - {""}) > 1:
            raise error(f"it mixes the symbols {names}; choose one with --symbol")
        if is_end and names and self.symbol and self.symbol.strip().casefold() not in self.seen:
            raise error(f"it has no symbol {self.symbol!r}, only {names}")


class Rows:
    """A batch of rows, whose columns go by the names that the layout gives them."""

    def __init__(
        self,
        table: Table,
        frame: pl.DataFrame,
        lines: np.ndarray,
        columns: Mapping[str, str],
        has_all_words: bool = False,
    ) -> None:
        """`has_all_words` says that each category of an Enum column occurs in these rows."""
        self._has_all_words = has_all_words
        self.table, self.frame, self.lines, self.columns = table, frame, lines, columns

    def __getitem__(self, name: str) -> pl.Series:
        return self.frame[self.columns[name]]

    def where(self, keep: np.ndarray) -> "Rows":
        if keep.all():
            return self
        return Rows(self.table, self.frame.filter(keep), self.lines[keep], self.columns)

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
        return self.table.whole_numbers(values, self.lines)

    def spellings(self, name: str) -> tuple[pl.Series, np.ndarray]:
        """The distinct texts of a column, and which of them each row has."""
        values = self[name]
        if not (self._has_all_words and isinstance(values.dtype, pl.Enum)):
            values = values.cast(pl.String).fill_null("")
            values = values.cast(pl.Enum(values.unique(maintain_order=True)))
        texts = values.dtype.categories  # type: ignore[attr-defined]
        return texts.alias(values.name), values.to_physical().to_numpy()

    def each(self, name: str, read: Callable[[str], Any], dtype: type = bool) -> np.ndarray:
        """`read` of each row's text."""
        texts, which = self.spellings(name)
        return _spread(np.array([read(text) for text in texts], dtype), which)

    def choice(self, name: str, codes: Mapping[str, int]) -> np.ndarray:
        values = self.each(name, lambda text: codes.get(text.strip().lower(), _UNKNOWN), np.int8)
        if (is_unknown := values == _UNKNOWN).any():
            found = str(self[name][int(is_unknown.argmax())] or "")[:40]
            self.refuse(is_unknown, name, f"{found!r} is not one of {some_of(list(codes), 12)}")
        return values

    def midnights(self, name: str, order: DateOrder | None) -> np.ndarray:
        """Nanoseconds since 1970 at the start of each row's date."""
        days, which = self._days(name, order)
        return _spread(_start_of(days.day), which)

    def time_of_day(self, name: str) -> np.ndarray:
        """Seconds after midnight, from text such as 13:05:09 or 1:05:09 PM."""
        texts, which = self.spellings(name)
        clock = r"(?i)^\s*(\d\d?):([0-5]\d):([0-6]\d(?:[.,]\d+)?)\s*(?:([ap])m)?\s*$"
        *numbers, half = texts.str.extract_groups(clock).struct.unnest()
        hour, minute, second = (n.str.replace(",", ".").cast(float).to_numpy() for n in numbers)
        is_pm = half.str.to_lowercase() == "p"
        hour = np.where(half.is_null(), hour, hour % 12 + 12 * is_pm.fill_null(False).to_numpy())
        seconds = np.where(hour < 24, 3600 * hour + 60 * minute + second, np.nan).take(which)
        self.refuse(np.isnan(seconds), name, "it must be a time of day, such as 13:05:09")
        return seconds

    def instants(self, name: str, order: DateOrder | None) -> np.ndarray:
        """Nanoseconds since 1970, from Unix times of any unit, or from dates with times."""
        values = self[name]
        if values.dtype == pl.String and ":" in (values[0] or ""):
            iso = values.str.replace(" ", "T", literal=True).str.replace(r"(Z|\+00:?00)$", "")
            if (stamps := iso.str.to_datetime(_ISO, time_unit="ns", strict=False)).has_nulls():
                zoned = _ISO + "%#z"
                stamps = (
                    iso.str.to_datetime(zoned, time_unit="ns", strict=False)
                    .cast(stamps.dtype)
                    .fill_null(stamps)
                )
            if stamps.has_nulls():
                days, which = self._days(name, order)
                return (_start_of(days.day) + nanoseconds(days.second)).take(which)
            values = stamps
        if values.dtype == pl.Datetime:
            self.refuse(values.is_null().to_numpy(), name, "the time is missing")
            return values.dt.epoch("ns").to_numpy()
        if values.dtype == pl.String:
            exact = values.cast(pl.Int64, strict=False)
            values = self.table._numbers(values, self.lines) if exact.has_nulls() else exact
        numbers = values.to_numpy()
        unit = unix_unit(np.nan_to_num(numbers[0]))
        is_good = (numbers >= 10**17 // unit) & (numbers < 9 * 10**18 // unit)
        self.refuse(~is_good, name, "it must be a Unix time like the others, or a date and time")
        if numbers.dtype.kind == "f":
            return np.rint(numbers * (unit / 1000)).astype(np.int64) * 1000
        return numbers.astype(np.int64, copy=False) * unit

    def _days(self, name: str, order: DateOrder | None) -> tuple[Days, np.ndarray]:
        texts, which = self.spellings(name)
        # Texts are numbered as they first appear.
        line_of = self.lines[
            np.maximum.accumulate(which).searchsorted(np.arange(len(texts), dtype=which.dtype))
        ]
        days = parse_days(self.table, texts, line_of, order)
        cause = "it must be a date, such as 2021-04-17"
        self.table.refuse(days.day < 19700101, line_of, texts.name, cause)
        return days, which


_ISO = "%Y-%m-%dT%H:%M:%S%.f"


def unix_unit(time: float) -> int:
    """Nanoseconds in the unit of a Unix time: a second, or a thousandth, and so on."""
    return next((unit for unit in (SECOND, 10**6, 10**3) if time < 10**20 // unit), 1)


def nanoseconds(seconds: np.ndarray) -> np.ndarray:
    return np.rint(seconds * SECOND).astype(np.int64)


def _spread(values: np.ndarray, which: np.ndarray) -> np.ndarray:
    is_uniform = len(values) and (values == values[0]).all()
    return np.full(len(which), values[0]) if is_uniform else values.take(which)


def _start_of(days: np.ndarray) -> np.ndarray:
    dates = pl.Series(days).cast(pl.String).str.to_date("%Y%m%d")
    return dates.dt.epoch("ns").to_numpy()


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
        rows = Rows(table, batch.frame, batch.lines, columns, isinstance(table, EventText))
        if "symbol" in columns:
            rows = rows.where(rows.each("symbol", lambda s: reading.keeps(s) or not s.strip()))
            reading.check_symbols(table.error)
        if len(rows.lines):
            yield rows
    reading.check_symbols(table.error, is_end=True)


def has_any(text: str, words: Iterable[str]) -> bool:
    return any(word in text.lower() for word in words)
