"""The causal switch between regular and busy rows."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from nextrow.datasets.store import DayStore
from nextrow.engine.program import Program
from nextrow.settings import Settings

# In the competition's data about 20 days in 500 are busy, and a median day has 4,354 rows.
_BUSY_SHARE = 0.04
_WINDOW_SHARES = np.array([1000, 2500]) / 4354


class Busy(Settings):
    """When a row is busy. A limit that is not given is fitted on the training days.

    Attributes
    ----------
    most_rows : int, optional
        A day is busy if the one before it had more rows than this.
    clock : str, optional
        A feature that rises through the day. A day is also busy from row `window[1]` on, if the
        clock rose by less than `least_slope` a row since row `window[0]`.
    keep : float
        The share that the blend's second stage keeps on busy rows.
    """

    most_rows: int | None = Field(default=None, ge=1)
    clock: str | None = None
    window: tuple[int, int] | None = None
    least_slope: float | None = None
    keep: float = Field(default=0.5, gt=0, le=1)

    @model_validator(mode="after")
    def _window_rises(self) -> Self:
        if self.window and not 0 <= self.window[0] < self.window[1]:
            raise ValueError("the window must be two row numbers, the smaller first")
        return self

    def fit(self, store: DayStore, span: slice) -> Program:
        _, starts, sizes = np.unique(store.date[span], return_index=True, return_counts=True)
        most_rows = self.most_rows or int(np.quantile(sizes, 1 - _BUSY_SHARE))
        place, first, last, least_slope = 0, -1, -1, self.least_slope
        if self.clock:
            (place,) = store.feature_places([self.clock])
            first, last = self.window or np.ceil(_WINDOW_SHARES * np.median(sizes)).astype(int)
            last = max(last, first + 1)
            clock, starts = store.features[span, place], starts[sizes > last]
            slopes = (clock[starts + last] - clock[starts + first]) / (last - first)
            if least_slope is None and np.isfinite(slopes).any():
                least_slope = float(np.nanquantile(slopes, _BUSY_SHARE))
        program = Program(len(store.schema.features))
        limits = {"most_rows": most_rows, "first_row": first, "last_row": last}
        program.add("busy_day", program.take([place]), least_slope=least_slope or 0.0, **limits)
        return program
