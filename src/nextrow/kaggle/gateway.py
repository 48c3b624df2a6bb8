"""The 2024 competition's API, played from a day store in this process, with no port."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from nextrow.datasets.store import DayStore, release
from nextrow.engine.columns import DATE_ID, ROW_ID, SYMBOL_ID, TIME_ID, lag_name
from nextrow.engine.errors import NextrowError
from nextrow.io.files import PathLike
from nextrow.io.table import natural_order
from nextrow.kaggle.competition import BATCHES, CALL_SECONDS, START_SECONDS
from nextrow.kaggle.simulator import ApiError, warm_start
from nextrow.kaggle.submission import Forecast, checked_output, judge_forecast, write_submission
from nextrow.kaggle.timing import latency_card
from nextrow.progress import progress

Predict = Callable[[pl.DataFrame, pl.DataFrame | None], Any]

_USUAL_LABELS = [f"responder_{k}" for k in (6, 0, 1, 2, 3, 4, 5, 7, 8)]


class Gateway:
    """Calls `predict(test, lags)` for each time step, and checks each answer and its time.

    `labels` names the labels of data that has none; the first is the one to predict.
    """

    def __init__(
        self,
        store: DayStore,
        rows: slice,
        out: PathLike | None,
        *,
        warm_days: int = 0,
        labels: Sequence[str] = (),
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        if not store.schema.is_batched:
            raise NextrowError(f"{store.name}: it is read as single rows; give --protocol batches")
        self._store, self._rows, self._clock = store, rows, clock
        self._labels = list(labels or store.schema.labels or _USUAL_LABELS)
        self._out = checked_output(out)
        self._start, self._made_at = warm_start(store, rows, warm_days), clock()
        self._started = False
        self.outcome: Forecast | None = None

    def run(self, predict: Predict) -> Forecast:
        if self._started:
            raise ApiError("the server may be started only once, as on Kaggle")
        self._started, store, rows = True, self._store, self._rows
        answers, seconds, startup = [], [], self._clock() - self._made_at
        with progress("Replaying") as report:
            for step, test, lags in self._steps():
                began = self._clock()
                answer = predict(test, lags)
                ended = self._clock()
                fault = self._late(began, ended, step.start == self._start)
                values = fault or self._values(answer, store.ts_id[step])
                if isinstance(values, str):
                    moment = f"{store.date[step.start]}, {TIME_ID} {store.keys(step)[0][0]}"
                    raise ApiError(f"{DATE_ID} {moment}: {values}")
                if step.start >= rows.start:
                    answers.append(values)
                    seconds.append(ended - began)
                report((step.stop - self._start) / (rows.stop - self._start))
        row_id, prediction = store.ts_id[rows], np.concatenate(answers)
        if self._out:
            write_submission(self._out, {ROW_ID: row_id, self._labels[0]: prediction})
        metrics = {
            "all_days": judge_forecast(store, np.r_[rows], prediction),
            "latency": latency_card(np.array(seconds), len(prediction)),
            "startup_seconds": startup,
        }
        self.outcome = Forecast(row_id, prediction, metrics, seconds=np.array(seconds))
        return self.outcome

    def _steps(self) -> Iterator[tuple[slice, pl.DataFrame, pl.DataFrame | None]]:
        """Every frame is built from copies, so none leads back to the store and its labels."""
        store = self._store
        for day in store.each_day(slice(self._start, self._rows.stop)):
            times, symbols = store.keys(day)
            features = zip(store.schema.features, store.features[day].T.copy(), strict=True)
            release(store.features[day])
            columns = {
                ROW_ID: store.ts_id[day].copy(),
                **self._ids(day, times, symbols),
                "weight": store.weight[day].astype(np.float32),
                "is_scored": np.full(len(times), day.start >= self._rows.start),
                **dict(features),
            }
            frame, lags = _frame(columns), self._lags(day)
            ends = [*np.flatnonzero(np.diff(times)) + 1, len(times)]
            for start, end in zip([0, *ends], ends, strict=False):
                step = slice(day.start + start, day.start + end)
                yield step, frame.slice(start, end - start), None if start else lags

    def _lags(self, day: slice) -> pl.DataFrame:
        """As on Kaggle, they carry the day on which they are shown."""
        names = sorted(self._labels, key=natural_order)
        times, symbols, labels = self._store.lags(day, names)
        columns = zip(map(lag_name, names), labels.T.astype(np.float32, "C"), strict=True)
        return _frame(self._ids(day, times, symbols) | dict(columns))

    def _ids(self, day: slice, times: np.ndarray, symbols: np.ndarray) -> dict[str, np.ndarray]:
        """In Kaggle's types where they fit."""
        dates = np.full(len(times), self._store.date[day.start])
        columns = {DATE_ID: (dates, np.int16), TIME_ID: (times, np.int16)}
        return {
            name: values.astype(kind if (values.astype(kind) == values).all() else np.int32)
            for name, (values, kind) in {**columns, SYMBOL_ID: (symbols, np.int8)}.items()
        }

    def _late(self, began: float, ended: float, is_first: bool) -> str | None:
        """Kaggle's limit for a call starts with the second. The first is part of starting."""
        elapsed = ended - self._made_at
        if is_first and elapsed > START_SECONDS:
            return f"starting took {elapsed:.0f} s, and the limit is {START_SECONDS} s"
        if not is_first and ended - began > CALL_SECONDS:
            return f"predict took {ended - began:.1f} s, and the limit is {CALL_SECONDS} s"
        if elapsed > 3600 * BATCHES.limit_hours:
            return f"the run has passed the limit of {BATCHES.limit_hours} h"
        return None

    def _values(self, answer: Any, row_id: np.ndarray) -> np.ndarray | str:
        """A copy of the predictions, or what is wrong with them."""
        wanted = [ROW_ID, self._labels[0]]
        if not isinstance(answer, pl.DataFrame | pd.DataFrame):
            return f"predict must return a Polars or pandas DataFrame, not {type(answer).__name__}"
        if list(answer.columns) != wanted:
            return f"the answer's columns are {list(answer.columns[:5])}, and must be {wanted}"
        if len(answer) != len(row_id):
            return f"the answer has {len(answer)} rows, and the batch has {len(row_id)}"
        if not np.array_equal(answer[ROW_ID].to_numpy(), row_id):
            return f"the answer's {ROW_ID} must be the batch's, in the same order"
        values = answer[wanted[1]].to_numpy()
        if values.dtype.kind not in "fiu":
            return f"{wanted[1]} holds {answer[wanted[1]].dtype}, and must hold numbers"
        if not np.isfinite(values).all():
            bad = row_id[np.isfinite(values).argmin()]
            return f"the prediction for {ROW_ID} {bad} is missing or infinite"
        return values.astype(np.float64)


def _frame(columns: dict[str, np.ndarray]) -> pl.DataFrame:
    """From a dict, Polars would start a pool of threads each time."""
    return pl.DataFrame([pl.Series(*column, nan_to_null=True) for column in columns.items()])
