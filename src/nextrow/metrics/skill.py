"""Can a result be told from luck?"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

SIGNIFICANCE = 0.025  # one-sided: the lower end of a 95% interval is above zero
MIN_DAYS = 5


class MeanTest(NamedTuple):
    """A daily mean, its 95% interval, and the one-sided p-value against a mean of zero."""

    mean: float
    low: float
    high: float
    p_value: float


def least_days(horizon: int) -> int:
    """The fewest days on which labels of this horizon can show skill."""
    return max(MIN_DAYS, 4 * horizon)


def mean_test(daily: np.ndarray, horizon: int = 1) -> MeanTest | None:
    """A t-test that allows for correlated days. None if there are too few.

    The variance comes from the slowest cosine waves of the series (the equal-weighted cosine
    estimator of Lazarus, Lewis, Stock and Watson). Its few degrees of freedom keep it honest on
    a month of days, where a block bootstrap claims skill far too often.

    Labels that look `horizon` days ahead overlap, so only waves much slower than that are used,
    and each is scaled up by what the overlap can have taken from it.
    """
    n, mean = len(daily), float(np.mean(daily))
    if n < least_days(horizon):
        return None
    horizon = max(horizon, 1)
    n_waves = max(2, min(int(0.4 * n ** (2 / 3)), n // (2 * horizon)))
    waves = np.cos(np.pi * np.outer(np.arange(n_waves + 1), np.arange(n) + 0.5) / n)
    # The variance of each wave, from the level one up, if the days overlap as far as they can.
    spreads = np.array([np.sum(np.convolve(wave, np.ones(horizon)) ** 2) for wave in waves])
    sizes = (waves[1:] @ (daily - mean)) ** 2
    error = float(np.sqrt(spreads[0] * np.mean(sizes / spreads[1:])) / n)
    if error == 0:
        return MeanTest(mean, mean, mean, float(mean <= 0))
    margin = float(stdtrit(n_waves, 1 - SIGNIFICANCE)) * error
    return MeanTest(mean, mean - margin, mean + margin, float(stdtr(n_waves, -mean / error)))
