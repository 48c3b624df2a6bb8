"""The past-day-mean fill: its one-row step, and the loop over that step."""

from __future__ import annotations

import numpy as np

from .jit import entry_kernel, kernel


def new_fill_state(width: int) -> np.ndarray:
    """The current day; how many columns have no past mean; each column's mean, sum and count."""
    return np.concatenate([[np.nan, width], np.full(width, np.nan), np.zeros(2 * width)])


@kernel
def fill_step(x: np.ndarray, out: np.ndarray, day: float, state: np.ndarray) -> None:
    n = len(out)
    mean, total, count = state[2:], state[2 + n :], state[2 + 2 * n :]
    if day != state[0]:
        state[0], state[1] = day, 0
        for j in range(n):
            if count[j] > 0:
                mean[j] = total[j] / count[j]
            total[j] = count[j] = 0
            state[1] += np.isnan(mean[j])
    for j in range(n):
        value, past = np.float64(x[j]), mean[j]
        seen = np.isfinite(value)
        total[j] += value if seen else 0.0
        count[j] += 1.0 if seen else 0.0
        out[j] = value if seen else past
    if state[1] > 0:
        for j in range(n):
            if np.isnan(out[j]):
                out[j] = total[j] / max(count[j], 1.0)


@entry_kernel
def fill_rows(rows: np.ndarray, out: np.ndarray, days: np.ndarray, state: np.ndarray) -> None:
    for i in range(len(rows)):
        fill_step(rows[i], out[i], days[i], state)
