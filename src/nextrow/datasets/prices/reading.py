"""Read daily prices, long or wide, into a grid of days by stocks."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
import polars as pl

from nextrow.datasets.keys import as_written
from nextrow.datasets.prices import names, stock_columns
from nextrow.datasets.prices.names import CLOSES, NOT_PRICES
from nextrow.datasets.schema import DataOptions
from nextrow.engine.columns import column_key, some_of
from nextrow.io.dates import parse_days
from nextrow.io.days import FIRST_CALENDAR_DAY
from nextrow.io.folder_table import FolderTable
from nextrow.io.table import MISSING_WORDS, Table, is_saved_index

MAX_CELLS = 50_000_000

_MULTIPLES = {"K": 1e3, "M": 1e6, "B": 1e9}
_NOON, _FRIDAY, _SUNDAY = 12 * 3600, 5, 7


@dataclass(frozen=True)
class PriceGrid:
    """`fields` maps "close" or "adjusted", and any others, to (n_days, n_stocks) arrays.

    What the file does not have is NaN. `file_keys` has the day, and in a long file the stock, of
    each of the file's rows. `file_rows` says which of those rows gave each close.
    """

    days: np.ndarray
    symbols: list[str]
    fields: dict[str, np.ndarray]
    file_keys: pl.DataFrame
    file_rows: np.ndarray
    notes: list[str]

    def keys(self, day: np.ndarray, stock: np.ndarray) -> pl.DataFrame:
        """The day and the stock of these cells, as the file has them."""
        keys = self.file_keys[self.file_rows[day, stock]]
        names = pl.Series("symbol", self.symbols).gather(stock)
        return keys if keys.width > 1 else keys.with_columns(names)

    def input_places(self, day: np.ndarray, stock: np.ndarray) -> np.ndarray:
        """These cells' ranks in the file's order."""
        return np.argsort(np.argsort(self.file_rows[day, stock], kind="stable"))


def read_prices(table: Table, options: DataOptions) -> PriceGrid:
    first_rows = next(table.batches(dict.fromkeys(table.columns))).frame[:200]
    # DAY, TIME and NAME are stocks too, if they hold prices.
    keys = [column.name for column in first_rows if not _has_fractions(column)]
    day = next(iter(names.called(names.DATES, keys)), None)
    symbol = next(iter(names.called(names.SYMBOLS, keys)), None)
    if options.day:
        (day,) = table.require([options.day])
    if options.symbol:
        (symbol,) = table.require([options.symbol])
    elif options.stocks or not (options.price or any(map(names.field_of, table.columns))):
        symbol = None
    has_close = options.price or CLOSES & set(map(names.field_of, table.columns))
    is_long = symbol or (has_close and isinstance(table, FolderTable))
    if is_long:
        grid = _read_long(table, options, day, symbol)
    else:
        grid = _read_wide(table, options, day, [c.name for c in first_rows if _is_words(c)])
    for values in grid.fields.values():
        values[~(np.isfinite(values) & (values > 0))] = np.nan
    return grid


def _has_fractions(column: pl.Series) -> bool:
    if column.dtype != pl.String and not column.dtype.is_float():
        return False
    numbers = column.cast(pl.String).str.replace(",", ".").cast(pl.Float64, strict=False)
    # A spreadsheet's times have fractions too, but they are five digits long.
    return bool(((numbers % 1).is_between(0, 1, "none") & (numbers < 20_000)).any())


def _is_words(column: pl.Series) -> bool:
    column = column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column
    if column.dtype != pl.String or column.str.contains(r"\d").any():
        return False
    return not column.str.strip_chars().str.to_lowercase().is_in(MISSING_WORDS).all()


def _read_long(
    table: Table, options: DataOptions, day: str | None, symbol: str | None
) -> PriceGrid:
    """With no column of stocks, each file of the folder is one."""
    found = {field: names.called(usual, table.columns) for field, usual in names.FIELDS.items()}
    if options.price:
        found["named"] = table.require([options.price])
    columns = {field: matches[0] for field, matches in found.items() if matches}
    if not {*CLOSES, "named"} & columns.keys():
        table.require(["close"], f"; name the price column with --price{NOT_PRICES}")
    roles = {column: field for field, column in columns.items()}
    rows = _Rows(table, options, day, roles, *filter(None, [symbol]))
    symbols, stocks = rows.stocks(symbol)
    shape = _checked_shape(table, rows.days, symbols)
    cells = rows.day_places * len(symbols) + stocks
    fields = {
        field: rows.spread(column, cells, shape[0] * shape[1], "stock and day").reshape(shape)
        for field, column in columns.items()
    }
    for field in {*CLOSES, "named"} & columns.keys():
        rows.refuse_negatives(columns[field])
    file_rows = np.zeros(shape, np.int32)
    file_rows.flat[cells[::-1]] = np.arange(len(cells))[::-1]
    return PriceGrid(rows.days, symbols, fields, rows.keys(), file_rows, [])


def _read_wide(table: Table, options: DataOptions, day: str | None, texts: list[str]) -> PriceGrid:
    first = day or table.columns[0]
    others = [c for c in table.columns if c != first and not stock_columns.is_index(c)]
    paired, left_out = ({} if options.stocks else names.paired_roles(others)), []
    if options.stocks:
        others = _named_stocks(table, options.stocks, others)
    elif not paired:
        _refuse_one_stock(table, options, others)
        left_out = [c for c in others if c in texts or stock_columns.is_volume(c)]
        others = [column for column in others if column not in left_out]
        if odd := stock_columns.named_as_indicators(others):
            raise table.error(_not_stocks(f"{some_of(odd)} cannot be the names of stocks"))
    roles = paired or {column: ("close", column) for column in others}
    if not roles:
        raise table.error(f"found no closing prices in {some_of(table.columns)}{NOT_PRICES}")

    rows = _Rows(table, options, day, {column: field for column, (field, _) in roles.items()})
    spellings = {stock.upper(): stock for _, stock in reversed(roles.values())}
    places = {key: place for place, key in enumerate(sorted(spellings))}
    symbols = [spellings[key] for key in places]
    shape = _checked_shape(table, rows.days, symbols)
    fields = {field: np.full(shape, np.nan) for field in dict(roles.values())}
    file_rows = np.zeros(shape, np.int32)
    for column, (field, stock) in roles.items():
        values = rows.spread(column, rows.day_places, shape[0], "day")
        is_vouched_for = paired or options.stocks
        if not is_vouched_for and (cause := stock_columns.unlike_a_price(column, values)):
            raise table.error(_not_stocks(f"this is not a stock's price, as {cause}"), 0, column)
        if field in CLOSES:
            rows.refuse_negatives(column)
            known = rows.having(column)[::-1]
            file_rows[rows.day_places[known], places[stock.upper()]] = known
        fields[field][:, places[stock.upper()]] = values
    notes = (
        [f"Left out, as volumes or text and not stocks: {some_of(left_out)}."] if left_out else []
    )
    return PriceGrid(rows.days, symbols, fields, rows.keys(), file_rows, notes)


def _not_stocks(cause: str) -> str:
    return f"{cause}; say which columns are stocks with --stocks ('*' for all){NOT_PRICES}"


def _named_stocks(table: Table, patterns: tuple[str, ...], columns: list[str]) -> list[str]:
    named = table.require([name for name in patterns if not set(name) & set("*?[")])
    keys = list(map(column_key, patterns))
    return [c for c in columns if c in named or any(fnmatchcase(column_key(c), k) for k in keys)]


def _refuse_one_stock(table: Table, options: DataOptions, columns: list[str]) -> None:
    # LOW and OPEN are stocks, but no stock is called Close.
    fields = set(filter(None, map(names.field_of, columns)))
    if options.price or fields & CLOSES or fields >= {"open", "high", "low"}:
        raise table.error(
            "it has one stock's prices and no column of stock names; name one with --symbol, or "
            f"give a folder with a file for each of two stocks or more{NOT_PRICES}"
        )


def _checked_shape(table: Table, days: np.ndarray, symbols: list[str]) -> tuple[int, int]:
    if len(days) * len(symbols) > MAX_CELLS:
        raise table.error(
            f"{len(days):,} days of {len(symbols):,} stocks pass the limit of {MAX_CELLS:,} prices"
        )
    return len(days), len(symbols)


class _Rows:
    """A price file's rows. `fields` says what each column of numbers holds."""

    def __init__(
        self,
        table: Table,
        options: DataOptions,
        day: str | None,
        fields: Mapping[str, str],
        *keys: str,
    ) -> None:
        self._table, self._day, self._keys = table, day or table.columns[0], keys
        if len({self._day, *keys, *fields}) < 1 + len(keys) + len(fields):
            raise table.error("one column is named for two roles, such as the stock and the price")
        volumes = [column for column, field in fields.items() if field.endswith("volume")]
        wanted = dict.fromkeys(fields, pl.Float64) | dict.fromkeys([*volumes, self._day, *keys])
        frame, self._lines, *_ = table.read(wanted)
        self._frame = frame.with_columns(
            *(self._with_multiples(frame[column]) for column in volumes),
            pl.col(names.called(names.SIGNED_CLOSES, fields)).abs(),
        )
        dates, seconds = parse_days(table, frame[self._day], self._lines, options.date_order)
        if dates.min() >= FIRST_CALENDAR_DAY:
            dates = _local_dates(dates, seconds)
        elif day is None or is_saved_index(day):
            raise table.error(f"found no column of dates; name it with --day{NOT_PRICES}")
        self.days, self.day_places = np.unique(dates, return_inverse=True)

    def stocks(self, column: str | None) -> tuple[list[str], np.ndarray]:
        """The stocks as they are most often spelled, and each row's place among them."""
        if isinstance(self._table, FolderTable) and not column:
            given = self._table.file_names(self._lines)
        else:
            given = self._frame[column or ""].cast(pl.String).str.strip_chars().fill_null("")
        missing = (given == "").to_numpy()
        self._table.refuse(missing, self._lines, given.name, "the stock's name is missing")
        rows = pl.DataFrame({"given": given, "day": self.day_places})
        usual = rows["given"].value_counts().sort(-pl.col("count").cast(int), "given")["given"]
        plain = usual.str.normalize("NFKC").str.to_uppercase().str.strip_suffix(".")
        rows = rows.with_columns(key=given.replace_strict(usual, plain))
        # Two spellings are two stocks only if both trade on one day, as BCPC and BCpC do.
        if not plain.is_unique().all():
            are_two = pl.struct("given", "day").n_unique() > pl.col("day").n_unique()
            rows = rows.with_columns(
                key=pl.when(are_two.over("key")).then("given").otherwise("key")
            )
        named = usual.to_frame("given").join(rows.unique("given"), "given", maintain_order="left")
        symbols = named.unique("key", keep="first").sort("key")["given"].to_list()
        return symbols, rows["key"].rank("dense").to_numpy().astype(np.int64) - 1

    def keys(self) -> pl.DataFrame:
        """The day and any stock column. A day column that has no name is called `date`."""
        keys = [as_written(self._table, self._frame[name]) for name in (self._day, *self._keys)]
        is_unnamed = is_saved_index(self._day) or self._day.startswith("(")
        return pl.DataFrame([keys[0].alias("date") if is_unnamed else keys[0], *keys[1:]])

    def having(self, column: str) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self._frame[column].to_numpy()))

    def spread(self, column: str, cells: np.ndarray, n_cells: int, what: str) -> np.ndarray:
        """Put each row's value in its cell. Rows may share a cell unless their values differ."""
        values, result = self._frame[column].to_numpy(), np.full(n_cells, np.nan)
        known = self.having(column)
        result[cells[known[::-1]]] = values[known[::-1]]
        for row in known[result[cells[known]] != values[known]][:1]:
            earlier = self._table.place(self._lines[known[cells[known] == cells[row]][0]])
            cause = f"{earlier} has the same {what} and another value, and daily prices have one"
            raise self._table.error(cause + NOT_PRICES, self._lines[row], column)
        return result

    def refuse_negatives(self, column: str) -> None:
        """A few are a vendor's faults, and count as missing. Many are returns, and not prices."""
        values = self._frame[column].to_numpy()
        if (values < 0).sum() > max(1, 0.2 * np.isfinite(values).sum()):
            cause = f"the price is often negative{NOT_PRICES}"
            self._table.refuse(values < 0, self._lines, column, cause)

    def _with_multiples(self, volume: pl.Series) -> pl.Series:
        """Numbers, from such as 4.36M."""
        scale: float | pl.Series = 1.0
        if volume.dtype == pl.String:
            text = volume.str.strip_chars()
            letter = text.str.extract(r"\d\s*([kKmMbB])$").str.to_uppercase()
            scale = letter.replace_strict(_MULTIPLES, default=1.0)
            volume = text.str.head(-1).zip_with(letter.is_not_null(), text)
        return (self._table.numbers(volume, self._lines).cast(pl.Float64) * scale).round(6)


def _local_dates(dates: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """In UTC, an eastern exchange's midnight falls on the day before, and would look ahead.

    Among rows of other exchanges, such rows show themselves by running from Sunday to Thursday.
    """
    is_late = seconds >= _NOON
    if is_late.all() or not is_late.any():
        return dates
    late = pl.Series(dates[is_late]).cast(pl.String).str.to_date("%Y%m%d")
    if _SUNDAY in late.dt.weekday() and _FRIDAY not in late.dt.weekday():
        dates = dates.copy()
        dates[is_late] = late.dt.offset_by("1d").dt.to_string("%Y%m%d").cast(pl.Int64).to_numpy()
    return dates
