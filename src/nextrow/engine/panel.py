"""Steps over a panel: across the symbols of one time step, and along one symbol's rows.

Each row of a batch comes with a line of keys: its time, its symbol, and that symbol's place in
the table of states.
"""

from __future__ import annotations

import math

import numpy as np

from .jit import kernel

TIME, SYMBOL, SLOT = range(3)


@kernel
def step_end(days: np.ndarray, keys: np.ndarray, row: int) -> int:
    """The place after the last row of this row's time step."""
    end = row + 1
    while end < len(keys) and days[end] == days[row] and keys[end, TIME] == keys[row, TIME]:
        end += 1
    return end


@kernel
def step_mean(
    x: np.ndarray, out: np.ndarray, width: int, n_rows: int, stride: int, scratch: np.ndarray
) -> None:
    """Give each of the rows, which lie `stride` apart, the mean of their known values."""
    total, count = scratch[:width], scratch[width:]
    for j in range(width):
        total[j] = count[j] = 0.0
    for i in range(n_rows):
        row = x[i * stride :]
        for j in range(width):
            value = np.float64(row[j])
            known = np.isfinite(value)
            total[j] += value if known else 0.0
            count[j] += 1.0 if known else 0.0
    for j in range(width):
        total[j] /= count[j]
    for i in range(n_rows):
        row = out[i * stride :]
        for j in range(width):
            row[j] = total[j]


def new_rolling_state(width: int, window: int) -> np.ndarray:
    """The ring's next line; each column's count, sum and sum of squares; then the ring."""
    return np.concatenate([np.zeros(1 + 3 * width), np.full(window * width, np.nan)])


@kernel
def _tally(values: np.ndarray, sign: float, n: int, sums: np.ndarray) -> None:
    count, total, squares = sums, sums[n:], sums[2 * n :]
    for j in range(n):
        known = np.isfinite(values[j])
        value = values[j] if known else 0.0
        count[j] += sign if known else 0.0
        total[j] += sign * value
        squares[j] += sign * value * value


@kernel
def rolling_step(x: np.ndarray, out: np.ndarray, window: int, state: np.ndarray) -> None:
    """Means, then standard deviations, of the known values in the last `window` rows."""
    n, line = len(out) // 2, int(state[0])
    sums, ring = state[1:], state[1 + 3 * n :]
    oldest = ring[line * n :]
    _tally(oldest, -1.0, n, sums)
    for j in range(n):
        oldest[j] = x[j]
    _tally(oldest, 1.0, n, sums)
    state[0] = (line + 1) % window
    if line + 1 == window:
        # Taking a huge value out of a sum leaves its rounding behind, so each lap adds afresh.
        for j in range(3 * n):
            sums[j] = 0.0
        for line in range(window):
            _tally(ring[line * n :], 1.0, n, sums)
    for j in range(n):
        count = sums[j] if sums[j] > 0 else np.nan
        mean = sums[n + j] / count
        variance = sums[2 * n + j] / count - mean * mean
        out[j], out[n + j] = mean, 0.0 if variance < 0 else math.sqrt(variance)


@kernel
def weighted_sum(x: np.ndarray, weights: np.ndarray, n: int) -> float:
    """Four running sums, so that no addition waits for the one before it."""
    a = b = c = d = 0.0
    for j in range(n // 4):
        a += x[4 * j] * weights[4 * j]
        b += x[4 * j + 1] * weights[4 * j + 1]
        c += x[4 * j + 2] * weights[4 * j + 2]
        d += x[4 * j + 3] * weights[4 * j + 3]
    for j in range(n - n % 4, n):
        a += x[j] * weights[j]
    return a + b + c + d
