"""The rows that a metric judges."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np


def step_numbers(day: np.ndarray, time: np.ndarray | None = None) -> np.ndarray:
    """Number the steps of rows in time order from 0. Without times, a day is one step."""
    is_new = np.diff(day, prepend=day[:1]) != 0
    if time is not None:
        is_new |= np.diff(time, prepend=time[:1]) != 0
    return is_new.cumsum()


@dataclass(frozen=True)
class Scored:
    """Rows in time order, each with a label and what was made of it. All are arrays of one length.

    Attributes
    ----------
    day, step : int
        The row's day as the data has it, and its step, numbered from 0.
    weight, label : float
    score, answer : float
        The prediction, and what the decision made of it.
    others : dict
        The table's other labels, by name.
    known : dict
        What was worked out from all but the predictions. Early stopping asks for it every round.
    """

    day: np.ndarray
    step: np.ndarray
    weight: np.ndarray
    label: np.ndarray
    score: np.ndarray
    answer: np.ndarray
    others: Mapping[str, np.ndarray] = field(default_factory=dict)
    known: dict[str, np.ndarray] = field(default_factory=dict, repr=False)

    @classmethod
    def of(
        cls,
        day: Any,
        weight: Any,
        label: Any,
        score: Any,
        answer: Any = None,
        *,
        time: Any = None,
        others: Mapping[str, Any] | None = None,
    ) -> Self:
        """From rows in any order. Those with no label are left out."""
        day, label = np.asarray(day), np.asarray(label, np.float64)
        time = np.zeros(len(day)) if time is None else np.asarray(time)
        rows = np.flatnonzero(~np.isnan(label))
        rows = rows[np.lexsort((time[rows], day[rows]))]

        def kept(values: Any) -> np.ndarray:
            return np.broadcast_to(np.asarray(values, np.float64), len(day))[rows]

        columns = map(kept, (weight, label, score, score if answer is None else answer))
        weight, label, score, answer = columns
        step = step_numbers(day[rows], time[rows])
        rest = {name: kept(values) for name, values in (others or {}).items()}
        return cls(day[rows], step, weight, label, score, answer, rest)

    def __len__(self) -> int:
        return len(self.day)

    def once(self, name: str, work_out: Callable[[], np.ndarray]) -> np.ndarray:
        """A value that no prediction changes, shared with the same rows' other answers."""
        if name not in self.known:
            self.known[name] = work_out()
        return self.known[name]

    @property
    def day_place(self) -> np.ndarray:
        """Each row's place among `days`."""
        return self.once("day_place", lambda: step_numbers(self.day))

    @property
    def days(self) -> np.ndarray:
        return self.once("days", lambda: self.day[_starts(self.day_place)])

    @property
    def step_starts(self) -> np.ndarray:
        """The first row of each step."""
        return self.once("step_starts", lambda: _starts(self.step))

    def answering(self, score: Any, answer: Any = None) -> Self:
        """The same rows with other predictions: one for each, or one for all."""
        score, answer = (
            np.broadcast_to(np.asarray(values, np.float64), len(self))
            for values in (score, score if answer is None else answer)
        )
        return replace(self, score=score, answer=answer)

    def by_day(self, *columns: Any) -> np.ndarray:
        """The (n_days, n_columns) sums of values that each row has."""
        return _sums(self.day_place, columns)

    def by_step(self, *columns: Any) -> np.ndarray:
        """The (n_steps, n_columns) sums of values that each row has."""
        return np.column_stack(
            [
                np.add.reduceat(np.broadcast_to(c, len(self)), self.step_starts, dtype=float)
                for c in columns
            ]
        )

    def steps_by_day(self, *columns: Any) -> np.ndarray:
        """The (n_days, n_columns) sums of values that each step has."""
        return _sums(self.day_place[self.step_starts], columns)

    def each_day(self) -> list[slice]:
        return _slices(self.day_place)

    def each_step(self) -> list[slice]:
        return _slices(self.step)


def _sums(group: np.ndarray, columns: tuple[Any, ...]) -> np.ndarray:
    return np.column_stack([np.bincount(group, np.broadcast_to(c, len(group))) for c in columns])


def _starts(group: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(group, prepend=-1))


def _slices(group: np.ndarray) -> list[slice]:
    starts = _starts(group).tolist()
    return list(map(slice, starts, [*starts[1:], len(group)]))
