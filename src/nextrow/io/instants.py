"""Turn a column of times into nanoseconds since 1970. A time with no zone is taken as UTC."""

import numpy as np
import polars as pl

from nextrow.io.dates import DateOrder, parse_days
from nextrow.io.table import Table

SECOND = 10**9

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
    numbers = table.numbers(values, lines).to_numpy()
    if allow_counts and numbers.max() < 10**8:
        return table.whole_numbers(values, lines)
    unit = unix_unit(np.nan_to_num(numbers[0]))
    is_good = (numbers >= 10**17 // unit) & (numbers < 9 * 10**18 // unit)
    cause = "it must be a Unix time like the others, or a date and time"
    table.refuse(~is_good, lines, values.name, cause)
    if numbers.dtype.kind == "f":
        return np.rint(numbers * (unit / 1000)).astype(np.int64) * 1000
    return numbers.astype(np.int64, copy=False) * unit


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


def refuse_rounded(table: Table, values: pl.Series, lines: np.ndarray) -> None:
    """A spreadsheet saves six digits of a long number, which merges ids and stops the clock."""
    if values.dtype == pl.String:
        is_short = values.str.contains(r"^\d([.,]\d{1,5})?[Ee]\+\d\d$").fill_null(False).to_numpy()
        cause = "a spreadsheet has rounded it, as in 1.43044E+12; use the file as it first was"
        table.refuse(is_short & (2 * is_short.sum() > len(is_short)), lines, values.name, cause)


def unix_unit(time: float) -> int:
    """Nanoseconds in the unit of a Unix time: a second, or a thousandth, and so on."""
    return next((unit for unit in (SECOND, 10**6, 10**3) if time < 10**20 // unit), 1)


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
