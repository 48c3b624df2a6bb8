"""Serving a bundle: one row in, one action out."""

from __future__ import annotations

import math
from typing import Any, Sequence

import numpy as np

from .columns import ColumnPicker
from .errors import NextrowError
from .machine import Machine


class Stream:
    """A bundle with the state that its causal transforms have built from the rows so far.

    Give each row once, in time order, through any of the methods. Features are an array in the
    order of `Bundle.features`, or a frame, series or dict that has those names.

    Attributes
    ----------
    last_score : float
        The score behind the latest `step`. NaN if the row's weight was zero.
    """

    def __init__(self, machine: Machine, features: Sequence[str], threshold: float) -> None:
        self._machine, self._pick, self._threshold = machine, ColumnPicker(features), threshold
        self._day = -math.inf
        self.last_score = math.nan

    def step(self, features: Any, date: float, weight: float) -> int:
        """Return 1 to trade the row, or 0 to pass."""
        if weight > 0:
            self.last_score = self.score(features, date)
            return int(self.last_score >= self._threshold)
        if weight != 0:
            raise NextrowError(f"the weight is {weight}; it must be zero or more")
        self._check_order(date, self._day)
        self._machine.observe_one(self._pick(features), date)
        self._day, self.last_score = date, math.nan
        return 0

    def score(self, features: Any, date: float) -> float:
        """Return the blended score of the row."""
        self._check_order(date, self._day)
        score = self._machine.answer_one(self._pick(features), date).item()
        self._day = date
        return score

    def scores(self, features: Any, date: Any) -> np.ndarray:
        """The batch form of `score`, with identical results."""
        last = self._last_of(date)
        scores = self._machine.answer(self._pick(features), date)[:, 0]
        self._day = last
        return scores.astype(np.float64)

    def warm(self, features: Any, date: Any) -> None:
        """Bring the state up to date with rows that need no answer."""
        last = self._last_of(date)
        self._machine.observe(self._pick(features), date)
        self._day = last

    def _last_of(self, date: Any) -> float:
        days = np.append(self._day, date)
        for place in np.flatnonzero(~(np.diff(days) >= 0))[:1]:
            self._check_order(days[place + 1], days[place])
        return float(days[-1])

    @staticmethod
    def _check_order(day: float, before: float) -> None:
        if not day >= before:
            raise NextrowError(
                f"day {day:.0f} came after day {before:.0f}; a stream takes rows in time order, "
                "so sort them or start a new stream"
            )
