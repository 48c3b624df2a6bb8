"""The trimmed mean that blends members, and the shares of families in a weighted blend."""

from __future__ import annotations

import math
from typing import Any, Mapping, Sequence

import numpy as np

from .errors import NextrowError
from .jit import kernel


def n_trimmed(n: int, keep: float) -> int:
    """How many of `n` sorted values each end loses. Halves round up; at least one value stays."""
    if not 0 < keep <= 1:
        raise NextrowError(f"keep is {keep}; it must be above 0 and at most 1")
    # The nudge keeps a true half, such as 5 x (1 - 0.8) / 2, from falling short in binary.
    return min(math.floor(n * (1 - keep) / 2 + 0.5 + 1e-9), (n - 1) // 2)


def family_shares(weights: Mapping[str, float], families: Sequence[str]) -> np.ndarray:
    """The weights of the families that serve a row, scaled to add up to 1.

    If they are all zero, as they can be once members have been shed, the shares are equal.
    """
    values = np.array([weights.get(family, np.nan) for family in families], np.float64)
    if not (np.isfinite(values) & (values >= 0)).all():
        raise NextrowError(f"each of {list(families)} needs a weight of zero or more in the blend")
    return values / values.sum() if values.any() else np.full(len(values), 1 / len(values))


def middle_mean(values: Any, keep: float = 0.6, axis: int = -1) -> Any:
    """Average the middle share of the values along an axis.

    Parameters
    ----------
    values : array-like
        A NaN makes its mean NaN.
    keep : float
        The share that is kept. With 0.6, three values give the median and 15 the middle 9.
    axis : int
        The axis that is blended away.

    Examples
    --------
    >>> float(middle_mean([0.0, 0.4, 0.5, 0.6, 9.0]))
    0.5
    """
    ordered = np.moveaxis(np.array(values, dtype=np.float64), axis, -1)
    ordered.sort()
    n = ordered.shape[-1]
    if n == 0:
        raise NextrowError("middle_mean needs at least one value")
    trim = n_trimmed(n, keep)
    mean = ordered[..., trim : n - trim].mean(axis=-1)
    return np.where(np.isnan(ordered[..., -1]), np.nan, mean)[()]


@kernel
def blend_members(
    x: np.ndarray, out: np.ndarray, n_members: int, trim: int, ordered: np.ndarray
) -> None:
    """Blend label by label; `x` holds one member's labels after another's.

    A member that overflows to NaN counts as the lowest, so it can never cause a trade.
    """
    n_labels = len(out)
    for label in range(n_labels):
        total = 0.0
        for member in range(n_members):
            value, place = x[member * n_labels + label], member
            value = -np.inf if np.isnan(value) else value
            while place > 0 and ordered[place - 1] > value:
                ordered[place] = ordered[place - 1]
                place -= 1
            ordered[place] = value
        for place in range(trim, n_members - trim):
            total += ordered[place]
        out[label] = -np.inf if np.isnan(total) else total / (n_members - 2 * trim)
