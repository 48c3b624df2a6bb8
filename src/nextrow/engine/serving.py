"""The loop that a kernel runs, and the clock that keeps it inside the time limit."""

from __future__ import annotations

import time
from collections import Counter
from typing import Any, Callable

import numpy as np

from .bundle import Bundle
from .columns import ROW_ID, ColumnPicker
from .ensemble import Member

# Shares of the time limit: where the run should end, and how long one speed reading lasts.
_TARGET, _LAST_RESORT, _READING = 0.9, 0.97, 0.002
_READING_ROWS = 20


def play(env: Any, features: list[str], step: Callable[[Any, float, float], int]) -> None:
    """Answer each row of a Kaggle environment with `step(features, date, weight)`."""
    pick = ColumnPicker([*features, "date", "weight"])
    for test_df, pred_df in env.iter_test():
        row = pick(test_df)[0]
        pred_df.iat[0, 0] = step(row[:-2], row[-2], row[-1])
        env.predict(pred_df)


def endpoint(answer: Callable[[Any, Any], np.ndarray], label: str, frame_type: Any) -> Any:
    """Wrap `answer(test, lags)` as the function that Kaggle's server finds by its name."""

    def predict(test: Any, lags: Any) -> Any:
        return frame_type({ROW_ID: test[ROW_ID], label: answer(test, lags)})

    return predict


class Pacer:
    """A stream that sheds members when, at its measured speed, it would miss the limit.

    As a last resort it passes on every row, since a late submission scores nothing at all.
    """

    def __init__(
        self,
        bundle: Bundle,
        n_rows: int,
        limit_seconds: float,
        began: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._bundle, self._n_rows, self._limit = bundle, n_rows, limit_seconds
        self._began, self._clock = began, clock
        self._new_stream: Any = bundle.batch_stream if bundle.is_batched else bundle.stream
        self._stream: Any = self._new_stream()
        self._passing = False
        self.active = list(range(len(bundle.members)))
        self.n_done = 0
        self._start_reading()

    def step(self, features: Any, date: float, weight: float) -> int:
        self.n_done += 1
        return 0 if self._passing else self._timed(self._stream.step, features, date, weight)

    def predict(self, test: Any, lags: Any) -> np.ndarray:
        """The same for a time step of a bundle for batches. To pass is to predict zero."""
        self.n_done += len(test)
        if self._passing:
            return np.zeros(len(test))
        return self._timed(self._stream.predict, test, lags)

    def _timed(self, answer: Callable[..., Any], *question: Any) -> Any:
        before = self._clock()
        result = answer(*question)
        now = self._clock()
        self._model_seconds += now - before
        n_read = self.n_done - self._first_row
        if now - self._first_time >= _READING * self._limit and n_read >= _READING_ROWS:
            models = self._model_seconds / n_read
            self._keep_pace(now - self._began, models, (now - self._first_time) / n_read - models)
            self._start_reading()
        return result

    def _start_reading(self) -> None:
        self._first_row, self._first_time, self._model_seconds = self.n_done, self._clock(), 0.0

    def _keep_pace(self, elapsed: float, models: float, overhead: float) -> None:
        """`models` and `overhead` are seconds a row: ours, and the API's."""
        # The number of rows is only roughly known, so some are always expected to be left.
        n_left = max(self._n_rows - self.n_done, 0.02 * self._n_rows)
        allowed = (_TARGET * self._limit - elapsed) / n_left - overhead
        if models <= allowed:
            return
        projected = elapsed + n_left * (models + overhead)
        kept = shed(self._bundle.members, self.active, allowed / models)
        if len(kept) < len(self.active):
            dropped = "; ".join(self._bundle.members[i].name for i in self.active if i not in kept)
            self._stream, self.active = self._new_stream(kept, after=self._stream), kept
            self._log(projected, f"shed {dropped}. Members left: {len(kept)}")
        elif elapsed > self._limit / 2 and elapsed + n_left * overhead > _LAST_RESORT * self._limit:
            self._passing = True
            self._log(projected, "passing on all further rows")

    def _log(self, projected: float, response: str) -> None:
        print(
            f"nextrow: after {self.n_done} rows the run is heading for {projected:.0f} s, with a "
            f"limit of {self._limit:.0f} s; {response}",
            flush=True,
        )


def shed(members: list[Member], active: list[int], share: float) -> list[int]:
    """Drop members until `share` of the cost is left, or one member for each regime.

    The largest families lose members first, which keeps the blend's variety for longest.
    """
    kept, costs = list(active), [max(member.cost, 1) for member in members]
    regimes = {"regular", *(member.regime for member in members)} - {"all"}
    budget = share * sum(costs[i] for i in active)
    while sum(costs[i] for i in kept) > budget:
        sizes = Counter(members[i].family for i in kept)
        needless = [
            i
            for i in kept
            if all(any(j != i and members[j].regime in ("all", r) for j in kept) for r in regimes)
        ]
        if not needless:
            break
        kept.remove(max(needless, key=lambda i: (sizes[members[i].family], costs[i], i)))
    return kept
