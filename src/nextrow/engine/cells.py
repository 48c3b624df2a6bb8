"""One row through a GRU or an LSTM cell, and the gradient back through it.

The gates are in Torch's order: reset, update and new for a GRU; input, forget, new and output for
an LSTM. `given` is the part of them that comes from the row's inputs. A GRU's state is its `n`
outputs, and an LSTM's is its outputs and then its cell.

A row works in a line of three parts: the state `before`, the gates' part that is `mixed` from that
state, and the finished `gates`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .dense import LANES
from .jit import kernel

CELLS = ("gru", "lstm")
GRU, LSTM = range(2)
_HALF, _ONE, _LIMIT = map(np.float32, [0.5, 1, 8])
# Two polynomials in x², fitted so that x times their ratio is within 4e-7 of tanh(x).
_ABOVE = tuple(map(np.float32, [1.5061692e-08, 2.1773163e-05, 0.003564151, 0.13438188, 0.99999994]))
_BELOW = tuple(map(np.float32, [8.4536146e-07, 0.0003399171, 0.026135996, 0.46771508, 1.0]))


def sizes(cell: int, n: int) -> tuple[int, int, int, int, int]:
    """The widths of the state and the gates; where `mixed` and `gates` start; the line's length."""
    d_state, d_gates = (n, 3 * n) if cell == GRU else (2 * n, 4 * n)
    mixed = (d_state + LANES - 1) // LANES * LANES
    room = (d_gates + LANES - 1) // LANES * LANES
    return d_state, d_gates, mixed, mixed + room, mixed + 2 * room


sizes_in_kernel = kernel(sizes)


@kernel
def _tanh(x: Any) -> Any:
    """Gates are a large part of a step's time, and this has half the work of an exponential."""
    x = _LIMIT if x > _LIMIT else x
    x = -_LIMIT if x < -_LIMIT else x
    square, above, below = x * x, _ABOVE[0], _BELOW[0]
    for power in range(1, len(_ABOVE)):
        above, below = above * square + _ABOVE[power], below * square + _BELOW[power]
    return x * above / below


@kernel
def _open_gates(given: np.ndarray, mixed: np.ndarray, gates: np.ndarray, n: int) -> None:
    for j in range(n):
        gates[j] = _HALF + _HALF * _tanh(_HALF * (given[j] + mixed[j]))


@kernel
def cell_forward(
    cell: int,
    n: int,
    given: np.ndarray,
    before: np.ndarray,
    mixed: np.ndarray,
    gates: np.ndarray,
    after: np.ndarray,
) -> None:
    _open_gates(given, mixed, gates, 2 * n)
    second, new, given_new, mixed_new = gates[n:], gates[2 * n :], given[2 * n :], mixed[2 * n :]
    if cell == GRU:
        for j in range(n):
            new[j] = _tanh(given_new[j] + gates[j] * mixed_new[j])
        for j in range(n):
            after[j] = new[j] + second[j] * (before[j] - new[j])
        return
    shown, old_cell, new_cell = gates[3 * n :], before[n:], after[n:]
    _open_gates(given[3 * n :], mixed[3 * n :], shown, n)
    for j in range(n):
        new[j] = _tanh(given_new[j] + mixed_new[j])
    for j in range(n):
        new_cell[j] = second[j] * old_cell[j] + gates[j] * new[j]
    for j in range(n):
        after[j] = shown[j] * _tanh(new_cell[j])


@kernel
def _through_gate(d: np.ndarray, by: np.ndarray, gate: np.ndarray, out: np.ndarray, n: int) -> None:
    for j in range(n):
        out[j] = d[j] * by[j] * gate[j] * (_ONE - gate[j])


@kernel
def cell_backward(
    cell: int,
    n: int,
    d_state: np.ndarray,
    before: np.ndarray,
    mixed: np.ndarray,
    gates: np.ndarray,
    after: np.ndarray,
    d_given: np.ndarray,
) -> None:
    """Fill `d_given`, and overwrite `mixed` with its own gradient.

    `d_state` comes as the gradient of the state after, and leaves as that of the state before,
    but for the part that goes through `mixed`.
    """
    second, new, d_second, d_new = gates[n:], gates[2 * n :], d_given[n:], d_given[2 * n :]
    if cell == GRU:
        mixed_new = mixed[2 * n :]
        for j in range(n):
            d_new[j] = d_state[j] * (_ONE - second[j]) * (_ONE - new[j] * new[j])
        for j in range(n):
            d_second[j] = d_state[j] * (before[j] - new[j]) * second[j] * (_ONE - second[j])
        _through_gate(d_new, mixed_new, gates, d_given, n)
        for j in range(n):
            mixed_new[j] = d_new[j] * gates[j]
        for j in range(n):
            d_state[j] *= second[j]
    else:
        shown, d_shown, d_cell, new_cell = gates[3 * n :], d_given[3 * n :], d_state[n:], after[n:]
        for j in range(n):
            mixed[j] = _tanh(new_cell[j])
        _through_gate(d_state, mixed, shown, d_shown, n)
        for j in range(n):
            d_cell[j] += d_state[j] * shown[j] * (_ONE - mixed[j] * mixed[j])
        _through_gate(d_cell, new, gates, d_given, n)
        _through_gate(d_cell, before[n:], second, d_second, n)
        for j in range(n):
            d_new[j] = d_cell[j] * gates[j] * (_ONE - new[j] * new[j])
        for j in range(n):
            d_state[j] = 0.0
        for j in range(n):
            d_cell[j] *= second[j]
    for j in range(2 * n if cell == GRU else 4 * n):
        mixed[j] = d_given[j]
