"""How far labels look ahead, as their overlap with each symbol's earlier labels shows it.

Labels that each sum h steps of noise share h - k of them at a distance of k. So their correlation
falls along a line, and reaches zero at h. A model that is shown a label which overlaps the one it
must predict finds skill in noise.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from nextrow.datasets.store import DayStore, release

_MOST_ROWS, _LEAST_DAYS = 1_000_000, 15
_LEAST_CORRELATION, _LEAST_ERRORS = 0.2, 3.0


class Overlap(NamedTuple):
    """A label that correlates with the same symbol's earlier ones.

    Attributes
    ----------
    correlation : float
        At the distance that was asked about.
    reach : float
        The distance at which it is gone, in days or steps. It is infinite if it never is.
    """

    label: str
    correlation: float
    reach: float

    @property
    def safe_reach(self) -> int:
        """With a margin, since a reach that is too short leaks and one too long costs little."""
        return 1 + math.ceil(1.25 * (self.reach - 1) - 0.3)


class _Series(NamedTuple):
    """Labels less their symbol's mean, by symbol and then by time.

    Each place has the label that opens it and the one that closes it. A step's are the same.
    """

    opening: np.ndarray
    closing: np.ndarray
    symbol: np.ndarray
    moment: np.ndarray
    is_coarse: bool = False

    def correlation(self, distance: int) -> tuple[float, float]:
        """Between each opening and the closing so far before it, and the standard error."""
        later = distance + np.flatnonzero(self.symbol[distance:] == self.symbol[:-distance])
        x, y = self.opening[later], self.closing[later - distance]
        if not (size := math.sqrt(np.square(x).sum() * np.square(y).sum())):
            return 0.0, 0.0
        # The symbols of one moment move together, so they count as one observation.
        correlation = float((x * y).sum() / size)
        surprises = np.bincount(self.moment[later], x * (y - correlation * y.std() / x.std() * x))
        error = math.sqrt(np.square(surprises).sum()) / size
        if self.is_coarse:  # the signs of two normal values correlate as the arcsine of theirs
            angle = correlation * math.pi / 2
            return math.sin(angle), error * math.cos(angle) * math.pi / 2
        return correlation, error


def find_overlaps(store: DayStore, unit: str = "days", distance: int = 1) -> list[Overlap]:
    """The labels that still overlap those of `distance` days or steps before, the longest first.

    By days, a day's first label is held against an earlier day's last.
    """
    if len(store.days) < (_LEAST_DAYS if unit == "days" else 1):
        return []
    rows, symbol = _by_symbol(store)
    days = np.searchsorted(store.days, store.date[rows])
    moment, found = days if unit == "days" else store.step_of(rows), []
    for j, label in enumerate(store.schema.returns):
        series = _series(store.returns[rows, j], symbol, moment)
        overlap = _overlap(label, series.correlation, distance, int(moment.max()) // 4)
        if not overlap and store.symbol is None and unit == "days":
            overlap = next(_of_daily_means(store, j, distance), None)
        found += [overlap] if overlap else []
    release(store.returns)
    return sorted(found, key=lambda overlap: -overlap.reach)


def undeclared_overlap(store: DayStore) -> str | None:
    """What is wrong, if a label looks further ahead than the store's schema allows for."""
    reveal, horizon = store.schema.reveal, store.schema.horizon
    n, unit = reveal or (max(horizon, 1) + (len(store.step_starts) > len(store.day_starts)), "days")
    shown = store.schema.labels if reveal else store.schema.returns
    for overlap in find_overlaps(store, unit, n):
        if overlap.label in shown:
            return describe(overlap, n, unit)
    return None


def describe(overlap: Overlap, n: int, unit: str) -> str:
    before = f"{n} {unit if n > 1 else unit[:-1]} before"
    reach = f"about {overlap.reach:.0f} {unit}" if overlap.reach < math.inf else "very far"
    return (
        f"the label {overlap.label!r} has a correlation of {overlap.correlation:.2f} with its own "
        f"value {before}, so it seems to look {reach} ahead"
    )


def _by_symbol(store: DayStore) -> tuple[np.ndarray, np.ndarray]:
    """Rows by symbol, and their symbols. Of a large store, those of some symbols only."""
    symbol = store.symbol
    if symbol is None:
        # A table that stacks its symbols mostly has them in the same order each day.
        symbol = np.arange(len(store)) - np.repeat(store.day_starts[:-1], np.diff(store.day_starts))
    distinct = np.unique(symbol[:: 1 + len(store) // _MOST_ROWS])
    chosen = distinct[:: 1 + len(store) // _MOST_ROWS]
    rows = np.flatnonzero(np.isin(symbol, chosen))
    rows = rows[np.argsort(symbol[rows], kind="stable")]
    return rows, np.searchsorted(chosen, symbol[rows])


def _series(label: np.ndarray, symbol: np.ndarray, moment: np.ndarray) -> _Series:
    known = ~np.isnan(label)
    label, symbol, moment = label[known], symbol[known], moment[known]
    if not len(label):
        return _Series(label, label, symbol, moment)
    sample = label[:: 1 + len(label) // 50_000]
    label = label.clip(*np.quantile(sample, [0.005, 0.995]))
    is_new = np.append(True, (symbol[1:] != symbol[:-1]) | (moment[1:] != moment[:-1]))
    firsts, lasts = np.flatnonzero(is_new), np.flatnonzero(np.append(is_new[1:], True))
    symbol, counts = symbol[firsts], np.maximum(np.bincount(symbol[firsts]), 1)
    opening, closing = (
        values - (np.bincount(symbol, values) / counts)[symbol]
        for values in (label[firsts], label[lasts])
    )
    return _Series(opening, closing, symbol, moment[firsts], len(np.unique(sample)) <= 3)


def _of_daily_means(store: DayStore, column: int, distance: int) -> Iterator[Overlap]:
    """Rows with no symbol still share the market's moves. A mean that only drifts is no overlap."""
    label, starts = store.returns[:, column], store.day_starts[:-1]
    counts = np.add.reduceat(~np.isnan(label), starts, dtype=int)
    means = np.add.reduceat(np.nan_to_num(label), starts) / np.where(counts, counts, np.nan)
    series = _series(means, np.zeros(len(means), int), np.arange(len(means)))
    overlap = _overlap(store.schema.returns[column], series.correlation, distance, len(means) // 16)
    if overlap and overlap.reach < math.inf:
        yield overlap


def _overlap(
    label: str, correlation: Callable[[int], tuple[float, float]], distance: int, farthest: int
) -> Overlap | None:
    nearest, error = correlation(1)
    if nearest < max(_LEAST_CORRELATION, _LEAST_ERRORS * error):
        return None
    asked, error = correlation(distance)
    if distance > 1 and asked < max(0.05, _LEAST_ERRORS * error * math.sqrt(distance)):
        return None
    far = 2
    while far <= max(farthest, 2):
        value, error = correlation(far)
        if value < nearest / 2:
            # Neighbouring labels overlap, so there are fewer observations than it seems.
            value = min(max(value, 0) + error * math.sqrt(far - 1), 0.75 * nearest)
            return Overlap(label, asked, 1 + (far - 1) * nearest / (nearest - value))
        far += 1 + far // 10
    return Overlap(label, asked, math.inf)
