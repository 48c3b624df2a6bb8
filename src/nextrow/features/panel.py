"""Transforms for batches: across a time step's symbols, and along each symbol's history."""

from typing import Literal

import numpy as np
from pydantic import Field

from nextrow.engine.columns import SYMBOL_ID, TIME_ID
from nextrow.engine.errors import NextrowError
from nextrow.engine.program import INPUT, MOST_WINDOW, Program
from nextrow.features.transform import Column, ColumnTransform, Inputs, Step, Transform

Statistic = Literal["mean", "std", "excess"]


class _PanelStatistic(ColumnTransform):
    """By default it is taken of the data's own features, and not of those added to them."""

    needs_batches = True
    statistic: Statistic = "mean"
    append: bool = True

    def _places(self, inputs: Inputs) -> list[int]:
        places = inputs.places(self.columns)
        return places if self.columns else [j for j in places if j < len(inputs.schema.features)]


class Market(_PanelStatistic):
    """A statistic over the symbols of the row's time step. `excess` is the value less the mean."""

    kind = "market"

    def _map(self, program: Program, source: int, inputs: Inputs, places: list[int]) -> int:
        mean = program.add("step_mean", source)
        if self.statistic == "mean":
            return mean
        excess = program.add("subtract", source, mean)
        if self.statistic == "excess":
            return excess
        variance = program.add("step_mean", program.add("multiply", excess, excess))
        return program.activation(variance, "power", 0.5)

    @property
    def _label(self) -> str:
        return f"market_{self.statistic}"


class Rolling(_PanelStatistic):
    """A statistic over the symbol's last `window` rows, this one included."""

    kind = "rolling"
    window: int = Field(default=100, ge=2, le=MOST_WINDOW)

    def _map(self, program: Program, source: int, inputs: Inputs, places: list[int]) -> int:
        both, first = program.add("rolling", source, window=self.window), np.arange(len(places))
        result = program.take(first + len(places) * (self.statistic == "std"), both)
        return program.add("subtract", source, result) if self.statistic == "excess" else result

    @property
    def _label(self) -> str:
        return f"rolling_{self.statistic}_{self.window}"


class Ids(Transform):
    """Append the row's time and its symbol, which a model does not otherwise see."""

    kind = "ids"
    needs_batches = True
    columns: tuple[Literal["time_id", "symbol_id"], ...] = Field(default=("time_id",), min_length=1)

    def fit(self, inputs: Inputs) -> Step:
        if SYMBOL_ID in self.columns and inputs.schema.kind == "prices":
            raise NextrowError("a stock's symbol_id is its place in one file, so it is no feature")
        program = Program(len(inputs.columns))
        places = [[TIME_ID, SYMBOL_ID].index(name) for name in self.columns]
        program.add("concat", INPUT, program.take(places, program.add("ids", INPUT)))
        return Step(program, [*inputs.columns, *map(Column, self.columns)])


class PastLabels(Transform):
    """Append the symbol's mean and last labels of the previous day; missing if it was away."""

    kind = "past_labels"
    needs_batches = True

    def fit(self, inputs: Inputs) -> Step:
        program, labels = Program(len(inputs.columns)), inputs.schema.labels
        program.add("concat", INPUT, program.add("past_labels", INPUT, n_labels=len(labels)))
        added = [f"past_{part}({label})" for part in ("mean", "last") for label in labels]
        return Step(program, [*inputs.columns, *map(Column, added)])
