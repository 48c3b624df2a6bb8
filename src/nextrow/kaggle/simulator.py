"""The 2020 competition's API, played from a day store. It is stricter than Kaggle's."""

import re
import time
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from nextrow.datasets.prepare import load_data
from nextrow.datasets.store import DayStore
from nextrow.engine.errors import NextrowError
from nextrow.io.files import PathLike
from nextrow.kaggle.frames import RowFrame
from nextrow.kaggle.submission import Outcome, checked_output, judge, write_submission
from nextrow.kaggle.timing import latency_card
from nextrow.progress import progress

Days = str | int | range | tuple[int, int] | None

_CHUNK_ROWS = 1024
_DAY = r"(\d{4}-\d\d-\d\d|\d+)"
_DAY_RANGE = re.compile(rf"{_DAY}?(\s*(?:-|:|\.\.)\s*)?{_DAY}?")


class ApiError(NextrowError):
    """The API was used in a way that would fail, or spoil the submission, on Kaggle."""


def rows_of_days(store: DayStore, days: Days) -> slice:
    """The rows of "490-499", "490-", 499, range(490, 500) or (490, 499). None means all."""
    if days is None:
        return slice(0, len(store))
    if isinstance(days, range | tuple | list) and len(days):
        if not isinstance(days, tuple) and list(days) != list(range(days[0], days[-1] + 1)):
            raise NextrowError(f"the days {days} must follow one another")
        days = f"{days[0]}-{days[-1]}"
    match = _DAY_RANGE.fullmatch(str(days).strip())
    if not match or not (match[1] or match[3]):
        raise NextrowError(f"cannot read the days {days!r}; write them as 490-499, 490- or 499")
    first, last = match[1], match[3] if match[2] else match[1]
    rows = store.rows(
        int(first.replace("-", "")) if first else store.days[0],
        int(last.replace("-", "")) if last else store.days[-1],
    )
    if rows.stop <= rows.start:
        raise NextrowError(
            f"{store.name}: no rows on days {days}; it has days {store.days[0]}-{store.days[-1]}"
        )
    return rows


def warm_start(store: DayStore, rows: slice, warm_days: int) -> int:
    """The first row of the day that is `warm_days` before these rows."""
    if warm_days < 0:
        raise NextrowError(f"warm_days is {warm_days}; it must be zero or more")
    first_day = np.searchsorted(store.days, store.date[rows.start]) - warm_days
    return int(np.searchsorted(store.date, store.days[max(first_day, 0)]))


class Env:
    """Hands out rows one at a time, and takes an action for each.

    Attributes
    ----------
    outcome : Outcome or None
        The actions and figures, once the rows have run out.
    """

    def __init__(
        self,
        store: DayStore,
        rows: slice,
        out: PathLike | None,
        *,
        warm_days: int = 0,
        quiet: bool = False,
    ) -> None:
        if store.schema.is_batched:
            raise NextrowError(
                f"{store.name}: it holds batches, which call predict(test, lags); use "
                "nextrow.replay_predict, or give protocol='rows'"
            )
        self._store, self._rows, self._quiet = store, rows, quiet
        self._out, self._start = checked_output(out), warm_start(store, rows, warm_days)
        self._actions: list[int] = []
        self._used_frames: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._started = False
        self._made_at = self._started_at = time.perf_counter()
        self._waiting_for: int | None = None
        self._own_seconds = 0.0
        self._last_frame: Any = None
        self._index, self._action_columns = pd.Index([]), pd.Index(["action"])
        self.outcome: Outcome | None = None

    def iter_test(self) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """Yield (test_df, pred_df) for each row. `predict` must follow each."""
        if self._started:
            raise ApiError("iter_test() may be called only once; make a new env to start again")
        self._started, self._started_at = True, time.perf_counter()
        return self._play()

    def predict(self, prediction_df: pd.DataFrame) -> None:
        """Take the action for the latest row."""
        began, frame, ts_id = time.perf_counter(), prediction_df, self._waiting_for
        if ts_id is None:
            raise ApiError(f"predict() was called {self._when()}")
        if not isinstance(frame, pd.DataFrame):
            raise self._fault(f"predict() takes a DataFrame, and got {type(frame).__name__}")
        if id(frame) in self._used_frames:
            raise self._fault(
                "this frame was given for an earlier row; Kaggle keeps each frame, so changing "
                "one again would spoil the submission"
            )
        # The frame that was handed out needs no second look at its labels.
        index, columns = frame.index, frame.columns
        if index is not self._index and (len(index) != 1 or index[0] != ts_id):
            raise self._fault(f"the frame's index is {list(index[:3])}, and must be [{ts_id}]")
        if columns is not self._action_columns and list(columns) != ["action"]:
            raise self._fault(
                f"the frame's columns are {list(columns[:5])}, and must be ['action']"
            )
        action = frame.to_numpy().item()
        if action is pd.NA or action not in (0, 1):
            raise self._fault(f"the action is {action!r}, and must be 0 or 1")
        self._used_frames[id(frame)] = self._last_frame = frame
        self._actions.append(int(action))
        self._waiting_for = None
        self._own_seconds = time.perf_counter() - began

    def _play(self) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        store, end, seconds = self._store, self._rows.stop, []
        test_columns = pd.Index(["weight", *store.schema.features, "date"])
        with progress("Replaying") as report:
            for start in range(self._start, end, _CHUNK_ROWS):
                part = slice(start, min(start + _CHUNK_ROWS, end))
                values = np.column_stack(
                    [store.weight[part], store.features[part], store.date[part]]
                )
                ones, ids = np.ones((len(values), 1), np.int64), pd.Index(store.ts_id[part])
                for i, ts_id in enumerate(ids.tolist()):
                    index = self._index = ids[i : i + 1]
                    test_df = RowFrame(values[i : i + 1], index, test_columns, copy=False)
                    pred_df = RowFrame(ones[i : i + 1], index, self._action_columns, copy=False)
                    self._waiting_for, began = ts_id, time.perf_counter()
                    yield test_df, pred_df
                    seconds.append(time.perf_counter() - began - self._own_seconds)
                    if self._waiting_for is not None:
                        raise self._fault("the next row was asked for before predict() was called")
                    if self._last_frame.to_numpy().tolist() != [self._actions[-1:]]:
                        raise ApiError(
                            f"ts_id {ts_id}: the frame was changed after predict(); Kaggle keeps "
                            "it, so that would change the submission"
                        )
                report((part.stop - self._start) / (end - self._start))
        self._finish(np.array(seconds))

    def _finish(self, seconds: np.ndarray) -> None:
        n_warm, rows = self._rows.start - self._start, np.arange(self._rows.start, self._rows.stop)
        action, ts_id = np.array(self._actions[n_warm:], np.int8), self._store.ts_id[rows]
        if self._out:
            write_submission(self._out, {"ts_id": ts_id, "action": action})
        metrics = {
            "all_days": judge(self._store, rows, action),
            "latency": latency_card(seconds[n_warm:]),
            "startup_seconds": self._started_at - self._made_at,
        }
        self.outcome = Outcome(ts_id, action, metrics)
        if not self._quiet:
            print(self.outcome, *([f"Wrote {self._out}"] if self._out else []), sep="\n")

    def _when(self) -> str:
        if self.outcome:
            return "after the last row"
        if not self._actions:
            return "before iter_test() gave a row"
        return f"twice for ts_id {self._store.ts_id[self._start + len(self._actions) - 1]}"

    def _fault(self, cause: str) -> ApiError:
        return ApiError(f"ts_id {self._waiting_for}: {cause}")


def make_env(
    data: Any,
    days: Days = None,
    *,
    out: PathLike | None = "submission.csv",
    warm_days: int = 0,
    **options: Any,
) -> Env:
    """Start a local replay of Kaggle's API. When the rows run out, it writes `out` and reports.

    Parameters
    ----------
    data : path, data frame or DayStore
        With or without returns. The loop never sees them.
    days : str, int, range or (first, last), optional
        Play only these, such as "490-499".
    warm_days : int
        Play this many earlier days first, to warm the loop's state. They are not scored.
    **options
        How to read the data; see `DataOptions`.
    """
    store = load_data(data, **options)
    return Env(store, rows_of_days(store, days), out, warm_days=warm_days)
