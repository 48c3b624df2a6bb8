"""Turn a column of times into nanoseconds since 1970. A time with no zone is taken as UTC."""

from contextlib import suppress

import numpy as np
import polars as pl

from nextrow.io.dates import SECOND, DateOrder, parse_days, unix_times
from nextrow.io.table import Table


def parse_instants(
    table: Table,
    values: pl.Series,
    lines: np.ndarray,
    order: DateOrder | None,
    *,
    allow_counts: bool = False,
) -> np.ndarray:
    """From Unix times of any unit, or from dates with times.

    `allow_counts` lets numbers that are too small for Unix times stand, where only order matters.
    """
    if values.dtype in (pl.Datetime, pl.Date):
        table.refuse(values.is_null().to_numpy(), lines, values.name, "the time is missing")
        return values.dt.epoch("ns").to_numpy()
    if values.dtype == pl.String and values[:1].str.contains(r":|\d[-/]\w|\.\d+\.").any():
        return parse_dated_times(table, values, lines, order)
    if allow_counts and table.numbers(values, lines).to_numpy().max() < 10**8:
        return table.whole_numbers(values, lines)
    return unix_times(table, values, lines)


def parse_dated_times(
    table: Table, text: pl.Series, lines: np.ndarray, order: DateOrder | None
) -> np.ndarray:
    """From dates in any spelling, with or without a time of day."""
    # Polars reads ISO times at once, but it would take the 17 of 17-04-21 for a year.
    if text.dtype == pl.String and text[:1].str.contains(r"^\d{4}-").any() and not text.has_nulls():
        with suppress(pl.exceptions.PolarsError):
            times = text.str.to_datetime(time_unit="ns", time_zone="UTC", cache=False)
            return times.dt.epoch("ns").to_numpy()
    day, second = parse_days(table, text, lines, order)
    is_odd = (day < 19700101) | (day > 22000101)
    table.refuse(is_odd, lines, text.name, "it must be a date, such as 2021-04-17")
    midnights = pl.Series(day).cast(pl.String).str.to_date("%Y%m%d").dt.epoch("ns")
    zone = text.cast(pl.String).str.extract_groups(r":\d.*([+-])(\d\d):?(\d\d)\s*$").struct.unnest()
    sign, hours, minutes = (part.fill_null("0") for part in zone)
    ahead = (sign + "1").cast(int) * (3600 * hours.cast(int) + 60 * minutes.cast(int))
    return midnights.to_numpy() + nanoseconds(second - ahead.to_numpy())


def nanoseconds(seconds: np.ndarray) -> np.ndarray:
    return np.rint(seconds * SECOND).astype(np.int64)
