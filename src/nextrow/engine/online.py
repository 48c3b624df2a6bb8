"""Learning while serving: least squares with forgetting, on top of a trained model.

A member's basis holds what its output layer reads, and its own inputs. Adding `weights @ basis`
to its answer therefore moves that layer, and the ridge pulls it back to where training left it.
"""

from __future__ import annotations

import math
import operator
from typing import NamedTuple

import numpy as np

from .jit import entry_kernel, kernel


class Updates(NamedTuple):
    """How a bundle refits its members' linear corrections.

    Attributes
    ----------
    half_life : float
        In days with labels. A day that old counts half.
    ridge : float
        The pull towards the trained model, in rows of average weight.
    most_error : float or None
        A larger error counts as one of this size, so that one wild label cannot rule the fit.
    """

    half_life: float
    ridge: float
    most_error: float | None = None

    def as_json(self) -> dict[str, float | None]:
        return self._asdict()

    @property
    def is_sound(self) -> bool:
        return all(value is None or 0 < value < math.inf for value in self)


class Evidence(NamedTuple):
    """The weighted sums that least squares needs, over some rows."""

    gram: np.ndarray
    moments: np.ndarray
    weight: float
    n_rows: float

    @classmethod
    def none(cls, width: int) -> Evidence:
        return cls(np.zeros((width, width)), np.zeros(width), 0.0, 0.0)

    @classmethod
    def of(
        cls, basis: np.ndarray, error: np.ndarray, weight: np.ndarray, most_error: float | None
    ) -> Evidence:
        """`error` is the label less the frozen answer. A row with anything missing is left out."""
        with np.errstate(all="ignore"):
            usable = (weight > 0) & np.isfinite(
                weight * error * np.einsum("ij,ij->i", basis, basis)
            )
        if not usable.all():
            basis, error, weight = basis[usable], error[usable], weight[usable]
        error = error.clip(-most_error, most_error) if most_error else error
        root = np.sqrt(weight).astype(np.float32)
        scaled = basis * root[:, None]
        moments = (root * error).astype(np.float32) @ scaled
        return cls(scaled.T @ scaled, moments, float(weight.sum()), len(weight))

    def faded(self, half_life: float) -> Evidence:
        """A day later."""
        kept = 0.5 ** (1 / half_life)
        return Evidence(
            kept * self.gram, kept * self.moments, kept * self.weight, kept * self.n_rows
        )

    def plus(self, other: Evidence) -> Evidence:
        return Evidence(*map(operator.add, self, other))

    def solve(self, ridge: float) -> np.ndarray:
        """The weights of the correction."""
        weights = self.moments.astype(np.float64)
        penalty = ridge * self.weight / self.n_rows if self.weight > 0 else 1.0
        _solve_in_place(self.gram.astype(np.float64), penalty, weights)
        return weights


@kernel
def _take_away(row: np.ndarray, factor: float, other: np.ndarray) -> None:
    for j in range(len(row)):
        row[j] -= factor * other[j]


@entry_kernel
def _solve_in_place(gram: np.ndarray, penalty: float, x: np.ndarray) -> None:
    """Cholesky's method. LAPACK's threads can wait 100 times as long when the cores are busy."""
    n = len(x)
    for i in range(n):
        row = gram[i, i:]
        for k in range(i):
            _take_away(row, gram[k, i], gram[k, i:])
        # No exact pivot is below the penalty, though the rounding of float32 sums can be.
        pivot = math.sqrt(max(row[0], 0.0) + penalty)
        for j in range(1, len(row)):
            row[j] /= pivot
        row[0] = pivot
        x[i] /= pivot
        _take_away(x[i + 1 :], x[i], row[1:])
    for i in range(n - 1, -1, -1):
        total = x[i]
        for j in range(i + 1, n):
            total -= gram[i, j] * x[j]
        x[i] = total / gram[i, i]
