"""An auxiliary target at a longer horizon, made by adding up a label's later values."""

import numpy as np
from pydantic import Field, NonNegativeInt

from nextrow.datasets.store import DayStore
from nextrow.engine.columns import column_key, some_of
from nextrow.engine.errors import SettingsError
from nextrow.engine.lanes import Lanes
from nextrow.settings import Settings


class SumAhead(Settings):
    """The sum of a `label` over the symbol's rows that lie so many `rows` ahead; 0 is its own.

    It never leaves the day, so it needs no longer gap. What is missing or past the day counts as 0.
    """

    label: str
    rows: tuple[NonNegativeInt, ...] = Field(min_length=1)

    def of(self, store: DayStore, rows: np.ndarray) -> np.ndarray:
        keys = [column_key(name) for name in store.schema.returns]
        if column_key(self.label) not in keys or store.symbol is None:
            raise SettingsError(
                f"targets.ahead needs symbols, and {self.label!r} among the labels "
                f"{some_of(store.schema.returns)}"
            )
        days = store.rows(*store.date[rows[[0, -1]]])
        lanes = Lanes(store.symbol[days] + 1j * store.date[days])
        label = np.nan_to_num(store.returns[days, keys.index(column_key(self.label))])[lanes.rows]
        places, ends = np.arange(len(label)), np.repeat(lanes.lengths.cumsum(), lanes.lengths)
        total = np.empty(len(label))
        total[lanes.rows] = sum(
            label.take(places + n, mode="clip") * (places + n < ends) for n in self.rows
        )
        return total[rows - days.start]
