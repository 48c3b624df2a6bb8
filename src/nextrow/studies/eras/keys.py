"""What tells a tournament's rows apart: an id and its era, or a ticker and its date."""

import numpy as np
import polars as pl

from nextrow.io.dates import parse_days
from nextrow.io.table import Table
from nextrow.studies.eras.calendar import HIDDEN_ERA

TICKER, DATE = "numerai_ticker", "date"
# Columns that say which row it is, and are neither a feature nor a prediction.
KEYS = {"id", "era", "data_type", TICKER, DATE, "composite_figi"}


def is_dated(table: Table) -> bool:
    return bool(table.find(TICKER)) and not table.find("era")


def key_columns(table: Table) -> list[str]:
    return table.require([TICKER, DATE] if is_dated(table) else ["id", "era"])


def read_ids(table: Table, column: pl.Series, lines: np.ndarray) -> pl.Series:
    if column.dtype.is_nested():
        raise table.error(f"it holds {column.dtype}, not ids", column=column.name)
    ids = column.cast(pl.String)
    is_blank = ids.str.strip_chars().fill_null("") == ""
    table.refuse(is_blank.to_numpy(), lines, column.name, "the id is missing")
    return ids.alias("id")


def read_eras(table: Table, column: pl.Series, lines: np.ndarray) -> np.ndarray:
    """Each era's number, as `EraCalendar` counts them."""
    if is_dated(table):
        days = pl.Series(parse_days(table, column, lines).day).cast(pl.String)
        number, expected = days.str.to_date("%Y%m%d", strict=False), "a date such as 2024-01-05"
    else:
        number = tidy(column).str.extract(r"^(?:era[ _]?)?(\d{1,9}|x)(?:\.0+)?$")
        number, expected = number.replace("x", str(HIDDEN_ERA)), "an era such as era1, 0001 or eraX"
    refuse_unread(table, column, number, lines, expected)
    return number.cast(pl.Int64).to_numpy()


def tidy(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).str.strip_chars().str.to_lowercase()


def refuse_unread(
    table: Table, given: pl.Series, read: pl.Series, lines: np.ndarray, expected: str
) -> None:
    for row in read.is_null().arg_true()[:1]:
        value = "an empty cell" if given[row] in (None, "") else repr(str(given[row])[:40])
        raise table.error(f"{value} is not {expected}", lines[row], given.name)
