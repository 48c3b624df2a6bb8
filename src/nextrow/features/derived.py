"""Transforms that make new columns out of the row, or the row before it."""

from abc import abstractmethod
from typing import Literal

import numpy as np
from pydantic import Field

from nextrow.engine.columns import column_key
from nextrow.engine.program import INPUT, Program
from nextrow.features.transform import Column, ColumnTransform, Inputs, Step, Transform


class _Combination(Transform):
    """One new column. With `optional`, data that lacks `columns` passes unchanged."""

    columns: tuple[str, ...] = Field(min_length=2)
    optional: bool = False

    @abstractmethod
    def _combine(self, program: Program, places: list[int]) -> int: ...

    def fit(self, inputs: Inputs) -> Step:
        program, present = (
            Program(len(inputs.columns)),
            {column_key(c.name) for c in inputs.columns},
        )
        if self.optional and not present.issuperset(map(column_key, self.columns)):
            return Step(program, inputs.columns)
        combined = self._combine(program, inputs.places(self.columns))
        program.add("concat", INPUT, program.activation(combined, "finite"))
        return Step(program, [*inputs.columns, Column(f"{self.kind}({', '.join(self.columns)})")])


class Sum(_Combination):
    kind = "sum"

    def _combine(self, program: Program, places: list[int]) -> int:
        return program.dense(program.take(places), np.ones((1, len(places))))


class Ratio(_Combination):
    """The first column over the second plus `epsilon`."""

    kind = "ratio"
    columns: tuple[str, str]
    epsilon: float = 1e-5

    def _combine(self, program: Program, places: list[int]) -> int:
        divisor = program.affine(program.take(places[1:]), shift=self.epsilon)
        return program.add("divide", program.take(places[:1]), divisor)


class Lag(ColumnTransform):
    """The previous row's values, or in batches the symbol's own. Missing for the first row."""

    kind = "lag"
    append: bool = True

    def _map(self, program: Program, source: int, inputs: Inputs, places: list[int]) -> int:
        return program.add("lag", source)


class Apply(ColumnTransform):
    """The absolute value, the square, or the signed log, sign(x) ln(1 + |x|)."""

    kind = "apply"
    function: Literal["abs", "square", "log"]
    append: bool = True

    def _map(self, program: Program, source: int, inputs: Inputs, places: list[int]) -> int:
        if self.function == "square":
            return program.activation(program.add("multiply", source, source), "finite")
        size = program.activation(source, "abs")
        if self.function == "abs":
            return size
        return program.add(
            "multiply", program.activation(source, "sign"), program.activation(size, "log1p")
        )

    @property
    def _label(self) -> str:
        return self.function
