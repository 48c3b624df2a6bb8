"""Transforms for batches: across a time step's symbols, and along each symbol's history."""

from typing import Literal

from pydantic import Field

from nextrow.engine.columns import SYMBOL_ID, TIME_ID
from nextrow.engine.errors import NextrowError
from nextrow.engine.formula_functions import MOST_WINDOW
from nextrow.engine.program import INPUT, Program
from nextrow.features.formulas import EachColumn
from nextrow.features.transform import Column, FittedTransform, Inputs, Transform

Statistic = Literal["mean", "std", "excess"]


class _PanelStatistic(EachColumn):
    """By default it is taken of the data's features and the formulas, not of what others add."""

    needs_batches = True
    statistic: Statistic = "mean"
    append: bool = True

    def _places(self, inputs: Inputs) -> list[int]:
        places = inputs.places(self.columns)
        return places if self.columns else [j for j in places if j < inputs.n_own]

    def _chosen(self, mean: str, std: str) -> str:
        return {"mean": mean, "std": std, "excess": f"x - {mean}"}[self.statistic]


class Market(_PanelStatistic):
    """A statistic over the symbols of the row's time step. `excess` is the value less the mean."""

    kind = "market"

    @property
    def _formula(self) -> str:
        return self._chosen("cs_mean(x)", "cs_std(x, ddof=0)")

    @property
    def _label(self) -> str:
        return f"market_{self.statistic}"


class Rolling(_PanelStatistic):
    """A statistic over the symbol's last `window` rows, this one included."""

    kind = "rolling"
    window: int = Field(default=100, ge=2, le=MOST_WINDOW)

    @property
    def _formula(self) -> str:
        window = f"x, {self.window}, min_count=1"
        return self._chosen(f"ts_mean({window})", f"ts_std({window}, ddof=0)")

    @property
    def _label(self) -> str:
        return f"rolling_{self.statistic}_{self.window}"


class Ids(Transform):
    """Append the row's time and its symbol, which a model does not otherwise see."""

    kind = "ids"
    needs_batches = True
    columns: tuple[Literal["time_id", "symbol_id"], ...] = Field(default=("time_id",), min_length=1)

    def fit(self, inputs: Inputs) -> FittedTransform:
        if SYMBOL_ID in self.columns and inputs.schema.kind == "prices":
            raise NextrowError("a stock's symbol_id is its place in one file, so it is no feature")
        program = Program(len(inputs.columns))
        places = [[TIME_ID, SYMBOL_ID].index(name) for name in self.columns]
        program.add("concat", INPUT, program.take(places, program.add("ids", INPUT)))
        return FittedTransform(program, [*inputs.columns, *map(Column, self.columns)])


class PastLabels(Transform):
    """Append the symbol's mean and last labels of the previous day; missing if it was away."""

    kind = "past_labels"
    needs_batches = True

    def fit(self, inputs: Inputs) -> FittedTransform:
        program, labels = Program(len(inputs.columns)), inputs.schema.labels
        program.add("concat", INPUT, program.add("past_labels", INPUT, n_labels=len(labels)))
        added = [f"past_{part}({label})" for part in ("mean", "last") for label in labels]
        return FittedTransform(program, [*inputs.columns, *map(Column, added)])
