"""Days as users hand them to a function: numbers, dates, or ISO text."""

from typing import Any

import numpy as np

from nextrow.engine.errors import NextrowError

# From here on, a day's number is a date written as YYYYMMDD.
FIRST_CALENDAR_DAY = 18_000_101


def day_positions(date: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct days in order, and each row's position among them."""
    date = np.asarray(date)
    if date.shape != (n_rows,):
        raise NextrowError(f"there are {n_rows} rows, but the days have shape {date.shape}")
    if date.dtype.kind in "OUSM":
        date = _calendar_days(date)
    if np.isnan(date).any():
        raise NextrowError(f"the day of row {np.isnan(date).argmax()} is missing")
    if (date[1:] < date[:-1]).any():
        return np.unique(date, return_inverse=True)
    starts = np.flatnonzero(np.append(True, date[1:] != date[:-1])[:n_rows])
    return date[starts], np.repeat(np.arange(len(starts)), np.diff(starts, append=n_rows))


def _calendar_days(date: np.ndarray) -> np.ndarray:
    import pandas as pd

    # Other text would sort by its letters, and so put the future before the past.
    try:
        if date.dtype.kind != "M" and str(date[0]).isdigit():
            return date.astype(np.int64)
        stamps = pd.to_datetime(date, format="ISO8601")
    except (ValueError, TypeError):
        raise NextrowError(
            f"days must be numbers, dates or ISO text such as 2021-02-28; the first is {date[0]!r}"
        ) from None
    return stamps.tz_localize(None).to_numpy().astype("datetime64[D]")
