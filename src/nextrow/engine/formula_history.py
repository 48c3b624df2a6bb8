"""What formulas remember of a symbol beside its windows. See `formula_windows` for `runs`."""

from __future__ import annotations

import numpy as np

from .jit import kernel
from .pointers import Pointer, after, is_known


@kernel
def lag(runs: np.ndarray, states: Pointer, size: int, n: int, x: Pointer, out: Pointer) -> None:
    for run in range(len(runs)):
        state = after(states, runs[run, 2] * size)
        place = int(state[0])
        for i in range(runs[run, 0], runs[run, 1]):
            out[i], state[1 + place] = state[1 + place], x[i]
            place = place + 1 if place + 1 < n else 0
        state[0] = place


@kernel
def lag_at_time(cells: Pointer, n_rows: int, states: Pointer, n: int, x: Pointer, out: Pointer):  # type: ignore[no-untyped-def]
    """The same, with a state for each pair of a symbol and a time of day, at its row's cell."""
    for i in range(n_rows):
        state = after(states, cells[i])
        place = int(state[0])
        out[i], state[1 + place] = state[1 + place], x[i]
        state[0] = place + 1 if place + 1 < n else 0


@kernel
def exponential_mean(
    runs: np.ndarray, states: Pointer, size: int, decay: float, x: Pointer, out: Pointer
) -> None:
    """The state is the sum of the weights, and the mean."""
    for run in range(len(runs)):
        state = after(states, runs[run, 2] * size)
        weight, mean = state[0], state[1]
        for i in range(runs[run, 0], runs[run, 1]):
            weight *= decay
            if is_known(x[i]):
                weight += 1.0
                mean = mean + (x[i] - mean) * (1.0 / weight) if weight > 1.0 else x[i]
            out[i] = mean
        state[0], state[1] = weight, mean


@kernel
def last_known(runs: np.ndarray, states: Pointer, size: int, x: Pointer, out: Pointer) -> None:
    for run in range(len(runs)):
        state = after(states, runs[run, 2] * size)
        last = state[0]
        for i in range(runs[run, 0], runs[run, 1]):
            out[i] = last = x[i] if is_known(x[i]) else last
        state[0] = last


@kernel
def count_rows(runs: np.ndarray, states: Pointer, size: int, step: float, out: Pointer) -> None:
    """Give the state, which grows by `step` at each row. A step of 0 recalls a revealed label."""
    for run in range(len(runs)):
        state = after(states, runs[run, 2] * size)
        value = state[0]
        for i in range(runs[run, 0], runs[run, 1]):
            out[i] = value = value + step
        state[0] = value


@kernel
def day_so_far(
    runs: np.ndarray, states: Pointer, size: int, x: Pointer, days: Pointer,
    firsts: Pointer, sums: Pointer, counts: Pointer,
) -> None:  # fmt: skip
    for run in range(len(runs)):
        state = after(states, runs[run, 2] * size)
        day, first, total, count = state[0], state[1], state[2], state[3]
        for i in range(runs[run, 0], runs[run, 1]):
            if days[i] != day:
                day, total, count = days[i], 0.0, 0.0
            if is_known(x[i]):
                first = first if count > 0 else x[i]
                total, count = total + x[i], count + 1
            firsts[i], sums[i] = (first, total) if count > 0 else (np.nan, np.nan)
            counts[i] = count
        state[0], state[1], state[2], state[3] = day, first, total, count
