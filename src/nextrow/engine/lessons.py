"""What an update of a whole model learns from, and how it is told to learn."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

# The share of the labels' spread within which an absolute error is rounded off, as Huber's is.
_KNEES = {"squared": np.inf, "huber": 1.0, "absolute": 0.1}


class Lesson(NamedTuple):
    """The rows of whole days, in time order. A row with no usable label has weight and label 0."""

    inputs: np.ndarray
    day: np.ndarray
    time: np.ndarray
    symbol: np.ndarray
    weight: np.ndarray
    label: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[Lesson]) -> Lesson:
        return cls(*map(np.concatenate, zip(*parts)))

    def take(self, rows: slice | np.ndarray) -> Lesson:
        return Lesson(*(column[rows] for column in self))


class Objective(NamedTuple):
    """The loss that the members were trained on.

    Attributes
    ----------
    loss : {"squared", "huber", "absolute"}
    spread : float
        The standard deviation of the training labels.
    most_error : float or None
        A larger error pulls no harder than this one, so a wild label cannot wreck a model.
    """

    loss: str
    spread: float
    most_error: float | None

    def pulls(self, error: np.ndarray) -> np.ndarray:
        """The slope of each row's loss, in the label's unit."""
        knee = min(_KNEES[self.loss] * self.spread, self.most_error or np.inf)
        return error.clip(-knee, knee)

    def total(self, error: np.ndarray, weight: np.ndarray) -> float:
        pull = self.pulls(error)
        return float(np.sum(weight * pull * (error - pull / 2), dtype=np.float64))

    @property
    def is_sound(self) -> bool:
        return self.loss in _KNEES and 0 < self.spread < np.inf


class DroppedUpdate(Exception):
    """The update went wrong, and the model stays as it was."""
