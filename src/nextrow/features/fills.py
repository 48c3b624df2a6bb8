"""Transforms that fill missing values."""

from nextrow.engine.program import INPUT, Program
from nextrow.features.transform import Inputs, Step, Transform


class PastDayMean(Transform):
    """Fill with the previous day's mean; see `nextrow.fill_past_day_mean`."""

    kind = "past_day_mean"

    def fit(self, inputs: Inputs) -> Step:
        program = Program(len(inputs.names))
        program.add("past_day_mean", INPUT)
        return Step(program, inputs.names)
