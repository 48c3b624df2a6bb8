"""Transforms that append new columns."""

from abc import abstractmethod

import numpy as np
from pydantic import Field

from nextrow.engine.program import INPUT, Program
from nextrow.features.transform import Inputs, Step, Transform


class _Combination(Transform):
    """One new column. With `optional`, data that lacks `columns` passes unchanged."""

    columns: tuple[str, ...] = Field(min_length=2)
    optional: bool = False

    @abstractmethod
    def _combine(self, program: Program, operands: list[int]) -> int: ...

    def fit(self, inputs: Inputs) -> Step:
        program = Program(len(inputs.names))
        if self.optional and not inputs.has(self.columns):
            return Step(program, inputs.names)
        operands = [program.add("take", INPUT, columns=[j]) for j in inputs.places(self.columns)]
        program.add("concat", INPUT, program.activation(self._combine(program, operands), "finite"))
        return Step(program, [*inputs.names, f"{self.kind}({', '.join(self.columns)})"])


class Sum(_Combination):
    kind = "sum"

    def _combine(self, program: Program, operands: list[int]) -> int:
        ones = np.ones((1, len(operands)))
        return program.add(
            "dense", program.add("concat", *operands), weight=ones, bias=[0], int16=False
        )


class Ratio(_Combination):
    """The first column over the second plus `epsilon`."""

    kind = "ratio"
    columns: tuple[str, str]
    epsilon: float = 1e-5

    def _combine(self, program: Program, operands: list[int]) -> int:
        return program.add("divide", operands[0], program.affine(operands[1], shift=self.epsilon))
