"""Serving a bundle a time step at a time, with each day's labels on the next morning."""

from __future__ import annotations

import math
from typing import Any, Mapping, NamedTuple, Sequence

import numpy as np

from .columns import DATE_ID, N_SYMBOLS, SYMBOL_ID, TIME_ID, ColumnPicker, lag_name
from .day_log import DayLog
from .errors import NextrowError
from .lowering import Tables
from .machine import Machine
from .online import Evidence, Updates


class Head(NamedTuple):
    """Where a member's frozen answer and basis are in the output, and its weights in the state."""

    answer: int
    basis: slice
    weights: slice


class BatchStream:
    """A bundle with its transforms' state, and with what it has learned from labels so far.

    Give each time step once, whole and in order. One thread at a time may use a stream.

    Attributes
    ----------
    frozen : array
        What the bundle would have answered to the latest rows, had it learned nothing.
    """

    def __init__(
        self,
        tables: Tables,
        heads: Mapping[int, Head],
        features: Sequence[str],
        labels: Sequence[str],
        updates: Updates | None,
        after: BatchStream | None,
    ) -> None:
        self._machine, self._heads, self._updates = Machine(tables), heads, updates
        self._pick, self._n_labels = ColumnPicker(features), len(labels)
        self._pick_test = ColumnPicker([DATE_ID, TIME_ID, SYMBOL_ID, "weight", *features])
        self._pick_lags = ColumnPicker([TIME_ID, SYMBOL_ID, *map(lag_name, labels)])
        self._latest: tuple[float, float] = after._latest if after else (-math.inf, math.inf)
        self._evidence: dict[int, Evidence] = {
            i: Evidence.none(head.basis.stop - head.basis.start) for i, head in heads.items()
        }
        # That of members who are not served is kept too, as they may come back.
        self._evidence.update(after._evidence if after else {})
        self._today = DayLog(tables.d_out)
        self.frozen = np.zeros(0)
        if after:
            self._machine.take_state(after._machine)
        self._set_weights()

    def predict(self, test: Any, lags: Any = None) -> np.ndarray:
        """Kaggle's call: a Polars or pandas frame of one time step, and at a day's start `lags`."""
        values = np.asarray(self._pick_test(test), np.float64)
        if len(values) == 0:
            return np.zeros(0)
        date, time = values[0, :2]
        if (values[:, :2] != values[0, :2]).any():
            raise NextrowError(f"a batch must have one {DATE_ID} and one {TIME_ID}, and no nulls")
        if lags is not None:
            if date == self._latest[0]:
                raise NextrowError(
                    f"lags came in the middle of day {date:.0f}, and not at its start"
                )
            past = np.asarray(self._pick_lags(lags), np.float64)
            self.learn(past[:, 0], past[:, 1], past[:, 2:])
        return self.step(values[:, 4:], date, time, values[:, 2], values[:, 3])

    def step(self, features: Any, date: float, time: Any, symbol: Any, weight: Any) -> np.ndarray:
        """Predict a time step's rows. With a `time` for each row, several steps of one day."""
        if np.shape(weight) not in ((), (len(symbol),)):
            raise NextrowError(f"there are {len(symbol)} symbols, but {np.size(weight)} weights")
        outputs = self.outputs(features, date, time, symbol)
        if self._heads:
            self._today.add(time, symbol, weight, outputs)
        # A member that overflowed must not cost the submission, and zero claims nothing.
        answers = outputs[:, -2:].astype(np.float64)
        answers[~np.isfinite(answers)] = 0
        self.frozen = answers[:, 0]
        return answers[:, -1].copy()

    def outputs(self, features: Any, date: float, time: Any, symbol: Any) -> np.ndarray:
        """Each head's answer and basis, then the frozen and the updated blend. Nothing is kept."""
        return self._advance(self._machine.answer, features, date, time, symbol)

    def warm(self, features: Any, date: float, time: Any, symbol: Any) -> None:
        """Bring the transforms' state up to date with rows of one day that need no answer."""
        self._advance(self._machine.observe, features, date, time, symbol)

    def learn(self, time: Any, symbol: Any, labels: Any) -> None:
        """End the day with its labels, (n,) or (n, n_labels), in any order. Some may be missing."""
        labels = np.asarray(labels, np.float64)
        labels = labels[:, None] if labels.ndim == 1 else labels
        if labels.shape != (len(symbol), self._n_labels):
            raise NextrowError(
                f"expected {self._n_labels} labels for each of {len(symbol)} rows, got shape "
                f"{labels.shape}"
            )
        self._machine.show_labels(time, symbol, labels)
        self._latest = self._latest[0], math.inf
        if self._updates and len(labels):
            self._update(self._updates.half_life, _row_keys(time, symbol), labels[:, 0])
        self._today.clear()

    def _update(self, half_life: float, keys: np.ndarray, labels: np.ndarray) -> None:
        order, parts = np.argsort(keys, kind="stable"), list(self._today.parts())
        if not parts:
            return
        evidence = {i: earlier.faded(half_life) for i, earlier in self._evidence.items()}
        for time, symbol, weight, outputs in parts:
            wanted = _row_keys(time, symbol)
            found = order[np.searchsorted(keys, wanted, sorter=order).clip(max=len(keys) - 1)]
            label = np.where(keys[found] == wanted, labels[found], np.nan)
            for i, head in self._heads.items():
                part = Evidence.of(outputs[:, head.basis], label - outputs[:, head.answer], weight)
                evidence[i] = evidence[i].plus(part)
        self._evidence = evidence
        self._set_weights()

    def _set_weights(self) -> None:
        for i, head in self._heads.items():
            if self._updates:
                self._machine.state[head.weights] = self._evidence[i].solve(self._updates.ridge)

    def _advance(self, run: Any, features: Any, date: float, time: Any, symbol: Any) -> Any:
        times = np.full(len(symbol), time, np.float64)
        if len(times) == 0:
            raise NextrowError("a time step needs at least one row")
        (day, last_time), first = self._latest, (date, times[0])
        in_order = np.ndim(time) == 0 or (times[1:] >= times[:-1]).all()
        if not (first > self._latest and in_order):
            before = "its labels" if last_time == math.inf else f"time {last_time:.0f}"
            raise NextrowError(
                f"day {date:.0f}, time {times[0]:.0f} came after day {day:.0f}, {before}; a stream "
                "takes each time step once, whole and in order"
                if in_order
                else f"the times of day {date:.0f} are not in order"
            )
        if date != day and last_time != math.inf:
            # That day's labels never came.
            self.learn(np.zeros(0), np.zeros(0), np.zeros((0, self._n_labels)))
        result = run(self._pick(features), np.full(len(times), date), times, symbol)
        self._latest = date, times[-1]
        return result


def _row_keys(time: Any, symbol: Any) -> np.ndarray:
    return np.asarray(time, np.int64) * N_SYMBOLS + np.asarray(symbol, np.int64)
