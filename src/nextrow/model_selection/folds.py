"""Purged splits, as spans of days. A gap counts the days that the data has."""

from typing import NamedTuple

import numpy as np

from nextrow.engine.errors import NextrowError


class Span(NamedTuple):
    """From one day to another, both included."""

    first: int
    last: int

    @classmethod
    def of(cls, days: np.ndarray) -> "Span":
        return cls(int(days[0]), int(days[-1]))

    def holds(self, days: np.ndarray) -> np.ndarray:
        return (days >= self.first) & (days <= self.last)

    def __str__(self) -> str:
        return f"{self.first}-{self.last}"


def purged_folds(
    n_days: int, n_splits: int, gap: int, valid_size: int, train_size: int | None = None
) -> list[tuple[Span, Span]]:
    """(training, validation) positions among the days, oldest fold first.

    Training begins on the first day, or takes only the last `train_size` days before the gap.

    >>> [f"{train} {valid}" for train, valid in purged_folds(500, 3, 10, 33)]
    ['0-390 401-433', '0-423 434-466', '0-456 467-499']
    """
    for name, value, least in (
        ("n_splits", n_splits, 1),
        ("gap", gap, 0),
        ("valid_size", valid_size, 1),
        ("train_size", 1 if train_size is None else train_size, 1),
    ):
        if value < least:
            raise NextrowError(f"{name} is {value}; it must be at least {least}")
    needed = n_splits * valid_size + gap + 1
    if n_days < needed:
        raise NextrowError(
            f"{n_splits} folds of {valid_size} days behind a gap of {gap} need at least {needed} "
            f"days, and there are {n_days}; use fewer or shorter folds"
        )
    starts = range(n_days - n_splits * valid_size, n_days, valid_size)
    return [
        (
            Span(max(0, start - gap - (train_size or n_days)), start - gap - 1),
            Span(start, start + valid_size - 1),
        )
        for start in starts
    ]
