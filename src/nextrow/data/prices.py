"""Read daily prices, long or wide, into a panel of days by stocks."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from nextrow.data.dates import parse_days
from nextrow.data.opportunities import refuse_repeats
from nextrow.data.schema import DataOptions
from nextrow.data.table import Table
from nextrow.engine.columns import column_key, some_of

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
_NOT_PRICES = (
    "; if this is not a table of prices, name its columns with --day, --weight, --returns "
    "and --features"
)


class Panel(NamedTuple):
    """`fields` maps "close", and any others that the file has, to (n_days, n_stocks) arrays."""

    days: np.ndarray
    symbols: list[str]
    fields: dict[str, np.ndarray]


def read_panel(table: Table, options: DataOptions) -> Panel:
    paired_date = [f"('{name}', '')" for name in _DATE_NAMES]
    named_day = table.require([options.day])[0] if options.day else None
    day = (
        named_day or table.find(*_DATE_NAMES, *paired_date, "__index_level_0__") or table.columns[0]
    )
    symbol = table.require([options.symbol])[0] if options.symbol else table.find(*_SYMBOL_NAMES)
    panel = _read_long(table, options, day, symbol) if symbol else _read_wide(table, options, day)
    if len(panel.symbols) < 2:
        raise table.error("returns are relative to the market, so it needs two stocks or more")
    for values in panel.fields.values():
        values[~(np.isfinite(values) & (values > 0))] = np.nan
    panel.fields.setdefault("close", panel.fields.get("adjusted", np.zeros(0)))
    return panel


def _read_long(table: Table, options: DataOptions, day: str, symbol: str) -> Panel:
    found = {field: table.find(*names) for field, names in _FIELD_NAMES.items()}
    if options.price:
        found["adjusted"] = table.require([options.price])[0]
    columns = {field: column for field, column in found.items() if column}
    if not {"close", "adjusted"} & columns.keys():
        table.require(["close"], f"; name the price column with --price{_NOT_PRICES}")
    frame, lines, *_ = table.read(
        {day: None, symbol: None, **dict.fromkeys(columns.values(), pl.Float64)}
    )
    names = frame[symbol].cast(pl.String).str.strip_chars().str.to_uppercase().fill_null("")
    table.refuse((names == "").to_numpy(), lines, symbol, "the stock's name is missing")
    dates = parse_days(table, frame[day], lines, options.date_order).day
    days, symbols = np.unique(dates), names.unique().sort().to_list()
    shape = _checked_shape(table, days, symbols)
    cells = np.searchsorted(days, dates) * len(symbols) + names.rank("dense").to_numpy() - 1
    refuse_repeats(table, cells, lines, day, "stock and day")
    fields = {field: np.full(shape, np.nan) for field in columns}
    for field, column in columns.items():
        fields[field].flat[cells] = _checked_prices(table, frame[column], lines)
    return Panel(days, symbols, fields)


def _read_wide(table: Table, options: DataOptions, day: str) -> Panel:
    others = [c for c in table.columns if c != day and not c.startswith(("Unnamed: ", "__index"))]
    if any(column_key(column) in ("close", "adj_close", "close/last") for column in others):
        raise table.error(
            "it has a close but no column of stock names; name one with --symbol (returns are "
            "relative to the market, so it needs two stocks or more)"
        )
    pairs = {column: match.groups() for column in others if (match := _PAIR.match(column))}
    if pairs:
        # yfinance puts either the field or the stock first.
        first, second = ({column_key(pair[i]) for pair in pairs.values()} for i in (0, 1))
        step = 1 if len(first & _FIELDS.keys()) >= len(second & _FIELDS.keys()) else -1
        roles = {c: (_FIELDS.get(column_key(p[::step][0])), p[::step][1]) for c, p in pairs.items()}
    else:
        roles = {column: ("close", column) for column in others}
    columns = {column: (field, stock) for column, (field, stock) in roles.items() if field}
    if not {"close", "adjusted"} & {field for field, _ in columns.values()}:
        raise table.error(f"found no closing prices in {some_of(table.columns)}{_NOT_PRICES}")

    frame, lines, *_ = table.read({day: None, **dict.fromkeys(columns, pl.Float64)})
    dates = parse_days(table, frame[day], lines, options.date_order).day
    refuse_repeats(
        table, dates, lines, day, f"day, and a wide table has one row a day{_NOT_PRICES}"
    )
    order, symbols = np.argsort(dates), sorted({stock for _, stock in columns.values()})
    shape, places = _checked_shape(table, dates, symbols), {s: i for i, s in enumerate(symbols)}
    fields = {field: np.full(shape, np.nan) for field in {field for field, _ in columns.values()}}
    for column, (field, stock) in columns.items():
        fields[field][:, places[stock]] = _checked_prices(table, frame[column], lines)[order]
    return Panel(dates[order], symbols, fields)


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
