"""The shape of each of the competition's features, for the stand-in.

Features come in families of like shape. Each family has one rounded set of figures, typical of
the published statistics of its members.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

N_FEATURES = 130

_QUARTILE, _EDGE = float(ndtri(0.75)), 4.9  # the largest of 2.4M normal draws is near the edge
_GRID = np.linspace(-_EDGE, _EDGE, 4001)


class Shape(NamedTuple):
    columns: tuple[int, ...]
    lowest: float
    lower_quartile: float
    upper_quartile: float
    highest: float
    std: float


SPIKES_ON_BUYS, SPIKES_ON_SELLS = (85, 88, 91, 94), (97, 100, 103, 106)
SMALL_SPIKES = (1, 2, 69, 70, 71)

_SHAPES = [
    Shape(SMALL_SPIKES, -2.9, -1.2, 1.4, 95, 2.3),
    Shape((3, 4, 5, 6, 37, 38, 39, 40), -25, -1.0, 1.05, 25, 1.9),
    Shape((7, 8, 11, 12, 17, 18, 21, 22, 27, 28, 31, 32), -48, -0.8, 1.05, 50, 2.0),
    Shape((9, 10, 13, 14, 15, 16, 19, 20, 23, 24, 25, 26), -115, -1.0, 1.3, 110, 2.1),
    Shape((29, 30, 33, 34, 35, 36), -120, -0.9, 1.4, 80, 2.1),
    Shape((41, 42, 43, 45, 47, 53, 54), -5.6, -1.0, 1.4, 40, 2.15),
    Shape((44, 46, 48, 49, 50, 51), -5, -0.8, 1.1, 350, 3.2),
    Shape((52,), -5.8, -1.5, 1.5, 6.6, 1.9),
    Shape((55, 56, 57, 58, 59), -5, -0.8, 0.9, 1100, 7.5),
    Shape((60, 61, 62, 63), -5.7, -0.9, 1.45, 10.3, 2.2),
    Shape((65, 66, 67, 68), -6, -1.1, 2.1, 9, 2.25),
    Shape(tuple(range(72, 84)), -95, -0.9, 0.9, 70, 2.1),
    Shape(SPIKES_ON_BUYS + SPIKES_ON_SELLS, -1.35, -1.35, 1.3, 190, 2.45),
    Shape((84, 86, 87, 92, 93, 96, 98, 99, 104, 105), -1.9, -0.7, 0.9, 115, 2.2),
    Shape((89, 90, 95, 101, 102, *range(107, 120)), -4.3, -0.95, 1.15, 105, 2.4),
    Shape(tuple(range(120, 130)), -6.4, -1.1, 1.35, 75, 2.05),
]
SPIKE_SHARE, SMALL_SPIKE_SHARE = 0.3, 0.12

# The share of each day that a group is missing for, at the open and after lunch.
MISSING_SHARES = {
    0.165: (7, 8, 17, 18, 27, 28),
    0.147: tuple(range(72, 115, 6)),
    0.034: (11, 12, 21, 22, 31, 32),
    0.028: (55, 120, 121, *range(74, 117, 6)),
    0.0065: (13, 14, 23, 24, 33, 34, 124, 125, *range(75, 118, 6)),
    0.003: (15, 16, 25, 26, 35, 36, 126, 127, *range(76, 119, 6)),
    0.0008: (128, 129),
    0.0003: (9, 10, 19, 20, 29, 30, 56, *range(73, 116, 6)),
    0.00015: (3, 4, 44, 45, 58, 59, 122, 123),
}


def from_normal(scores: np.ndarray) -> np.ndarray:
    """Map (n, 130) standard normal scores to features, rank for rank."""
    step = _GRID[1] - _GRID[0]
    place = (np.clip(scores, -_EDGE, _EDGE - 1e-3) + _EDGE) / np.float32(step)
    below = place.astype(np.int32)
    place -= below
    below += np.arange(N_FEATURES, dtype=np.int32) * len(_GRID)
    curves = _curves().ravel()
    low = curves[below]
    return low + place * (curves[below + 1] - low)


@cache
def _curves() -> np.ndarray:
    curves = np.tile(_GRID, (N_FEATURES, 1))
    density = np.exp(-(_GRID**2) / 2)
    for shape in _SHAPES:
        candidates = np.array([_curve(shape, bend) for bend in np.geomspace(0.4, 6, 60)])
        mean = np.average(candidates, axis=1, weights=density)
        std = np.sqrt(np.average(candidates**2, axis=1, weights=density) - mean**2)
        curves[list(shape.columns)] = candidates[np.abs(std - shape.std).argmin()]
    return curves.astype(np.float32)


def _curve(shape: Shape, bend: float) -> np.ndarray:
    """A rising curve through the quartiles and the extremes. Less `bend` fattens the tails."""

    def half(distance: np.ndarray, quartile: float, extreme: float) -> np.ndarray:
        line, line_at_edge = quartile * distance / _QUARTILE, quartile * _EDGE / _QUARTILE
        outward = np.maximum(distance - _QUARTILE, 0) / (_EDGE - _QUARTILE)
        if extreme >= line_at_edge:
            return line * (extreme / line_at_edge) ** (outward**bend)
        room = extreme - quartile
        return np.minimum(
            line, quartile + room * np.tanh((line - quartile) / max(room, 1e-9)).clip(0)
        )

    below = -half(np.abs(_GRID), -shape.lower_quartile, -shape.lowest)
    if shape.columns == SMALL_SPIKES:
        knots = [ndtri(SMALL_SPIKE_SHARE), -_QUARTILE, 0]
        below = np.interp(_GRID, knots, [shape.lowest, shape.lower_quartile, 0])
    elif shape.lowest == shape.lower_quartile:
        below = np.interp(_GRID, [ndtri(SPIKE_SHARE), 0], [shape.lowest, 0])
    return np.where(_GRID < 0, below, half(np.abs(_GRID), shape.upper_quartile, shape.highest))
