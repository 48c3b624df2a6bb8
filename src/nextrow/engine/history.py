"""Steps that remember earlier rows: the last value seen, the previous row, and busy days."""

from __future__ import annotations

import numpy as np

from .jit import kernel

_DAY, _N_ROWS, _FIRST_CLOCK, _BUSY, _MOST_ROWS, _FIRST_ROW, _LAST_ROW, _LEAST_SLOPE = range(8)


@kernel
def forward_fill_step(x: np.ndarray, out: np.ndarray, last: np.ndarray) -> None:
    for j in range(len(out)):
        last[j] = last[j] if np.isnan(x[j]) else x[j]
        out[j] = last[j]


@kernel
def lag_step(x: np.ndarray, out: np.ndarray, previous: np.ndarray) -> None:
    for j in range(len(out)):
        out[j], previous[j] = previous[j], x[j]


def new_busy_state(most_rows: int, first_row: int, last_row: int, least_slope: float) -> np.ndarray:
    return np.array([np.nan, 0, np.nan, 0, most_rows, first_row, last_row, least_slope])


@kernel
def busy_step(clock: float, day: float, state: np.ndarray) -> float:
    """1 after a day of too many rows, or once today's clock has proved slow. Else 0.

    A clock that rises little from row to row means that the rows come thick and fast.
    """
    if day != state[_DAY]:
        state[_BUSY] = state[_N_ROWS] > state[_MOST_ROWS]
        state[_DAY], state[_N_ROWS] = day, 0
    if state[_N_ROWS] == state[_FIRST_ROW]:
        state[_FIRST_CLOCK] = clock
    elif state[_N_ROWS] == state[_LAST_ROW]:
        slope = (clock - state[_FIRST_CLOCK]) / (state[_LAST_ROW] - state[_FIRST_ROW])
        if slope < state[_LEAST_SLOPE]:
            state[_BUSY] = 1
    state[_N_ROWS] += 1
    return state[_BUSY]
