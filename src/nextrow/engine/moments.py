"""A live row's day and time, as the numbers that training made of them."""

from __future__ import annotations

import datetime as dt
import re
from typing import Any

import numpy as np

from .errors import NextrowError

_MICROSECOND = dt.timedelta(microseconds=1)
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?")
_FIRST_UNIX_TIME = 10**8


def is_day_number(value: Any) -> bool:
    """Whether it stands for a day as it is. A missing one is left for the stream to refuse."""
    is_number = isinstance(value, (int, float, np.integer, np.floating))
    return value is None or (is_number and not value >= _FIRST_UNIX_TIME)


def day_and_time(value: Any) -> tuple[float, float]:
    """From a day number, date, timestamp, ISO text or Unix time: YYYYMMDD, and microseconds.

    >>> day_and_time("2024-03-01 00:00:02"), day_and_time(1709251202000), day_and_time(7)
    ((20240301, 2000000), (20240301, 2000000), (7, 0))
    """
    if is_day_number(value):
        return value, 0
    stamp = _as_datetime(value)
    midnight = stamp.replace(hour=0, minute=0, second=0, microsecond=0)
    if stamp.tzinfo:  # a day on which the clock is put back has 25 hours
        elapsed = stamp.astimezone(dt.timezone.utc) - midnight.astimezone(dt.timezone.utc)
    else:
        elapsed = stamp - midnight
    return 10_000 * stamp.year + 100 * stamp.month + stamp.day, elapsed // _MICROSECOND


def time_of(value: Any) -> float:
    """A time column's value. Numbers stay, and clocks and timestamps become microseconds.

    >>> time_of("0:01:30"), time_of(dt.time(0, 0, 1)), time_of(540)
    (90000000, 1000000, 540)
    """
    clock = _CLOCK.fullmatch(str(value).strip()) if isinstance(value, (str, dt.time)) else None
    if clock:
        hours, minutes, seconds = (float(part or 0) for part in clock.groups())
        value = dt.timedelta(hours=hours, minutes=minutes, seconds=seconds)
    if isinstance(value, dt.timedelta):
        return value // _MICROSECOND
    is_stamp = isinstance(value, (str, dt.date, np.datetime64))
    return day_and_time(value)[1] if is_stamp else value


def _as_datetime(value: Any) -> dt.datetime:
    if isinstance(value, dt.datetime):
        return value
    if isinstance(value, str):
        text = _ISO.match(value.strip())
        if not text:
            raise NextrowError(
                f"a stream cannot read {value!r} as a day; give a date, a timestamp, or text such "
                "as 2024-03-01 09:30:00"
            )
        value = text[0]
    elif not isinstance(value, (dt.date, np.datetime64)):
        while value >= 10**17:
            value //= 1000
        while value < 10**14:
            value *= 1000
        value = round(value)
    return np.datetime64(value, "us").item()
