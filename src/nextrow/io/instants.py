"""Turn a column of times into nanoseconds since 1970. A time with no zone is taken as UTC."""

import numpy as np
import polars as pl

from nextrow.io.dates import SECOND, DateOrder, parse_days, refuse_rounded, unix_times
from nextrow.io.table import Table

_ISO_FORMS = (
    "%Y-%m-%dT%H:%M:%S%.fZ",
    "%Y-%m-%d %H:%M:%S%.fZ",
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%d %H:%M:%S%.f%#z",
    "%Y-%m-%dT%H:%M:%S%.f%#z",
)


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
    if values.dtype == pl.String and ":" in (values[0] or ""):
        text = values.str.strip_chars()
        if (values := _iso_times(text)).has_nulls():
            return parse_dated_times(table, text, lines, order)
    if values.dtype in (pl.Datetime, pl.Date):
        table.refuse(values.is_null().to_numpy(), lines, values.name, "the time is missing")
        return values.dt.epoch("ns").to_numpy()
    if values.dtype == pl.String:
        if (exact := values.cast(pl.Int64, strict=False)).has_nulls():
            if values[:1].str.contains(r"\d[-/]\w|^\s*\d\d?\.\d\d?\.\d\d(\d\d)?\s*$").any():
                return parse_dated_times(table, values, lines, order)
            refuse_rounded(table, values, lines)
        else:
            values = exact
    if allow_counts and table.numbers(values, lines).to_numpy().max() < 10**8:
        return table.whole_numbers(values, lines)
    return unix_times(table, values, lines)


def parse_dated_times(
    table: Table, text: pl.Series, lines: np.ndarray, order: DateOrder | None
) -> np.ndarray:
    """From dates in any spelling, with or without a time of day."""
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


def _iso_times(texts: pl.Series) -> pl.Series:
    """With null for another spelling than the first row's."""
    for form in _ISO_FORMS:
        if not texts[:1].str.to_datetime(form, strict=False).has_nulls():
            break
    times = texts.str.to_datetime(form, time_unit="ns", strict=False, cache=False)
    # polars would read the 17 of 17-04-21 as a year.
    return times if texts[0][:4].isdigit() else times.clear(len(times))
