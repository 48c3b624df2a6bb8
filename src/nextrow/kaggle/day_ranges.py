"""The days that a user chooses to replay."""

import re

from nextrow.datasets.store import DayStore
from nextrow.engine.errors import SettingsError

Days = str | int | range | tuple[int, int] | None
_DAY = r"(\d{4}-\d\d-\d\d|\d+)"
_DAY_RANGE = re.compile(rf"{_DAY}?(\s*(?:-|:|\.\.)\s*)?{_DAY}?")


def rows_of_days(store: DayStore, days: Days) -> slice:
    """The rows of "490-499", "490-", 499, range(490, 500) or (490, 499). None means all."""
    if days is None:
        return slice(0, len(store))
    if isinstance(days, range | tuple | list) and len(days):
        if not isinstance(days, tuple) and list(days) != list(range(days[0], days[-1] + 1)):
            raise SettingsError(f"the days {days} must follow one another")
        days = f"{days[0]}-{days[-1]}"
    match = _DAY_RANGE.fullmatch(str(days).strip())
    if not match or not (match[1] or match[3]):
        raise SettingsError(f"cannot read the days {days!r}; write them as 490-499, 490- or 499")
    first, last = match[1], match[3] if match[2] else match[1]
    rows = store.rows(
        int(first.replace("-", "")) if first else store.days[0],
        int(last.replace("-", "")) if last else store.days[-1],
    )
    if rows.stop <= rows.start:
        raise SettingsError(
            f"{store.name}: no rows on days {days}; it has days {store.days[0]}-{store.days[-1]}"
        )
    return rows


def days_before(store: DayStore, row: int, n_days: int) -> int:
    """The first row of the day that is `n_days` before the one that starts at this row."""
    if n_days < 0:
        raise SettingsError(f"warm_days is {n_days}; it must be zero or more")
    return int(store.day_starts[max(int(store.day_starts.searchsorted(row)) - n_days, 0)])
