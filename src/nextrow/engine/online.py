"""Learning while serving: least squares with forgetting, on top of a trained model.

A member's basis holds what its output layer reads, and its own inputs. Adding `weights @ basis`
to its answer therefore moves that layer, and the ridge pulls it back to where training left it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np


class Updates(NamedTuple):
    """How a bundle learns from each day's labels.

    Attributes
    ----------
    half_life : float
        In days with labels. A day that old counts half.
    ridge : float
        The pull towards the trained model, in rows of average weight.
    """

    half_life: float
    ridge: float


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
    def of(cls, basis: np.ndarray, error: np.ndarray, weight: np.ndarray) -> Evidence:
        """`error` is the label less the frozen answer. A row with anything missing is left out."""
        with np.errstate(all="ignore"):
            usable = (weight > 0) & np.isfinite(
                weight * error * np.einsum("ij,ij->i", basis, basis)
            )
        if not usable.all():
            basis, error, weight = basis[usable], error[usable], weight[usable]
        root = np.sqrt(weight).astype(np.float32)
        scaled = basis * root[:, None]
        moments = (root * error).astype(np.float32) @ scaled
        return cls(scaled.T @ scaled, moments, float(weight.sum()), len(weight))

    def followed_by(self, day: Evidence, half_life: float) -> Evidence:
        kept: Any = np.float64(0.5 ** (1 / half_life))
        return Evidence(*(kept * old + new for old, new in zip(self, day)))

    def solve(self, ridge: float) -> np.ndarray:
        """The weights of the correction."""
        if not self.weight > 0:
            return np.zeros(len(self.moments))
        gram = self.gram.astype(np.float64)
        gram.flat[:: len(gram) + 1] += ridge * self.weight / self.n_rows
        return np.linalg.solve(gram, self.moments)
