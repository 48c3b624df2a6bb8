"""A table's day, time, symbol and id columns, as whole numbers."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from nextrow.datasets.schema import Schema
from nextrow.engine.columns import MOST_SYMBOL
from nextrow.io.dates import DateOrder, parse_days
from nextrow.io.instants import parse_instants
from nextrow.io.table import Table

_MICROSECOND, _MOST_TIME = 1e-6, 2**53
_PLAIN_NUMBER, _CLOCK = r"^(0|-?[1-9]\d*)$", r"^\d\d?:\d\d"


@dataclass
class Keys:
    """One value for each row of the file.

    Attributes
    ----------
    symbols : names
        What the values of `symbol` stand for, unless they are the file's own numbers.
    written : dict
        The columns that the numbers cannot give back, as the file has them.
    """

    date: np.ndarray
    time: np.ndarray
    ts_id: np.ndarray
    symbol: np.ndarray | None = None
    symbols: tuple[str, ...] = ()
    written: dict[str, pl.Series] = field(default_factory=dict)

    def time_order(self) -> np.ndarray | None:
        """None if the rows are in order. Else ties go by symbol or id, whatever the shuffle."""
        if _rises(self.date, self.time, strictly=False):
            return None
        ties = self.ts_id if self.symbol is None else self.symbol
        return np.lexsort((self.ts_id, ties, self.time, self.date))

    def first_repeat(self, order: np.ndarray | None) -> tuple[int, int] | None:
        """The first row whose day, time and symbol an earlier row has, and that earlier row."""
        parts = [self.date, self.time, *([] if self.symbol is None else [self.symbol])]
        if order is None and _rises(*parts, strictly=True):
            return None
        order = np.lexsort(parts[::-1]) if order is None else order
        is_same = np.logical_and.reduce([np.diff(part[order]) == 0 for part in parts])
        pairs = np.sort([order[:-1][is_same], order[1:][is_same]], axis=0)
        return tuple(pairs[::-1, pairs[1].argmin()]) if is_same.any() else None


class KeyReader:
    """Gathers the key columns a batch at a time."""

    def __init__(self, table: Table, schema: Schema) -> None:
        self._table, self._schema = table, schema
        names = filter(None, (schema.day, schema.time, schema.symbol, schema.id))
        self.columns = {name: table.require([name])[0] for name in names}
        self._parts: dict[str, list[pl.Series]] = {name: [] for name in self.columns}

    def add(self, frame: pl.DataFrame) -> None:
        for name, column in self.columns.items():
            self._parts[name].append(as_written(self._table, frame[column]))

    def finish(self, lines: np.ndarray, order: DateOrder | None, is_settled: bool) -> Keys:
        """With `is_settled`, symbols keep the codes that the schema has for them."""
        table, schema = self._table, self._schema
        days = self._whole(schema.day)
        date, second = parse_days(table, days, lines, order)
        keys = Keys(date, np.zeros(len(date), np.int64), np.arange(len(date)))
        _note(keys, schema.day, days, date)
        if schema.time:
            times = self._whole(schema.time)
            keys.time = _times(table, times, lines, order, date)
            _note(keys, schema.time, times, keys.time)
        elif second.any():
            keys.time = _since_midnight(table, days, lines, order, date, second)
        if schema.symbol:
            symbols = self._whole(schema.symbol)
            known = schema.symbols if is_settled else None
            keys.symbol, keys.symbols = _symbols(table, symbols, lines, known)
            _note(keys, schema.symbol, symbols, keys.symbol)
        if schema.id:
            ids = self._whole(schema.id)
            if ids.dtype.is_numeric():
                keys.ts_id = table.whole_numbers(ids, lines)
                refuse_repeats(table, keys.ts_id, lines, ids.name)
            else:
                refuse_repeats(table, _text(table, ids, lines).rank("dense"), lines, ids.name)
            _note(keys, schema.id, ids, keys.ts_id)
        return keys

    def _whole(self, name: str) -> pl.Series:
        parts = [part.to_frame() for part in self._parts.pop(name)]
        values = pl.concat(parts, how="vertical_relaxed").to_series()
        return values.cast(pl.String) if values.dtype in (pl.Categorical, pl.Enum) else values


def as_written(table: Table, values: pl.Series) -> pl.Series:
    """A key column. A text file does not say what is a number, so that is found out here."""
    is_text = table.unit == "line" and values.dtype == pl.String
    return _plain_numbers(values.str.strip_chars()) if is_text else values


def refuse_repeats(
    table: Table, ids: np.ndarray | pl.Series, lines: np.ndarray, column: str, what: str = "id"
) -> None:
    ids = np.asarray(ids)
    if not (ids[1:] > ids[:-1]).all():
        repeated = ~pl.Series(ids).is_first_distinct().to_numpy()
        earlier = lines[(ids == ids[repeated.argmax()]).argmax()]
        table.refuse(repeated, lines, column, f"{table.place(earlier)} has the same {what}")


def _note(keys: Keys, name: str, values: pl.Series, numbers: np.ndarray) -> None:
    if not (values.dtype.is_integer() and np.array_equal(values.to_numpy(), numbers)):
        keys.written[name] = values


def _rises(*parts: np.ndarray, strictly: bool) -> bool:
    """Whether the rows are sorted by the first part, then by the next, and so on."""
    follows = np.full(len(parts[0]) - 1, not strictly)
    for part in parts[::-1]:
        follows = (part[1:] > part[:-1]) | ((part[1:] == part[:-1]) & follows)
    return bool(follows.all())


def _plain_numbers(text: pl.Series) -> pl.Series:
    """Integers if that loses nothing, as it would the zeros of the stock 000001."""
    numbers = text.cast(pl.Int64, strict=False)
    is_plain = not numbers.has_nulls() and text.str.contains(_PLAIN_NUMBER).all()
    return numbers.shrink_dtype() if is_plain else text


def _text(table: Table, values: pl.Series, lines: np.ndarray) -> pl.Series:
    text = values.cast(pl.String).str.strip_chars().fill_null("")
    table.refuse((text == "").to_numpy(), lines, values.name, "the value is missing")
    return text


def _times(
    table: Table, values: pl.Series, lines: np.ndarray, order: DateOrder | None, date: np.ndarray
) -> np.ndarray:
    """Whole numbers stay as they are. Clocks, timestamps and seconds become microseconds."""
    if isinstance(values.dtype, pl.Duration) or values.dtype == pl.Time:
        values = values.cast(pl.Duration("us")).dt.total_microseconds()
    first = str(values[0]).strip()
    if values.dtype == pl.String and pl.Series([first]).str.contains(_CLOCK).any():
        stamps = ("2000-01-01 " + _text(table, values, lines)).alias(values.name)
        return _microseconds(parse_days(table, stamps, lines).second)
    if values.dtype.is_temporal() or ":" in first:
        second = parse_days(table, values, lines, order).second
        return _elapsed(date, second, parse_instants(table, values, lines, order))
    numbers = table.numbers(values, lines).to_numpy()
    table.refuse(np.isnan(numbers), lines, values.name, "the value is missing")
    table.refuse(numbers < 0, lines, values.name, "a time cannot be negative")
    if numbers.dtype.kind == "f" and (numbers != np.rint(numbers)).any():
        return _microseconds(numbers)
    # A stream holds times as floats, which Unix nanoseconds do not fit.
    return (numbers // 1000 if numbers.max() >= _MOST_TIME else numbers).astype(np.int64)


def _since_midnight(
    table: Table,
    stamps: pl.Series,
    lines: np.ndarray,
    order: DateOrder | None,
    date: np.ndarray,
    second: np.ndarray,
) -> np.ndarray:
    has_offset = stamps.dtype == pl.String and stamps[:1].str.contains(r":\d.*[+-]\d\d").any()
    if not has_offset and not getattr(stamps.dtype, "time_zone", None):
        return _microseconds(second)
    return _elapsed(date, second, parse_instants(table, stamps, lines, order))


def _elapsed(date: np.ndarray, second: np.ndarray, instant: np.ndarray) -> np.ndarray:
    """From the midnight before a day's first row, so a clock that is put back repeats nothing."""
    rows = pl.DataFrame({"date": date, "clock": _microseconds(second), "at": instant // 1000})
    midnight = (pl.col("at") - pl.col("clock")).get(pl.col("at").arg_min()).over("date")
    return rows.select(pl.col("at") - midnight).to_series().to_numpy()


def _microseconds(seconds: np.ndarray) -> np.ndarray:
    return np.rint(seconds / _MICROSECOND).astype(np.int64)


def _symbols(
    table: Table, values: pl.Series, lines: np.ndarray, known: tuple[str, ...] | None
) -> tuple[np.ndarray, tuple[str, ...]]:
    """`known` are a bundle's names: none at all if it knows its symbols by number."""
    if values.dtype.is_numeric():
        values = pl.Series(values.name, table.whole_numbers(values, lines))
    else:
        values = _plain_numbers(_text(table, values, lines))
    if not known and values.dtype.is_integer() and values.is_between(0, MOST_SYMBOL).all():
        return values.cast(pl.Int32).to_numpy(), ()
    if known == ():
        cause = "the bundle was trained on symbols that are whole numbers, and this is not one"
        is_bad = ~values.cast(pl.String).str.contains(r"^(0|[1-9]\d{0,8})$").to_numpy()
        table.refuse(is_bad, lines, values.name, cause)
    text = values.cast(pl.String)
    if known and values.dtype.is_integer():
        # pandas reads the stock 000001 as the number 1.
        text = text.replace({name.lstrip("0"): name for name in sorted(known) if name.isdigit()})
    names = (*(known or ()), *sorted(set(text.unique()) - set(known or ())))
    return text.cast(pl.Enum(names)).to_physical().cast(pl.Int32).to_numpy(), names
