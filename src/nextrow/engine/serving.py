"""The loop that a kernel runs."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np

from .bundle import Bundle
from .clock import Clock
from .columns import ROW_ID, ColumnPicker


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
    """A stream that serves as many members as its measured speed leaves time for.

    As a last resort it passes on every row, since a late submission scores nothing at all.
    """

    def __init__(self, bundle: Bundle, clock: Clock) -> None:
        self._bundle, self._clock = bundle, clock
        self._new_stream: Any = bundle.batch_stream if bundle.is_batched else bundle.stream
        self._stream: Any = self._new_stream()

    def step(self, features: Any, date: float, weight: float) -> int:
        return self._timed(1, 0, lambda: self._stream.step(features, date, weight))

    def predict(self, test: Any, lags: Any) -> np.ndarray:
        """The same for a time step of a bundle for batches. To pass is to predict zero."""
        return self._timed(len(test), np.zeros(len(test)), lambda: self._stream.predict(test, lags))

    def _timed(self, n_rows: int, passed: Any, answer: Callable[[], Any]) -> Any:
        clock = self._clock
        clock.start()
        result = passed if clock.is_passing else answer()
        if clock.stop(n_rows):
            self._stream = self._new_stream(clock.active, after=self._stream)
        return result
