"""Play a day store in the shape of a competition's API, and keep the answers and their times."""

import time
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np
import polars as pl

from nextrow.competitions.opening import Dataset
from nextrow.competitions.shown import Shown
from nextrow.datasets.steps import each_run, each_step
from nextrow.datasets.store import release
from nextrow.engine.errors import DataError
from nextrow.io.files import PathLike
from nextrow.kaggle.answers import ApiError, check_step
from nextrow.kaggle.day_ranges import days_before
from nextrow.kaggle.outcome import Outcome, judge
from nextrow.kaggle.submission import (
    answer_name,
    checked_output,
    in_its_type,
    keys_of,
    rules_for,
    write_submission,
)
from nextrow.progress import progress
from nextrow.report.latency import Latency

# True stands for the file that Kaggle would write.
Out = PathLike | Literal[True] | None


class Simulator:
    """What both kinds of API share. It is played once.

    Attributes
    ----------
    rules : Competition
        The data's own, or the usual one for a table that has none.
    step : slice
        The rows of the latest step.
    outcome : Outcome or None
        Once the rows have run out.
    """

    def __init__(
        self,
        dataset: Dataset,
        rows: slice,
        out: Out,
        warm_days: int = 0,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self.store, self._files, self._rows, self.clock = dataset.store, dataset.files, rows, clock
        self.rules = dataset.competition or rules_for(self.store.schema)
        self.form, self._decision = self.rules.submission, self.rules.scoring.decision
        self.answer_name = answer_name(self.form, self.store)
        self._out = checked_output(self.form.file if out is True else out)
        self._first_row = days_before(self.store, rows.start, warm_days)
        self._answers = np.zeros(rows.stop - rows.start)
        self._seconds: list[float] = []
        self.made_at, self._startup_seconds = clock(), 0.0
        self.step = slice(self._first_row, self._first_row)
        self.outcome: Outcome | None = None

    def calls(self) -> Iterator[tuple[Any, ...]]:
        """The frames of each step. `keep` must follow each."""
        store, first, end = self.store, self._first_row, self._rows.stop
        self._startup_seconds = self.clock() - self.made_at
        with progress("Replaying") as report:
            for part in (slice(first, self._rows.start), self._rows):
                for rows, revealed in each_run(store, part):
                    shown = Shown(store, rows, revealed, first, part is self._rows, self._files)
                    steps = each_step(store, rows)
                    for frames in self._frames(shown):
                        if (step := next(steps, None)) is None:
                            raise self.fault("the competition's frames gave too many steps")
                        self.step = step.rows
                        yield frames
                    if self.step.stop != rows.stop:
                        raise self.fault("the competition's frames gave too few steps")
                    release(store.features[rows])
                    report((rows.stop - first) / (end - first))

    def _frames(self, shown: Shown) -> Iterator[tuple[Any, ...]]:
        assert self.rules.api is not None
        try:
            yield from self.rules.api.frames(shown)
        except pl.exceptions.ColumnNotFoundError as error:
            cause = str(error).splitlines()[0].partition(";")[0]
            raise DataError(
                f"{self.store.name}: it lacks a column that {self.rules.slug} shows ({cause})"
            ) from None

    def keep(self, values: np.ndarray) -> None:
        """Check the latest step's answers, and keep a copy."""
        values = check_step(self._decision, values, self.answer_name, self.form.must_vary)
        if (start := self.step.start - self._rows.start) >= 0:
            self._answers[start : start + len(values)] = values

    def keep_time(self, seconds: float) -> None:
        if self.step.start >= self._rows.start:
            self._seconds.append(seconds)

    def finish(self, answers: np.ndarray | None = None, seconds: Any = None) -> Outcome:
        """Write the submission and judge it. By default, the answers are those that were kept."""
        store, rows, limit = self.store, self._rows, self.rules.limit
        answers = in_its_type(self._decision, self._answers if answers is None else answers)
        if self._out:
            keys = keys_of(self.form, store, rows)
            write_submission(self._out, self.form, keys, pl.Series(self.answer_name, answers))
        seconds = np.array(self._seconds if seconds is None else seconds)
        n_timed = len(answers) if store.schema.in_steps else len(seconds)
        self.outcome = Outcome(
            store.ts_id[rows],
            answers,
            self._decision,
            judge(store, np.r_[rows], self.rules.scoring, answers),
            latency=Latency.of(seconds, n_timed, limit) if len(seconds) else None,
            seconds=seconds,
            startup_seconds=self._startup_seconds,
            file=self._out,
        )
        return self.outcome

    def fault(self, cause: object) -> ApiError:
        return ApiError(f"{self.place()}: {cause}")

    def place(self) -> str:
        """The latest step, in the data's own words."""
        schema, row = self.store.schema, slice(self.step.start, self.step.start + 1)
        keys = self.store.key_frame(row) if schema.in_steps else keys_of(self.form, self.store, row)
        shown = [k for k in keys if not schema.in_steps or k.name in (schema.day, schema.time)]
        return ", ".join(f"{key.name} {key[0]}" for key in shown)
