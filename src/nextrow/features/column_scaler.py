"""Centre and scale the columns of an array in memory."""

from typing import Any, NamedTuple, Self

import numpy as np

# What is left of a constant column, as a share of its mean, is rounding error.
_ROUNDING = 1e-6


class ColumnScaler(NamedTuple):
    """A column that never varied has an infinite `deviation`, and so becomes 0.

    >>> ColumnScaler.fit(np.array([[1.0, 7], [3, 7]]))(np.array([[np.nan, 8], [50, 7]]), limit=5)
    array([[0., 0.],
           [5., 0.]])
    """

    mean: np.ndarray
    deviation: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, dtype: Any = np.float64, least: float = 0) -> Self:
        """Missing values are passed over. A deviation of `least` or less counts as none."""
        is_known = ~np.isnan(values)
        counts = is_known.sum(axis=0).clip(1)
        mean = values.sum(axis=0, dtype=np.float64, where=is_known) / counts
        deviation = np.sqrt(np.square(values - mean).sum(axis=0, where=is_known) / counts)
        deviation[deviation <= np.maximum(_ROUNDING * abs(mean), least)] = np.inf
        return cls(mean.astype(dtype), deviation.astype(dtype))

    def __call__(self, values: np.ndarray, limit: float = np.inf) -> np.ndarray:
        """In deviations from the mean, up to `limit`. A missing value stands at the mean."""
        scaled = ((values - self.mean) / self.deviation).clip(-limit, limit)
        scaled[np.isnan(scaled)] = 0
        return scaled
