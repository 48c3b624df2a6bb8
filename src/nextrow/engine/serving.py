"""What a kernel runs: a stream that takes over from history, and answers an API's frames."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from pathlib import Path
from typing import Any, Mapping, NamedTuple, Sequence

import numpy as np

from .bundle import Bundle
from .clock import Clock
from .columns import ColumnPicker, category_codes
from .moments import day_and_time
from .step_frames import StepFrames


class Start(NamedTuple):
    """Where history leaves a stream. The test may repeat its last days, so those are kept apart.

    Attributes
    ----------
    memory, last_day
        The stream's memory before those days, and the day that it ends on.
    recent : list
        The arguments of the stream's `warm`, for each run of rows after that.
    labels : list
        The day, time, symbols and labels of each day or step whose labels are still to be shown.
    """

    memory: Any = None
    last_day: float = -math.inf
    recent: Sequence[tuple[Any, ...]] = ()
    labels: Sequence[tuple[Any, ...]] = ()


class Session:
    """Answers the steps of one test. A competition's `respond` function is handed one.

    Parameters
    ----------
    names : mapping
        What the API calls the `day`, `time`, `symbol` and `weight`, where it has them.
    folder : Path, optional
        Where `file` looks.
    clock : Clock, optional
        Chooses the members that there is time for. By default, all are served.

    Attributes
    ----------
    score, frozen : array
        The latest step's predictions, with updates and without.
    kept : dict
        For `respond` to keep things in from one call to the next.
    """

    def __init__(
        self,
        bundle: Bundle,
        names: Mapping[str, str],
        start: Start,
        folder: Path | None = None,
        clock: Clock | None = None,
    ) -> None:
        self._bundle, self._names, self._start = bundle, names, start
        self._folder, self._clock = folder, clock
        self._stream = bundle.new_stream()
        if start.memory is not None:
            self._stream.recall(start.memory)
        self._has_begun, self._day_shift = False, 0.0
        self.score = self.frozen = np.zeros(0)
        self.kept: dict[str, Any] = {}

    def answer(self, rows: Any) -> np.ndarray:
        """The decision's answer for each row of a step: a frame, or a dict of columns."""
        clock = self._clock
        if clock is None:
            return self._answer(rows)
        tutor = getattr(self._stream, "tutor", None)
        if tutor:
            tutor.most_seconds, tutor.seconds = clock.most_update_seconds, 0.0
        clock.start()
        answers = self._pass(rows) if clock.is_passing else self._answer(rows)
        if clock.stop(len(answers), tutor.seconds if tutor else 0.0):
            self._stream = self._bundle.new_stream(clock.active, after=self._stream)
        return answers

    def file(self, name: str) -> Path:
        """One of the files that the competition's API `ships`."""
        return Path(self._folder or "", name)

    def _answer(self, rows: Any) -> np.ndarray:
        raise NotImplementedError

    def _pass(self, rows: Any) -> np.ndarray:
        """No trade, or what a prediction of zero gives."""
        return self._bundle.decision.answers(np.zeros(len(rows[self._names["day"]])), 0)

    def _begin(self, day: float) -> None:
        """Days that start again from 0, or further back than `recent`, go on from history's."""
        last_day, recent = self._start.last_day, self._start.recent
        if day <= last_day or (recent and day < np.min(recent[0][1])):
            self._day_shift = (np.max(recent[-1][1]) if recent else last_day) + 1 - day
        self._has_begun = True


class RowSession(Session):
    """For a bundle that answers one row at a time."""

    def _answer(self, rows: Any) -> np.ndarray:
        if not self._has_begun:
            self._take_over(rows)
        row = self._pick(rows)[0]
        day = day_and_time(row[-2])[0] + self._day_shift
        return np.array([self._stream.step(row[:-2], day, row[-1])])

    def _take_over(self, rows: Any) -> None:
        bundle, keys = self._bundle, [self._names["day"], self._names.get("weight", "weight")]
        self._pick = ColumnPicker(
            [*bundle.features, *keys], category_codes(bundle.schema), {keys[1]: 1.0}
        )
        day = day_and_time(self._pick(rows)[0, -2])[0]
        self._begin(day)
        for features, days in self._start.recent:
            earlier = days < day + self._day_shift
            if earlier.any():
                self._stream.warm(features[earlier], days[earlier])


class StepSession(Session):
    """For a bundle that answers a step at a time. It shows labels when they were in training."""

    def __init__(self, bundle: Bundle, *arguments: Any) -> None:
        super().__init__(bundle, *arguments)
        n_waited, unit = bundle.reveal or (1, "days")
        # Kept here, so that a new symbol has one code whichever stream serves it.
        self._symbols = self._stream.symbols
        self._readers: dict[str | None, StepFrames] = {}
        self._wide = [bundle.features.index(name) for name in bundle.schema.get("wide", ())]
        self._by_step = unit == "steps"
        # The latest days or steps. The labels of the first are due before the next one.
        self._waiting: deque[Any] = deque([None] * n_waited, n_waited)
        self._labels: dict[Any, list[Any]] = defaultdict(list)

    def reveal(self, rows: Any, labels: str = "{}", day: Any = None) -> None:
        """Take labels that the API has sent, before the step that they came with is answered.

        Parameters
        ----------
        rows : frame or dict
            With the time and symbol of the rows that the labels belong to.
        labels : str
            The name of each label's column, where "{}" stands for the label's own name.
        day : optional
            The day of those rows. By default, the one whose labels are due now.
        """
        if not self._stream.reads_labels:
            return
        values = self._reader(rows, labels).lags(rows)
        if len(values):
            moment = "due" if day is None else (day_and_time(day)[0], values[0, 0] * self._by_step)
            self._labels[moment].append((values[:, 0], values[:, 1], values[:, 2:]))

    def _answer(self, rows: Any) -> np.ndarray:
        values = self._reader(rows, None).test(rows)
        day, time = values[0, :2].tolist()
        if not self._has_begun:
            self._take_over(day, time)
        day += self._day_shift
        weights = 1.0 if self._bundle.schema.get("weight") == "1" else values[:, 3]
        self._show_labels(day, time)
        features = self._as_stored(values[:, 4:])
        self.score = self._stream.step(features, day, time, values[:, 2], weights)
        self.frozen = self._stream.frozen
        return self._bundle.decision.answers(self.score, weights)

    def _reader(self, rows: Any, labels: str | None) -> StepFrames:
        """For the test's frames, or for those whose labels are named in this way."""
        if labels not in self._readers:
            weight = self._names.get("weight", "1")
            keys = {**self._names, "weight": weight if weight in rows else "1"}
            names = [(labels or "").format(name) for name in self._bundle.labels]
            self._readers[labels] = StepFrames(
                {**self._bundle.schema, **keys}, names, self._symbols
            )
        return self._readers[labels]

    def _as_stored(self, features: np.ndarray) -> np.ndarray:
        """With no more digits than training saw, since one more could cross a tree's split."""
        rounded = features.astype(np.float32)
        if self._wide:
            rounded = rounded.astype(np.float64)
            rounded[:, self._wide] = features[:, self._wide]
        return rounded

    def _take_over(self, day: float, time: float) -> None:
        self._begin(day)
        shift = self._day_shift
        due_now, recent = self._labels.pop("due", []), self._start.recent
        unseen = (recent[0][1], recent[0][2][0]) if recent else (math.inf, 0)
        for past_day, past_time, *labels in self._start.labels:
            moment = past_day, past_time * self._by_step
            if (past_day, past_time) < (day + shift, time):
                self._labels[past_day - shift, moment[1]].insert(0, labels)
            if (past_day, past_time) < unseen:
                self._waiting.append(moment)
        for features, past_day, times, symbols in recent:
            earlier = (past_day < day + shift) | ((past_day == day + shift) & (times < time))
            if earlier.any():
                self._show_labels(past_day, times[0])
                self._stream.warm(features[earlier], past_day, times[earlier], symbols[earlier])
        self._labels["due"] = due_now

    def _show_labels(self, day: float, time: float) -> None:
        moment, due = (day, time * self._by_step), self._waiting[0]
        if moment == self._waiting[-1]:
            return
        self._waiting.append(moment)
        parts = self._labels.pop(due and (due[0] - self._day_shift, due[1]), [])
        parts += self._labels.pop("due", [])
        if parts:
            self._stream.learn(*(parts[0] if len(parts) == 1 else _merged(parts)))


def new_session(bundle: Bundle, *arguments: Any) -> Session:
    """The arguments are those of `Session`."""
    return (StepSession if bundle.in_steps else RowSession)(bundle, *arguments)


def _merged(parts: list[Any]) -> list[np.ndarray]:
    """Where history and the API both give a row's labels, the later part counts."""
    times, symbols, labels = map(np.concatenate, zip(*parts))
    latest = np.unique(np.column_stack([times, symbols])[::-1], axis=0, return_index=True)[1]
    return [values[np.sort(len(times) - 1 - latest)] for values in (times, symbols, labels)]
