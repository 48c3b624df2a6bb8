"""When a label becomes known."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

import numpy as np

# Rows are kept this much longer than they should need to be, for labels that come late.
_DAYS_OF_GRACE = 2


class Reveal(NamedTuple):
    """A row's labels are shown just before the `n`th day, or time step, after its own.

    Only the days and steps that the data has are counted.

    >>> str(Reveal(1, "days")), str(Reveal(12, "steps"))
    ('1 day', '12 steps')
    """

    n: int
    unit: str = "days"

    def __str__(self) -> str:
        return f"{self.n} {self.unit[:-1] if self.n == 1 else self.unit}"


class Timetable:
    """Follows the steps that a stream has seen, to know whose labels are due."""

    def __init__(self, reveal: Reveal | None) -> None:
        n, self._unit = reveal or (1, "never")
        self._days: deque[float] = deque(maxlen=n + _DAYS_OF_GRACE)
        # The day of each of the last n days or steps.
        self._pending: deque[float] = deque([-math.inf], maxlen=n)

    def is_due(self, date: float) -> bool:
        """Whether labels should come before a next step on this day."""
        is_new_day = bool(self._days) and date != self._days[-1]
        return self._unit == "steps" or (self._unit == "days" and is_new_day)

    @property
    def due_date(self) -> float:
        """The day of the rows whose labels come next."""
        return self._pending[0]

    @property
    def oldest_date(self) -> float:
        """The labels of earlier days are no longer expected."""
        return self._days[0]

    def add(self, date: float, times: np.ndarray) -> None:
        """Note some whole steps of one day."""
        if self._unit == "steps":
            self._pending.extend([date] * (1 + np.count_nonzero(times[1:] != times[:-1])))
        if not self._days or date != self._days[-1]:
            self._days.append(date)
            if self._unit == "days":
                self._pending.append(date)
