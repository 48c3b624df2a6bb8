"""Transforms that tame the scale and the tails of the features."""

import warnings

import numpy as np
from pydantic import Field

from nextrow.engine.program import INPUT, Program
from nextrow.features.transform import Inputs, Step, Transform


class Standardize(Transform):
    """Clip to the training days' quantiles `tail` and 1 - `tail`, then centre and scale."""

    kind = "standardize"
    tail: float = Field(default=0.001, ge=0, lt=0.5)

    def fit(self, inputs: Inputs) -> Step:
        values = inputs.values
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            low, high = np.nan_to_num(np.nanquantile(values, [self.tail, 1 - self.tail], axis=0))
            clipped = values.clip(low, high, dtype=np.float32)
            mean = np.nan_to_num(np.nanmean(clipped, axis=0, dtype=np.float64))
            std = np.nanstd(clipped.astype(np.float64), axis=0)
        program = Program(len(inputs.names))
        # Centring comes first and alone, so that a large mean costs no precision.
        centred = program.affine(program.add("clip", INPUT, low=low, high=high), shift=-mean)
        program.affine(centred, scale=1 / np.where(std > 1e-30, std, 1))
        return Step(program, inputs.names)
