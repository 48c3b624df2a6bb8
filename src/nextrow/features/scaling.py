"""Transforms that tame the scale and the tails of the features."""

import numpy as np
from pydantic import Field
from scipy.special import ndtr

from nextrow.engine.program import Program
from nextrow.features.transform import ColumnTransform, Inputs


class Standardize(ColumnTransform):
    """Clip to the training days' quantiles `tail` and 1 - `tail`, then centre and scale."""

    kind = "standardize"
    tail: float = Field(default=0.001, ge=0, lt=0.5)

    def _map(self, program: Program, source: int, inputs: Inputs, places: list[int]) -> int:
        low, high = inputs.quantiles([self.tail, 1 - self.tail], places)
        values = inputs.values[:, places].clip(np.float32(low), np.float32(high))
        missing, origin = np.isnan(values), np.float32((low + high) / 2)
        values -= origin
        values[missing] = 0
        count = np.maximum(len(values) - np.count_nonzero(missing, axis=0), 1)
        mean = values.sum(axis=0, dtype=np.float64) / count
        variance = np.einsum("ij,ij->j", values, values, dtype=np.float64) / count - mean**2
        mean, std = origin + mean, np.sqrt(variance.clip(0))
        # Centring comes first and alone, so that a large mean costs no precision.
        centred = program.affine(program.add("clip", source, low=low, high=high), shift=-mean)
        return program.affine(centred, scale=1 / np.where((low < high) & (std > 0), std, 1))


class RankGauss(ColumnTransform):
    """Map each value to the normal score of its rank among the training rows, from -3 to 3."""

    kind = "rank_gauss"
    n_knots: int = Field(default=32, ge=2)

    def _map(self, program: Program, source: int, inputs: Inputs, places: list[int]) -> int:
        scores = np.linspace(-3, 3, self.n_knots)
        knots = inputs.quantiles(ndtr(scores), places).T.astype(np.float32)
        # Tied knots, as at a spike, share the mean score of the rows that they stand for.
        mass = (knots[:, :, None] == knots[:, None, :]) * np.exp(-(scores**2) / 2)
        return program.add(
            "interpolate", source, knots=knots, heights=mass @ scores / mass.sum(axis=2)
        )
