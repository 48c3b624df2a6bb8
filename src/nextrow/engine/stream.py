"""Serving a bundle: one row in, one action out."""

from __future__ import annotations

import math
from typing import Any, Mapping

import numpy as np

from .columns import ColumnPicker, category_codes, has_names
from .decision import Decision
from .errors import NextrowError
from .lowering import Tables
from .machine import Machine

# A bundle's routes: the score and its bound, each forwards and then backwards.
_SCORE, _BOUND = 0, 2


class Stream:
    """A bundle with the state that its causal transforms have built from the rows so far.

    Give each row once, in time order, through any of the methods. Features are an array in the
    order of `Bundle.features`, or a frame, series or dict that has those names.
    """

    reads_labels = False

    def __init__(
        self, tables: Tables, schema: Mapping[str, Any], decision: Decision, after: Stream | None
    ) -> None:
        features, codes = schema["features"], category_codes(schema)
        self._machine, self._pick = Machine(tables), ColumnPicker(features, codes)
        defaults = {"weight": 1.0} if schema.get("weight") == "1" else {}
        self._pick_all = ColumnPicker([*features, "date", "weight"], codes, defaults)
        self._threshold, self._backwards = decision.threshold, False
        self._decision = None if decision.kind == "trade" else decision
        self._day = -math.inf
        if after:
            self.recall(after.memory())

    def memory(self) -> dict[str, Any]:
        """All that it remembers. It is no copy, and changes with the next row."""
        return {"machine": self._machine.memory(), "day": self._day}

    def recall(self, memory: dict[str, Any]) -> None:
        """Go on from the `memory` of a stream of the same bundle."""
        self._machine.recall(memory["machine"])
        self._day = memory["day"]

    def step(self, features: Any, date: float | None = None, weight: float | None = None) -> Any:
        """Return 1 to trade the row, or 0 to pass. It runs only the members that it must.

        A bundle with another decision than trading gives that decision's answer. A row with names,
        such as Kaggle's `test_df`, may hold its own `date` and `weight`.
        """
        if date is None or weight is None:
            if date is not None or weight is not None or not has_names(features):
                raise NextrowError("give both a date and a weight, or a row that has those columns")
            row = self._pick_all(features).ravel()
            return self.step(row[:-2], row[-2], row[-1])
        if self._decision is not None:
            return self._decision.answers([self.score(features, date)], weight).item()
        if weight > 0:
            return int(self._answer(features, date, _BOUND) >= self._threshold)
        if weight != 0:
            raise NextrowError(f"the weight is {weight}; it must be zero or more")
        self._check_order(date, self._day)
        self._machine.observe_one(self._pick(features), date)
        self._day = date
        return 0

    def score(self, features: Any, date: float) -> float:
        """Return the blended score of the row."""
        return self._answer(features, date, _SCORE)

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

    def _answer(self, features: Any, date: float, route: int) -> float:
        self._check_order(date, self._day)
        # Each row starts with the members that the last one ended on, which are still in cache.
        self._backwards = not self._backwards
        answer = self._machine.answer_one(self._pick(features), date, route + self._backwards)
        self._day = date
        return answer.item()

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
