"""Whether choosing among many helps, judged on other days than those that made the choice."""

from collections.abc import Callable

import numpy as np

from nextrow.metrics.skill import MeanTest, mean_test

# One-sided. It is looser than a claim of skill, since a wrong choice here costs little.
MOST_P_VALUE = 0.05


def walk_forward(
    choose: Callable[[slice], np.ndarray], n_days: int, horizon: int, n_blocks: int | None = None
) -> MeanTest | None:
    """Test the gains of what would have been chosen, on each block of days, before it began.

    Parameters
    ----------
    choose : function
        From the days that it may look at, to its choice's gain on each of all the days.
    horizon : int
        A choice sees only days whose labels have ended.
    n_blocks : int, optional
        By default, each day is a block.
    """
    gains = [
        choose(slice(block[0] - horizon + 1))[block]
        for block in np.array_split(np.arange(n_days), min(n_blocks or n_days, n_days))
        if block[0] >= horizon
    ]
    return mean_test(np.concatenate(gains), horizon) if gains else None


def is_evidence(test: MeanTest | None) -> bool:
    return test is not None and test.p_value < MOST_P_VALUE
