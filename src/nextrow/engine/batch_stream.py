"""Serving a bundle a time step at a time, and learning from labels as they are revealed."""

from __future__ import annotations

import copy
import math
from functools import partial
from typing import Any, Mapping, NamedTuple

import numpy as np

from .columns import DATE_ID, TIME_ID, Codes, ColumnPicker, category_codes
from .errors import NextrowError
from .lowering import Tables
from .machine import Machine
from .model_updates import Tutor
from .online import Evidence, Updates
from .reveal import Reveal, Timetable
from .step_frames import StepFrames
from .stored_schema import shown_labels
from .waiting_rows import WaitingRows

_REMEMBERED = ("symbols", "is_learning", "_timetable", "_latest", "_has_labels", "_label_date")


class Head(NamedTuple):
    """Where a member's frozen answer and basis are in the output, and its weights in the state."""

    answer: int
    basis: slice
    weights: slice


class BatchStream:
    """A bundle with its transforms' state, and with what it has learned from labels so far.

    Give each time step once, whole and in order. Symbols are whole numbers or names, as they were
    in training, and new ones may come at any time. One thread at a time may use a stream.

    Attributes
    ----------
    frozen : array
        What the bundle would have answered to the latest rows, had it learned nothing. Where whole
        models are updated that would double the work, so it is NaN; serve `bundle.frozen()` for it.
    tutor : Tutor or None
        What updates the whole models, if they are.
    is_learning : bool
        While it is false, the rows that are answered will teach the updates nothing.
    reads_labels : bool
        Whether labels make any difference to its answers.
    symbols : Codes
        Turns names of symbols into the numbers that stand for them.
    """

    def __init__(
        self,
        tables: Tables,
        heads: Mapping[int, Head],
        schema: Mapping[str, Any],
        updates: Updates | Tutor | None,
        after: BatchStream | None,
    ) -> None:
        self._machine, self._heads = Machine(tables), heads
        self._updates = updates if isinstance(updates, Updates) else None
        self.tutor = updates if isinstance(updates, Tutor) else None
        self._reveal = Reveal(*schema["reveal"]) if schema["reveal"] else None
        self.symbols: Codes = Codes(schema.get("symbols", ()), grows=True)
        self._timetable = Timetable(self._reveal)
        self._latest: tuple[float, float] = (-math.inf, math.inf)
        self._has_labels, self._label_date = True, -math.inf
        self._evidence = {i: Evidence.none(h.basis.stop - h.basis.start) for i, h in heads.items()}
        self._waiting = WaitingRows(tables.d_out)
        self.frozen, self.is_learning = np.zeros(0), True
        self.reads_labels = bool(
            self._reveal and (heads or self.tutor or self._machine.reads_labels)
        )
        self._schema, self._labels = schema, shown_labels(schema["kind"], schema["returns"])
        self._pick = ColumnPicker(schema["features"], category_codes(schema))
        self._frames = StepFrames(schema, self._labels, self.symbols)
        self._n_labels = len(self._labels)
        self._set_weights()
        if after:
            self.recall(after.memory())

    def predict(self, test: Any, lags: Any = None) -> np.ndarray:
        """Kaggle's call: a Polars or pandas frame of one time step, and the labels now revealed."""
        values = self._frames.test(test)
        if len(values) == 0:
            return np.zeros(0)
        date, time = values[0, :2]
        if (values[:, :2] != values[0, :2]).any():
            raise NextrowError(f"a batch must have one {DATE_ID} and one {TIME_ID}, and no nulls")
        if lags is not None and self._reveal:
            if date == self._latest[0] and self._reveal.unit == "days":
                raise NextrowError(
                    f"lags came in the middle of day {date:.0f}, and not at its start"
                )
            past = self._frames.lags(lags)
            self.learn(past[:, 0], past[:, 1], past[:, 2:])
        return self.step(values[:, 4:], date, time, values[:, 2], values[:, 3])

    def step(self, features: Any, date: float, time: Any, symbol: Any, weight: Any) -> np.ndarray:
        """Predict a time step's rows. With a `time` for each row, several steps of one day."""
        if np.shape(weight) not in ((), (len(symbol),)):
            raise NextrowError(f"there are {len(symbol)} symbols, but {np.size(weight)} weights")
        outputs = self.outputs(features, date, time, symbol, weight)
        # A member that overflowed must not cost the submission, and zero claims nothing.
        answers = outputs[:, -2 if self._heads else -1 :].astype(np.float64)
        answers[~np.isfinite(answers)] = 0
        self.frozen = answers[:, 0] * np.nan if self.tutor else answers[:, 0]
        return answers[:, -1].copy()

    def scores(self, features: Any, date: float, time: Any, symbol: Any) -> np.ndarray:
        """Predict rows that are to teach the updates nothing."""
        return self.step(features, date, time, symbol, 0.0)

    def outputs(
        self, features: Any, date: float, time: Any, symbol: Any, weight: Any = None
    ) -> np.ndarray:
        """What the updates read, and then the blend. With no `weight`, they keep none of it."""
        symbol = self.symbols(symbol)
        outputs = self._advance(self._machine.answer, features, date, time, symbol)
        if weight is not None and (self._heads or self.tutor) and self.is_learning:
            self._waiting.add(date, time, symbol, weight, outputs)
        return outputs

    def warm(
        self, features: Any, date: float, time: Any, symbol: Any, is_past: bool = False
    ) -> None:
        """Bring the state up to date with rows of one day that need no answer.

        If the day `is_past`, so that none of its rows will need one, nets that restart are spared.
        """
        self._advance(partial(self._machine.observe, is_past=is_past), features, date, time, symbol)

    def learn(self, time: Any, symbol: Any, labels: Any, date: float | None = None) -> None:
        """Show the labels that have just been revealed: a day's, or a time step's.

        Where labels come by the day, this ends the day.

        Parameters
        ----------
        time, symbol : (n,) arrays
            Of the rows that the labels belong to, in any order.
        labels : (n,) or (n, n_labels) array
            Some may be missing.
        date : number, optional
            The day of those rows. By default, the one whose labels are due.
        """
        labels = np.asarray(labels, np.float64)
        labels = labels[:, None] if labels.ndim == 1 else labels
        if labels.shape != (len(symbol), self._n_labels):
            raise NextrowError(
                f"expected {self._n_labels} labels for each of {len(symbol)} rows, got shape "
                f"{labels.shape}"
            )
        if not self._reveal:
            return
        time, symbol = np.full(len(symbol), time, np.float64), self.symbols(symbol)
        self._machine.show_labels(time, symbol, labels)
        self._has_labels, is_daily = True, self._reveal.unit == "days"
        if is_daily:
            self._latest = self._latest[0], math.inf
        if (self._updates or self.tutor) and len(labels):
            date = self._timetable.due_date if date is None else date
            until = math.inf if is_daily else time.max()
            parts = list(self._waiting.labelled(date, time, symbol, labels[:, 0], until))
            for part in parts if self.tutor else ():
                self.tutor.add(*part)  # type: ignore[union-attr]
            if parts and self._updates:
                self._update(self._updates, date, parts)

    def memory(self) -> dict[str, Any]:
        """All that it remembers. It is no copy, and changes with the next step."""
        own = {name: getattr(self, name) for name in _REMEMBERED}
        learned = {"evidence": self._evidence, "tutor": self.tutor and self.tutor.memory()}
        return {"machine": self._machine.memory(), "own": own, **learned}

    def recall(self, memory: dict[str, Any]) -> None:
        """Go on from the `memory` of a stream of the same bundle."""
        self._machine.recall(memory["machine"])
        vars(self).update(copy.deepcopy(memory["own"]))
        self._frames = StepFrames(self._schema, self._labels, self.symbols)
        # That of members who are not served is kept too, as they may come back.
        self._evidence.update(memory["evidence"])
        if self.tutor and memory["tutor"]:
            self.tutor.recall(memory["tutor"])
            self._machine.use(self.tutor.tables())
        self._set_weights()

    def _update(self, updates: Updates, date: float, parts: list[Any]) -> None:
        for i, head in self._heads.items():
            evidence = self._evidence[i]
            evidence = evidence if date == self._label_date else evidence.faded(updates.half_life)
            for facts, outputs, label in parts:
                basis, error = outputs[:, head.basis], label - outputs[:, head.answer]
                evidence = evidence.plus(
                    Evidence.of(basis, error, facts[:, -1], updates.most_error)
                )
            self._evidence[i] = evidence
        self._label_date = date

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
        if not self._has_labels and self.reads_labels and self._timetable.is_due(date):
            # The labels never came, and the last ones must not pass for them.
            self.learn(np.zeros(0), np.zeros(0), np.zeros((0, self._n_labels)))
        if date != day and self._label_date > -math.inf:
            # Labels may come at every step, but a refit takes far longer than an answer.
            self._set_weights()
        # The tutor waits for whole days, whose last labels may come some steps into the next.
        if self.tutor:
            self.tutor.teach(min(date, self._waiting.first_date), self._machine)
        result = run(self._pick(features), np.full(len(times), date), times, self.symbols(symbol))
        self._latest, self._has_labels = (date, times[-1]), False
        self._timetable.add(date, times)
        if date != day:
            self._waiting.forget_before(self._timetable.oldest_date)
        return result
