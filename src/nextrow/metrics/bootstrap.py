"""An interval for the total of a series whose neighbouring values move together."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from nextrow.metrics.skill import SIGNIFICANCE

MIN_BLOCKS, _MAX_BLOCKS, _N_DRAWS = 6, 60, 4000


class Interval(NamedTuple):
    low: float
    high: float


def block_interval(values: np.ndarray, block_length: int, seed: int = 0) -> Interval | None:
    """A 95% interval for the expected sum, from resampling blocks at least this long.

    A percentile bootstrap of few blocks claims skill several times too often. This one resamples
    the t statistic, which also allows for skew, and is never narrower than Student's interval.
    It is None if fewer than `MIN_BLOCKS` blocks hold anything but zeros.

    >>> low, high = block_interval(np.random.default_rng(0).normal(1, 1, 1000), 20)
    >>> 850 < low < 1000 < high < 1100
    True
    """
    n = min(len(values) // block_length, _MAX_BLOCKS)
    sums = np.array([block.sum() for block in np.array_split(values, max(n, 1))])
    if np.count_nonzero(sums) < MIN_BLOCKS:
        return None
    draws = np.random.default_rng(seed).choice(sums, (_N_DRAWS, n))
    spread = sums.std(ddof=1)
    errors = np.maximum(draws.std(axis=1, ddof=1), 1e-9 * spread + 1e-300) / np.sqrt(n)
    below, above = np.quantile(
        (draws.mean(axis=1) - sums.mean()) / errors, [SIGNIFICANCE, 1 - SIGNIFICANCE]
    )
    student, total, error = stdtrit(n - 1, 1 - SIGNIFICANCE), sums.sum(), spread * np.sqrt(n)
    return Interval(
        float(total - max(above, student) * error), float(total + max(-below, student) * error)
    )
