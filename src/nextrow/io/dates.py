"""Turn a column of days into integers. A calendar date becomes YYYYMMDD."""

from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from nextrow.io.days import FIRST_CALENDAR_DAY
from nextrow.io.table import Table

DateOrder = Literal["dmy", "mdy", "ymd"]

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
    if isinstance(values.dtype, pl.Datetime):
        values = values.dt.replace_time_zone(None)
    if values.dtype in (pl.Date, pl.Datetime):
        table.refuse(values.is_null().to_numpy(), lines, values.name, "the date is missing")
        seconds = values.cast(pl.Datetime("us")).dt.time().cast(pl.Int64) / 1e9
        return Days(_as_number(values), seconds.to_numpy())
    if values.dtype.is_temporal() or isinstance(values.dtype, pl.Extension):
        raise table.error(f"it holds {values.dtype}, and not days", column=values.name)
    if not values.dtype.is_numeric():
        values = values.cast(pl.String).str.strip_chars()
    if values.dtype.is_numeric() or values[:100].cast(pl.Float64, strict=False).count() > 0:
        numbers = table.whole_numbers(values, lines)
        cause = "that looks like a Unix time and not a day; convert it to a date or a timestamp"
        table.refuse(numbers >= 10**8, lines, values.name, cause)
        if numbers.max() < 10**6 or (order in (None, "ymd") and _are_calendar_days(numbers)):
            return Days(numbers, np.zeros(len(values)))
        digits = pl.Series(values.name, numbers).cast(pl.String).str.zfill(8)
        values = digits.str.replace(r"^(\d\d)(\d\d)", "$1-$2-")

    table.refuse((values.fill_null("") == "").to_numpy(), lines, values.name, "the date is missing")
    spellings = values.unique(maintain_order=True)
    which = values.replace_strict(spellings, np.arange(len(spellings))).to_numpy()
    readings = {
        name: _read_dates(spellings, name) for name in ([order] if order else ["dmy", "mdy", "ymd"])
    }
    complete = [dates for dates in readings.values() if not dates.has_nulls()]
    # Most two-digit years also read as days. Year first is a rival only if it packs dates closer.
    if (
        len(complete) > 1
        and complete[-1] is readings["ymd"]
        and _span(complete[-1]) >= _span(complete[0])
    ):
        complete.pop()

    def stop(spelling: int, cause: str) -> None:
        table.refuse(which == spelling, lines, values.name, f"{spellings[spelling][:40]!r} {cause}")

    if not complete:
        nearest = min(readings.values(), key=pl.Series.null_count)
        stop(nearest.is_null().arg_true()[0], "is not a day number, or a date like the others")
    for spelling in (complete[0] != complete[-1]).arg_true()[:1]:
        stop(spelling, "can be read two ways; give --date-order dmy, mdy or ymd")
    return Days(_as_number(complete[0])[which], _read_seconds(spellings)[which])


def _read_dates(spellings: pl.Series, order: str) -> pl.Series:
    text = spellings.str.replace(_TIME, "").str.to_lowercase()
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


def _are_calendar_days(numbers: np.ndarray) -> bool:
    distinct = pl.Series(numbers).unique()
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
