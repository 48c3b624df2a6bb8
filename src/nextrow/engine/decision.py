"""How a prediction becomes an answer."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .errors import SettingsError

KINDS = ("value", "centred", "trade", "rank", "position")


class Decision(NamedTuple):
    """A rule from predictions to the answers that a metric scores and a competition takes.

    Parameters
    ----------
    kind : {"value", "centred", "trade", "rank", "position"}
        The prediction itself; that less its step's mean; 1 to trade or 0 to pass; its place in
        the step, from 0 for the highest; or `centre + scale x prediction`, from `low` to `high`.
    threshold : float
        A row of positive weight is traded if its prediction is at least this.
    centre, scale, low, high : float
        Of a position. A run chooses the first two out of fold.

    Examples
    --------
    >>> Decision("rank").answers([0.1, 0.7, 0.3]).tolist()
    [2, 0, 1]
    >>> Decision("position", scale=10).answers([-0.5, 0.05]).tolist()
    [0.0, 1.5]
    """

    kind: str = "value"
    threshold: float = 0.0
    centre: float = 1.0
    scale: float = 1.0
    low: float = 0.0
    high: float = 2.0

    def answers(self, score: Any, weight: Any = 1.0, step: Any = None) -> np.ndarray:
        """`step` numbers each row's step from 0. Without it, the rows are one step."""
        score = np.asarray(score, np.float64)
        if self.kind == "value":
            return score
        if self.kind == "trade":
            return ((score >= self.threshold) & (np.asarray(weight) > 0)).astype(np.int64)
        if self.kind == "position":
            return np.clip(self.centre + self.scale * score, self.low, self.high)
        step = np.zeros(len(score), np.int64) if step is None else np.asarray(step)
        sizes = np.bincount(step)
        if self.kind == "centred":
            return score - np.bincount(step, score)[step] / sizes[step]
        if self.kind == "rank":
            places = np.empty(len(score), np.int64)
            places[np.lexsort((-score, step))] = np.arange(len(score))
            return places - (sizes.cumsum() - sizes)[step]
        raise SettingsError(f"the decision is {self.kind!r}; it must be one of {', '.join(KINDS)}")
