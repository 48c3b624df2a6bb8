"""A tournament's rows in memory, and ways to go through them without a large copy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from nextrow.studies.eras.calendar import EraCalendar

PARTS = ("train", "validation", "test", "live")
TRAIN, VALIDATION, TEST, LIVE = range(4)

_CHUNK_CELLS = 1 << 21


@dataclass(frozen=True, repr=False)
class EraTable:
    """The rows of all files, in their order.

    Attributes
    ----------
    ids : polars Series
        As the files spell them.
    era, part, target : (n,) arrays
        The era's number or `HIDDEN_ERA`; a place in `PARTS`; and from 0 to 1, or NaN.
    features : (n, n_features) array
        int8 if all are whole numbers from 0 to 4, and otherwise float32.
    calendar : EraCalendar
    """

    ids: Any
    era: np.ndarray
    part: np.ndarray
    target: np.ndarray
    features: np.ndarray
    feature_names: list[str]
    calendar: EraCalendar
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.era)

    @property
    def target_name(self) -> str | None:
        return self.calendar.target

    @property
    def is_dated(self) -> bool:
        """Whether a row is known by its ticker and date, as from version 6 on."""
        return self.calendar.layout == "dates"

    @property
    def tournament(self) -> np.ndarray:
        """The rows that a submission answers."""
        return np.flatnonzero(self.part != TRAIN)

    @property
    def latest_live(self) -> np.ndarray:
        rows = np.flatnonzero(self.part == LIVE)
        return rows[self.era[rows] == self.era[rows].max()] if len(rows) else rows

    @property
    def is_binary(self) -> bool:
        return not ((self.target > 0) & (self.target < 1)).any()

    def labelled(self, part: int) -> np.ndarray:
        return np.flatnonzero((self.part == part) & ~np.isnan(self.target))

    def era_names(self, rows: np.ndarray) -> list[int | str]:
        return [self.calendar.name(era) for era in np.unique(self.era[rows])]

    def __repr__(self) -> str:
        counts = zip(np.bincount(self.part), PARTS, strict=False)
        rows = ", ".join(f"{count:,} {name}" for count, name in counts if count)
        return f"{rows} rows; {len(self.feature_names):,} features"


def by_era(era: np.ndarray, rows: np.ndarray) -> dict[int, np.ndarray]:
    """The `rows` of each era, oldest first."""
    rows = rows[np.argsort(era[rows], kind="stable")]
    numbers, starts = np.unique(era[rows], return_index=True)
    return dict(zip(numbers.tolist(), np.split(rows, starts)[1:], strict=True))


def chunks(n_rows: int, width: int) -> Iterator[slice]:
    """Slices of rows that are small enough to hold as floats."""
    size = max(1, _CHUNK_CELLS // width)
    return (slice(start, start + size) for start in range(0, n_rows, size))


def sample(rows: np.ndarray, most: int, seed: int = 0) -> np.ndarray:
    """At most this many of the rows, at random, in their order."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(seed).choice(len(rows), most, replace=False))]


def with_features(function: Callable[..., Any], file: Path, *arguments: Any) -> Any:
    """Call `function(features, *arguments)`. Workers share the file's pages, and copy nothing."""
    return function(np.asarray(np.load(file, mmap_mode="r")), *arguments)
