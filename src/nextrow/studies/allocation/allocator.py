"""Share out a budget: exactly for known gains, or softly for uncertain ones."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.stats import rankdata

from nextrow.engine.errors import NextrowError

# Soft allocations keep this far inside the limits, so that no order of adding them up breaks one.
_MARGIN = 1e-11


@dataclass(frozen=True)
class Limits:
    """What an allocation must keep to. Impossible limits are refused, by name.

    Attributes
    ----------
    budget, cap : float
        The most that all rows get together, and that one row gets.
    floor : float
        The least that the `protected` rows get together, in the same units.
    protected : (n,) bool array
    """

    budget: float
    cap: float
    floor: float
    protected: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, "protected", np.asarray(self.protected, bool))
        for name in ("budget", "cap", "floor"):
            if not 0 <= (value := getattr(self, name)) < np.inf:
                raise NextrowError(f"the {name} is {value}; it must be finite and not negative")
        if self.floor > self.budget:
            raise NextrowError(
                f"the floor of {self.floor:,.10g} is over the budget of {self.budget:,.10g}"
            )
        if self.floor > self.protected_room * (1 + _MARGIN):
            raise NextrowError(
                f"the floor of {self.floor:,.10g} cannot be met: it covers "
                f"{self.protected.sum():,} rows, which take at most {self.protected_room:,.10g} "
                f"under the cap of {self.cap:,.10g}"
            )

    @property
    def protected_room(self) -> float:
        return self.cap * int(self.protected.sum())

    def scaled_to(self, protected: np.ndarray) -> "Limits":
        """The same limits per row, for other rows. The floor stops at what they can take."""
        share = len(protected) / len(self.protected)
        floor = min(self.floor * share, self.cap * int(protected.sum()))
        return Limits(self.budget * share, self.cap, floor, protected)

    def _with_margin(self) -> "Limits":
        floor = min(self.floor * (1 + _MARGIN), self.protected_room, self.budget)
        return Limits(max(self.budget * (1 - _MARGIN), floor), self.cap, floor, self.protected)


def best_allocation(gains: np.ndarray, limits: Limits) -> np.ndarray:
    """The allocation that earns most, given each row's gain per unit.

    The floor goes to the best protected rows, and the rest to the best rows that have room and
    a positive gain. Equal gains go in row order.

    >>> best_allocation([3, 2, 1, -1], Limits(20, 10, 5, [False, False, True, True]))
    array([10.,  5.,  5.,  0.])
    """
    gains = np.asarray(gains, float)
    if gains.shape != limits.protected.shape or not np.isfinite(gains).all():
        raise NextrowError(f"expected a finite gain for each of {len(limits.protected):,} rows")
    order = np.argsort(-gains, kind="stable")
    first = _pour(limits.floor, float(limits.cap) * limits.protected[order])
    second = _pour(limits.budget - limits.floor, (limits.cap - first) * (gains[order] > 0))
    allocation = np.empty(len(gains))
    allocation[order] = np.minimum(first + second, limits.cap)
    return allocation


def mean_allocation(gain_draws: Iterable[np.ndarray], limits: Limits) -> np.ndarray:
    """The mean of the best allocations for several plausible sets of gains.

    It has the least squared error against them, and keeps to the limits because each of them does.
    """
    limits, total, n_draws = limits._with_margin(), np.zeros(len(limits.protected)), 0
    for gains in gain_draws:
        total += best_allocation(gains, limits)
        n_draws += 1
    if not n_draws:
        raise NextrowError("expected at least one set of gains")
    return np.minimum(total / n_draws, limits.cap)


def ramp_allocation(gains: np.ndarray, limits: Limits, width: float = 0.6) -> np.ndarray:
    """Fall in a straight line from the cap to nothing, over the ranks around the last row funded.

    `width` is a share of the rows that the budget fills: 0.6 is ranks 350 to 650 for 500 rows.
    Where that would break the floor, the protected rows' ramp moves down the ranks until it holds.
    """
    limits = limits._with_margin()
    total = best_allocation(gains, limits).sum()
    if total == 0:
        return np.zeros(len(gains))
    ranks, width = rankdata(-np.asarray(gains, float)), max(width * total / limits.cap, 1)

    def ramp(ranks: np.ndarray, amount: float) -> np.ndarray:
        def ending_at(end: float) -> np.ndarray:
            return limits.cap * ((end - ranks) / width).clip(0, 1)

        far = len(gains) + width + 1
        amount = np.clip(amount, 0, ending_at(far).sum())
        return ending_at(brentq(lambda end: ending_at(end).sum() - amount, 0, far, xtol=1e-14))

    allocation, protected = ramp(ranks, total), limits.protected
    if allocation[protected].sum() < limits.floor:
        allocation[protected] = ramp(ranks[protected], limits.floor)
        allocation[~protected] = ramp(ranks[~protected], total - limits.floor)
    return allocation


def _pour(amount: float, room: np.ndarray) -> np.ndarray:
    """Fill each room in turn, until the amount runs out."""
    return (amount - (room.cumsum() - room)).clip(0, room)
