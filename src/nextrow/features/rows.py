"""Which rows of its training days a model learns from."""

import numpy as np
from pydantic import Field

from nextrow.datasets.store import DayStore
from nextrow.settings import Settings

KEPT_ZERO_WEIGHT = 1e-7


class Rows(Settings):
    """By default, every row that has a label and a positive weight.

    Attributes
    ----------
    first_day : int, optional
        Leave out earlier days.
    skip_days : list of int
    most_day_rows : int, optional
        Leave out days with more rows than this.
    zero_weight_share : float
        Keep this share of the rows of weight zero, at a weight of 1e-7.
    """

    first_day: int | None = None
    skip_days: tuple[int, ...] = ()
    most_day_rows: int | None = Field(default=None, ge=1)
    zero_weight_share: float = Field(default=0.0, ge=0, le=1)

    def choose(self, store: DayStore, span: slice, seed: int) -> np.ndarray:
        date, chosen = store.date[span], store.weight[span] > 0
        if self.zero_weight_share:
            chosen |= np.random.default_rng(seed).random(len(date)) < self.zero_weight_share
        chosen &= ~np.isnan(store.resp[span])
        if self.first_day is not None:
            chosen &= date >= self.first_day
        if self.most_day_rows:
            days, sizes = np.unique(date, return_counts=True)
            chosen &= np.isin(date, days[sizes <= self.most_day_rows])
        return span.start + np.flatnonzero(chosen & ~np.isin(date, self.skip_days))
