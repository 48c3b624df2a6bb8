"""Read daily prices, long or wide, into a panel of days by stocks."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from nextrow.datasets.market_tables import refuse_repeats
from nextrow.datasets.schema import DataOptions
from nextrow.engine.columns import column_key, some_of
from nextrow.io.dates import parse_days
from nextrow.io.days import FIRST_CALENDAR_DAY
from nextrow.io.table import Table, Wanted, is_saved_index

MAX_CELLS = 50_000_000

_DATE_NAMES = ("date", "day", "datetime", "timestamp", "time", "trade date")
_SYMBOL_NAMES = ("ticker", "symbol", "name", "stock", "asset", "code", "tic", "permno")
_FIELD_NAMES = {
    "adjusted": ("adj close", "adjclose", "adj. close", "adjusted close", "adjusted"),
    "close": ("close", "close/last", "price", "last", "close price", "closing price"),
    "open": ("open",),
    "high": ("high",),
    "low": ("low",),
    "volume": ("volume", "vol"),
}
_FIELDS = {column_key(name): field for field, names in _FIELD_NAMES.items() for name in names}
_PAIR = re.compile(r"""\(['"](.*)['"], ['"](.*)['"]\)$""")
_RESET_INDEX = re.compile(r"index|level_\d+")
_NOT_PRICES = (
    "; if this is not a table of prices, name its columns with --day, --weight, --returns "
    "and --features"
)


class Panel(NamedTuple):
    """`fields` maps "close" or "adjusted", and any others, to (n_days, n_stocks) arrays."""

    days: np.ndarray
    symbols: list[str]
    fields: dict[str, np.ndarray]


def read_panel(table: Table, options: DataOptions) -> Panel:
    paired_date = [f"('{name}', '')" for name in _DATE_NAMES]
    day = table.find(*_DATE_NAMES, *paired_date, "__index_level_0__")
    if options.day:
        (day,) = table.require([options.day])
    symbol = table.find(*_SYMBOL_NAMES)
    if options.symbol:
        (symbol,) = table.require([options.symbol])
    elif not options.price and not table.find(*_FIELDS):
        symbol = None  # in a wide table, that is a stock's own name
    panel = _read_long(table, options, day, symbol) if symbol else _read_wide(table, options, day)
    if len(panel.symbols) < 2:
        raise table.error("returns are relative to the market, so it needs two stocks or more")
    for values in panel.fields.values():
        values[~(np.isfinite(values) & (values > 0))] = np.nan
    return panel


def _read_long(table: Table, options: DataOptions, day: str | None, symbol: str) -> Panel:
    found = {field: table.find(*names) for field, names in _FIELD_NAMES.items()}
    if options.price:
        found["adjusted"] = table.require([options.price])[0]
    columns = {field: column for field, column in found.items() if column}
    if not {"close", "adjusted"} & columns.keys():
        table.require(["close"], f"; name the price column with --price{_NOT_PRICES}")
    frame, lines, dates, day = _read(table, options, day, {symbol: None}, columns.values())
    names = frame[symbol].cast(pl.String).str.strip_chars().str.to_uppercase().fill_null("")
    table.refuse((names == "").to_numpy(), lines, symbol, "the stock's name is missing")
    days, symbols = np.unique(dates), names.unique().sort().to_list()
    shape = _checked_shape(table, days, symbols)
    cells = np.searchsorted(days, dates) * len(symbols) + names.rank("dense").to_numpy() - 1
    refuse_repeats(table, cells, lines, day, "stock and day")
    fields = {field: np.full(shape, np.nan) for field in columns}
    for field, column in columns.items():
        fields[field].flat[cells] = _checked_prices(table, frame[column], lines)
    return Panel(days, symbols, fields)


def _read_wide(table: Table, options: DataOptions, day: str | None) -> Panel:
    others = [
        column
        for column in table.columns
        if column != (day or table.columns[0])
        and not (is_saved_index(column) or _RESET_INDEX.fullmatch(column))
    ]
    # One such name may be a stock's, as LOW is. Two are the fields of a single stock.
    named = [_FIELDS[key] for key in map(column_key, others) if key in _FIELDS]
    if options.price or len(named) > 1 or {"close", "adjusted"} & set(named):
        raise table.error(
            "it has one stock's prices and no column of stock names; name one with --symbol "
            "(returns are relative to the market, so it needs two stocks or more)"
        )
    columns = _paired_roles(others) or {column: ("close", column) for column in others}
    if not {"close", "adjusted"} & {field for field, _ in columns.values()}:
        raise table.error(f"found no closing prices in {some_of(table.columns)}{_NOT_PRICES}")

    frame, lines, dates, day = _read(table, options, day, {}, columns)
    refuse_repeats(
        table, dates, lines, day, f"day, and a wide table has one row a day{_NOT_PRICES}"
    )
    order, symbols = np.argsort(dates), sorted({stock for _, stock in columns.values()})
    shape, places = _checked_shape(table, dates, symbols), {s: i for i, s in enumerate(symbols)}
    fields = {field: np.full(shape, np.nan) for field in {field for field, _ in columns.values()}}
    for column, (field, stock) in columns.items():
        fields[field][:, places[stock]] = _checked_prices(table, frame[column], lines)[order]
    return Panel(dates[order], symbols, fields)


def _paired_roles(columns: list[str]) -> dict[str, tuple[str, str]]:
    """The field and the stock in names such as "('Close', 'AAPL')", "Close_AAPL" or "A Close"."""
    fields = "|".join(map(re.escape, sorted(_FIELDS, key=len, reverse=True)))
    keys = {column: column_key(_PAIR.sub(r"\1_\2", column)) for column in columns}
    readings = [
        {
            c: (_FIELDS[m["field"]], m["stock"].upper())
            for c in keys
            if (m := re.fullmatch(form, keys[c]))
        }
        for form in (
            rf"(?P<field>{fields})[_.](?P<stock>.+)",
            rf"(?P<stock>.+?)[_.](?P<field>{fields})",
        )
    ]
    return max(readings, key=len)


def _read(
    table: Table, options: DataOptions, day: str | None, text: Wanted, numbers: Iterable[str]
) -> tuple[pl.DataFrame, np.ndarray, np.ndarray, str]:
    """The rows, their lines and days, and the day column, which by default is the first."""
    column = day or table.columns[0]
    frame, lines, *_ = table.read({**dict.fromkeys(numbers, pl.Float64), column: None, **text})
    dates = parse_days(table, frame[column], lines, options.date_order).day
    if day is None and dates.min() < FIRST_CALENDAR_DAY:
        raise table.error(f"found no column of dates; name it with --day{_NOT_PRICES}")
    return frame, lines, dates, column


def _checked_shape(table: Table, days: np.ndarray, symbols: list[str]) -> tuple[int, int]:
    if len(days) * len(symbols) > MAX_CELLS:
        raise table.error(
            f"{len(days):,} days of {len(symbols):,} stocks pass the limit of {MAX_CELLS:,} prices"
        )
    return len(days), len(symbols)


def _checked_prices(table: Table, column: pl.Series, lines: np.ndarray) -> np.ndarray:
    values = column.to_numpy()
    table.refuse(values < 0, lines, column.name, f"a price or volume is negative{_NOT_PRICES}")
    return values
