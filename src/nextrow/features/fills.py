"""Transforms that fill missing values from the past."""

import numpy as np
from pydantic import Field

from nextrow.engine.program import Program
from nextrow.features.spikes import find_spikes
from nextrow.features.transform import ColumnTransform, Inputs


class PastDayMean(ColumnTransform):
    """Fill with the previous day's mean; see `nextrow.fill_past_day_mean`.

    `n_days` makes it a rolling mean of that many daily means, and `half_life`, in days, an
    exponentially weighted one.
    """

    kind = "past_day_mean"
    n_days: int = Field(default=1, ge=1, le=1000)
    half_life: float | None = Field(default=None, gt=0)

    def _map(self, program: Program, source: int, inputs: Inputs, places: list[int]) -> int:
        decay = 0.5 ** (1 / self.half_life) if self.half_life else 0
        return program.add("past_day_mean", source, n_days=self.n_days, decay=decay)


class TrainingMean(ColumnTransform):
    """Fill with the mean over the training days."""

    kind = "training_mean"

    def _map(self, program: Program, source: int, inputs: Inputs, places: list[int]) -> int:
        return program.add(
            "coalesce", source, program.constant(inputs.statistic(np.nanmean, places))
        )


class ForwardFill(ColumnTransform):
    """Fill with the last value seen (in batches, for that symbol), or 0 before the first."""

    kind = "forward_fill"

    def _map(self, program: Program, source: int, inputs: Inputs, places: list[int]) -> int:
        zeros = program.constant(np.zeros(len(places)))
        return program.add("coalesce", program.add("forward_fill", source), zeros)


class SpikeFill(ColumnTransform):
    """Fill a column that has a spike with that value. The others are left for another fill."""

    kind = "spike_fill"
    least_share: float = Field(default=0.05, gt=0, le=1)

    def _map(self, program: Program, source: int, inputs: Inputs, places: list[int]) -> int:
        spikes, _ = find_spikes(inputs.values[:, places], self.least_share)
        return program.add("coalesce", source, program.constant(spikes))


class SideMedian(ColumnTransform):
    """Fill with the training median of the rows on the same side: `side` above zero, or not."""

    kind = "side_median"
    side: str = "feature_0"

    def _map(self, program: Program, source: int, inputs: Inputs, places: list[int]) -> int:
        (side,) = inputs.places([self.side])
        positive = inputs.values[:, side] > 0

        def median(rows: np.ndarray) -> int:
            medians = inputs.statistic(
                lambda values, axis: np.nanmedian(values[rows], axis), places
            )
            return program.constant(medians)

        chosen = program.add(
            "select", program.is_positive(side), median(positive), median(~positive)
        )
        return program.add("coalesce", source, chosen)
