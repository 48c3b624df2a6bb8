"""Turn a column of days into integers. A calendar date becomes YYYYMMDD."""

import re
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from nextrow.io.days import FIRST_CALENDAR_DAY
from nextrow.io.table import Table

DateOrder = Literal["dmy", "mdy", "ymd"]

SECOND = 10**9

_SPREADSHEET_1970 = 25_569  # spreadsheets count days from 1900
_NUMBER = r"^[+-]?\d+([.,]\d*)?([eE]\+?\d+)?$"
_PACKED = r"(19|20)\d\d[01]\d[0-3]\d(\d\d){1,3}"  # such as 202001300930
_TIME = (
    r"(?i)[T\s,]+(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:\.\d+)?))?"
    r"\s*(?<half>[ap]m)?\s*(?:z|utc|[+-]\d\d:?\d\d)?$"
)
_MONTH_NAMES = "jan feb mar apr may jun jul aug sep oct nov dec"
# Each spelling: its shape once separators are dashes, its format, and the order that it implies.
_SPELLINGS = [
    (r"\d{4}-\d\d?-\d\d?", "%Y-%m-%d", None),
    (r"\d{4}-[a-z]{3}-\d\d?", "%Y-%b-%d", None),
    (r"\d\d?-[a-z]{3}-\d{4}", "%d-%b-%Y", None),
    (r"\d\d?-[a-z]{3}-\d\d", "%d-%b-%y", None),
    (r"[a-z]{3}-\d\d?-\d{4}", "%b-%d-%Y", None),
    (r"[a-z]{3}-\d\d?-\d\d", "%b-%d-%y", None),
    (r"\d\d?-\d\d?-\d{4}", "%d-%m-%Y", "dmy"),
    (r"\d\d?-\d\d?-\d\d", "%d-%m-%y", "dmy"),
    (r"\d\d?-\d\d?-\d{4}", "%m-%d-%Y", "mdy"),
    (r"\d\d?-\d\d?-\d\d", "%m-%d-%y", "mdy"),
    (r"\d\d-\d\d-\d\d", "%y-%m-%d", "ymd"),
]


class Days(NamedTuple):
    day: np.ndarray
    second: np.ndarray  # the time of day, which orders a day's rows; 0 if the file has none


def parse_days(
    table: Table, values: pl.Series, lines: np.ndarray, order: DateOrder | None = None
) -> Days:
    """Days are taken as written: a time zone never moves a row to another date."""
    if values.dtype in (pl.Time, pl.Duration, pl.Binary, pl.Extension) or values.dtype.is_nested():
        raise table.error(f"it holds {values.dtype}, and not days", column=values.name)
    if not values.dtype.is_numeric() and not values.dtype.is_temporal():
        values = values.cast(pl.String).str.strip_chars()
    if values.dtype.is_numeric() or values[:100].cast(pl.String).str.contains(_NUMBER).any():
        values = _from_numbers(table, values, lines, order)
    if values.dtype.is_integer():
        return Days(values.to_numpy(), np.zeros(len(values)))
    table.refuse(values.is_null().to_numpy(), lines, values.name, "the date is missing")
    if values.dtype == pl.String:
        return Days(_as_number(_from_text(table, values, lines, order)), _read_seconds(values))
    times = values if values.dtype == pl.Datetime else values.cast(pl.Datetime)
    return Days(_as_number(times), times.dt.time().cast(pl.Int64).to_numpy() / SECOND)


def unix_unit(time: float) -> int:
    """Nanoseconds in the unit of a Unix time: a second, or a thousandth, and so on."""
    return next((unit for unit in (SECOND, 10**6, 10**3) if time < 10**20 // unit), 1)


def unix_times(table: Table, values: pl.Series, lines: np.ndarray) -> np.ndarray:
    """Nanoseconds since 1970, from Unix times of any one unit."""
    if values.dtype == pl.String and not (exact := values.cast(int, strict=False)).has_nulls():
        values = exact
    refuse_rounded(table, values, lines)
    numbers = table.numbers(values, lines).to_numpy()
    unit = unix_unit(np.nan_to_num(numbers[0]))
    is_good = (numbers >= 10**17 // unit) & (numbers < 9 * 10**18 // unit)
    cause = "it must be a Unix time like the others, or a date and time"
    table.refuse(~is_good, lines, values.name, cause)
    if numbers.dtype.kind == "f":
        return np.rint(numbers * (unit / 1000)).astype(np.int64) * 1000
    return numbers.astype(np.int64, copy=False) * unit


def refuse_rounded(table: Table, values: pl.Series, lines: np.ndarray) -> None:
    """A spreadsheet saves six digits of a long number, which merges ids and stops the clock."""
    if values.dtype == pl.String:
        is_short = values.str.contains(r"^\d([.,]\d{1,5})?[Ee]\+\d\d$").fill_null(False).to_numpy()
        cause = "a spreadsheet has rounded it, as in 1.43044E+12; use the file as it first was"
        table.refuse(is_short & (2 * is_short.sum() > len(is_short)), lines, values.name, cause)


def _from_numbers(
    table: Table, values: pl.Series, lines: np.ndarray, order: DateOrder | None
) -> pl.Series:
    """Day numbers stay. Other numbers become times, or text that is to be read as dates."""
    numbers, name = table.numbers(values, lines).cast(pl.Float64).to_numpy(), values.name
    table.refuse(np.isnan(numbers), lines, name, "the value is missing")
    if numbers.min() >= 20_000 and 30_000 <= numbers.max() < 60_000 and name[-2:].lower() != "id":
        seconds = np.rint((numbers - _SPREADSHEET_1970) * 86_400).astype(np.int64)
        return pl.from_epoch(pl.Series(name, seconds))
    if numbers.max() >= 10**8:
        if re.fullmatch(_PACKED, f"{numbers[0]:.0f}"):
            digits = pl.Series(name, numbers).cast(int).cast(pl.String).str.pad_end(14, "0")
            if not (times := digits.str.to_datetime("%Y%m%d%H%M%S", strict=False)).has_nulls():
                return times
        return pl.from_epoch(pl.Series(name, unix_times(table, values, lines)), "ns")
    whole = pl.Series(name, table.whole_numbers(values, lines))
    if numbers.max() < 10**6 or (order in (None, "ymd") and _are_calendar_days(whole)):
        return whole
    return whole.cast(pl.String).str.zfill(8).str.replace(r"^(\d\d)(\d\d)", "$1-$2-")


def _from_text(
    table: Table, values: pl.Series, lines: np.ndarray, order: DateOrder | None
) -> pl.Series:
    """Dates, if just one order of day, month and year reads them all."""
    text = values.str.replace(_TIME, "")
    spellings = text.unique(maintain_order=True)
    which = text.replace_strict(spellings, np.arange(len(spellings))).to_numpy()
    readings = {
        name: _read_dates(spellings, name) for name in ([order] if order else ["dmy", "mdy", "ymd"])
    }
    complete = [dates for dates in readings.values() if not dates.has_nulls()]
    # Most two-digit years also read as days. Year first is a rival only if it packs dates closer.
    if len(complete) > 1 and complete[-1] is readings["ymd"]:
        complete = complete if _span(complete[-1]) < _span(complete[0]) else complete[:-1]

    def stop(spelling: int, cause: str) -> None:
        table.refuse(which == spelling, lines, values.name, f"{spellings[spelling][:40]!r} {cause}")

    if not complete:
        nearest = min(readings.values(), key=pl.Series.null_count)
        stop(nearest.is_null().arg_true()[0], "is not a day number, or a date like the others")
    for spelling in (complete[0] != complete[-1]).arg_true()[:1]:
        stop(spelling, "can be read two ways; give --date-order dmy, mdy or ymd")
    return complete[0].gather(which)


def _read_dates(spellings: pl.Series, order: str) -> pl.Series:
    text = spellings.str.to_lowercase()
    text = text.str.replace(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[,.\s]+", "")
    text = text.str.replace(rf"({_MONTH_NAMES.replace(' ', '|')})[a-z]*", "$1")
    text = text.str.replace_all(r"[\s./,-]+", "-")
    attempts = [
        pl.when(pl.first().str.contains(f"^{shape}$")).then(
            pl.first().str.to_date(form, strict=False)
        )
        for shape, form, implied in _SPELLINGS
        if implied in (None, order)
    ]
    date, is_short = pl.coalesce(attempts), ~pl.first().str.contains(r"\d{4}")
    last_century = pl.when(is_short & (date.dt.year() > 2050)).then(date.dt.offset_by("-100y"))
    return text.to_frame().select(last_century.otherwise(date)).to_series()


def _span(dates: pl.Series) -> int:
    return int(np.ptp(dates.to_physical().to_numpy()))


def _are_calendar_days(numbers: pl.Series) -> bool:
    distinct = numbers.unique()
    is_date = distinct.cast(pl.String).str.to_date("%Y%m%d", strict=False).is_not_null()
    return bool((is_date & (distinct >= FIRST_CALENDAR_DAY)).all())


def _read_seconds(spellings: pl.Series) -> np.ndarray:
    parts = spellings.str.extract_groups(_TIME).struct.unnest()
    hour, minute, second = (
        parts[name].cast(pl.Float64).fill_null(0).to_numpy()
        for name in ("hour", "minute", "second")
    )
    half = parts["half"].str.to_lowercase().fill_null("").to_numpy()
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "pm"))
    return 3600 * hour + 60 * minute + second


def _as_number(dates: pl.Series) -> np.ndarray:
    year, month, day = (
        part.cast(pl.Int64) for part in (dates.dt.year(), dates.dt.month(), dates.dt.day())
    )
    return (10_000 * year + 100 * month + day).to_numpy()
