"""The fill with past days' means: its one-row step, and the loop over that step."""

from __future__ import annotations

import numpy as np

from .jit import entry_kernel, kernel

# The state starts with these, padded to a cache line. Arrays with a value a column follow.
_DAY, _N_ROWS, _N_UNKNOWN, _N_DAYS, _DECAY = range(5)
_HEADER = 8


def new_fill_state(width: int, n_days: int = 1, decay: float = 0.0) -> np.ndarray:
    """The fill is the mean of the last `n_days` daily means, mixed with `decay` of itself."""
    header = [np.nan, 0, width, n_days, decay, 0, 0, 0]
    return np.concatenate([header, np.zeros(2 * width), np.full((1 + n_days) * width, np.nan)])


@kernel
def _end_day(n: int, state: np.ndarray) -> None:
    total, n_missing, mean = state[_HEADER:], state[_HEADER + n :], state[_HEADER + 2 * n :]
    n_days, decay = int(state[_N_DAYS]), state[_DECAY]
    state[_N_UNKNOWN] = 0
    for j in range(n):
        if n_missing[j] < state[_N_ROWS]:
            history = state[_HEADER + 3 * n + j * n_days :]
            newer, window, n_known = total[j] / (state[_N_ROWS] - n_missing[j]), 0.0, 0
            for age in range(n_days):
                history[age], newer = newer, history[age]
                if not np.isnan(history[age]):
                    window, n_known = window + history[age], n_known + 1
            window /= n_known
            mean[j] = window if np.isnan(mean[j]) else decay * mean[j] + (1 - decay) * window
        total[j] = n_missing[j] = 0
        state[_N_UNKNOWN] += np.isnan(mean[j])
    state[_N_ROWS] = 0


@kernel
def fill_step(x: np.ndarray, out: np.ndarray, day: float, state: np.ndarray) -> None:
    n = len(out)
    if day != state[_DAY]:
        _end_day(n, state)
        state[_DAY] = day
    state[_N_ROWS] += 1
    total, n_missing, mean = state[_HEADER:], state[_HEADER + n :], state[_HEADER + 2 * n :]

    # Most rows lack nothing, and so need only this first loop.
    any_missing = False
    for j in range(n):
        value = x[j]
        missing = not np.isfinite(value)
        any_missing |= missing
        total[j] += 0.0 if missing else value
        out[j] = value
    if any_missing:
        for j in range(n):
            value, past = np.float64(x[j]), mean[j]
            missing = not np.isfinite(value)
            n_missing[j] += 1.0 if missing else 0.0
            out[j] = past if missing else value
        if state[_N_UNKNOWN] > 0:
            for j in range(n):
                if np.isnan(out[j]):
                    out[j] = total[j] / max(state[_N_ROWS] - n_missing[j], 1.0)


@entry_kernel
def fill_rows(rows: np.ndarray, out: np.ndarray, days: np.ndarray, state: np.ndarray) -> None:
    for i in range(len(rows)):
        fill_step(rows[i], out[i], days[i], state)
