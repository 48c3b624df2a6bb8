"""Transforms that make new columns out of the row, or the row before it."""

from abc import abstractmethod
from typing import Literal

from pydantic import Field

from nextrow.engine.columns import column_key
from nextrow.engine.program import INPUT, Program
from nextrow.features.formulas import EachColumn, add_formula
from nextrow.features.transform import Column, FittedTransform, Inputs, Transform

_APPLIED = {"abs": "abs(x)", "square": "x ** 2", "log": "sign(x) * log1p(abs(x))"}


class _Combination(Transform):
    """One new column. With `optional`, data that lacks `columns` passes unchanged."""

    columns: tuple[str, ...] = Field(min_length=2)
    optional: bool = False

    @abstractmethod
    def _formula(self, names: list[str]) -> str: ...

    def fit(self, inputs: Inputs) -> FittedTransform:
        program = Program(len(inputs.columns))
        present = {column_key(column.name) for column in inputs.columns}
        if self.optional and not present.issuperset(map(column_key, self.columns)):
            return FittedTransform(program, inputs.columns)
        sources = {f"x{i}": program.take([j]) for i, j in enumerate(inputs.places(self.columns))}
        program.add("concat", INPUT, add_formula(program, self._formula([*sources]), sources))
        return FittedTransform(
            program, [*inputs.columns, Column(f"{self.kind}({', '.join(self.columns)})")]
        )


class Sum(_Combination):
    kind = "sum"

    def _formula(self, names: list[str]) -> str:
        return f"sum({', '.join(names)})"


class Ratio(_Combination):
    """The first column over the second plus `epsilon`."""

    kind = "ratio"
    columns: tuple[str, str]
    epsilon: float = 1e-5

    def _formula(self, names: list[str]) -> str:
        return f"{names[0]} / ({names[1]} + {self.epsilon!r})"


class Lag(EachColumn):
    """The previous row's values, or in steps the symbol's own. Missing for the first row."""

    kind = "lag"
    append: bool = True

    @property
    def _formula(self) -> str:
        return "lag(x)"


class Apply(EachColumn):
    """The absolute value, the square, or the signed log, sign(x) ln(1 + |x|)."""

    kind = "apply"
    function: Literal["abs", "square", "log"]
    append: bool = True

    @property
    def _formula(self) -> str:
        return _APPLIED[self.function]

    @property
    def _label(self) -> str:
        return self.function
