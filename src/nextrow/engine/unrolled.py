"""A recurrent layer over many rows at once, with its gradient, for training and for updates."""

from __future__ import annotations

import numpy as np

from .cells import CELLS, cell_backward, cell_forward, sizes, sizes_in_kernel
from .dense import LANES, TILE_ROWS, dense, pack_dense
from .jit import entry_kernel
from .lowering import aligned_copy
from .recurrent import in_whole_tiles


class Unrolled:
    """One pass forwards, and then at most one backwards.

    Parameters
    ----------
    cell : "gru" or "lstm"
    given : (n_rows, d_gates) array
        The gates' part that comes from each row's inputs.
    weight, bias : (d_gates, n) and (d_gates,) arrays
        What makes the other part from the state.
    previous : (n_rows,) array
        The earlier row whose state each row goes on from, or `~k` for `first_states[k]`. Rows
        that do not wait for each other are worked on together where they lie side by side.

    Attributes
    ----------
    states : (n_rows, d_state) array
        After each row.
    """

    def __init__(
        self,
        cell: str,
        given: np.ndarray,
        weight: np.ndarray,
        bias: np.ndarray,
        previous: np.ndarray,
        first_states: np.ndarray,
    ) -> None:
        self._cell, self._weight, self._previous = CELLS.index(cell), weight, previous
        d_state, _, self._mixed, _, length = sizes(self._cell, weight.shape[1])
        self.states = np.empty((len(given), d_state), np.float32)
        # On a cache line's start, so that no vector straddles two.
        room = np.empty((len(given) + TILE_ROWS) * length + LANES, np.float32)
        self._lines = room[-room.ctypes.data // 4 % LANES :][: len(room) - LANES].reshape(
            -1, length
        )
        self._starts = np.empty(len(given) + 1, np.int64)
        n_waves = _forward(
            self._cell, weight.shape[1], *_packed(weight, bias), _plain(given), previous,
            _plain(first_states), self.states, self._lines.ravel(), self._starts,
        )  # fmt: skip
        self._starts = self._starts[: n_waves + 1]

    def backward(self, d_states: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The gradients of `given` and of the other part, and the outputs that made that part.

        The weight's gradient is `second.T @ third`, which is left to the caller's library.
        """
        (d_gates, n), n_rows = self._weight.shape, len(self.states)
        d_given = np.empty((n_rows, d_gates), np.float32)
        _backward(
            self._cell, n, *_packed(self._weight.T, np.zeros(n, np.float32)),
            np.array(d_states, np.float32, order="C"), self._previous, self.states,
            self._lines.ravel(), self._starts, d_given,
        )  # fmt: skip
        lines = self._lines[:n_rows]
        return d_given, lines[:, self._mixed : self._mixed + d_gates], lines[:, :n]


def _packed(weight: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    panels, terms = pack_dense(weight, bias, False)
    return aligned_copy(panels), terms


def _plain(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values, np.float32)


@entry_kernel
def _forward(
    cell: int,
    n: int,
    weights: np.ndarray,
    terms: np.ndarray,
    given: np.ndarray,
    previous: np.ndarray,
    first_states: np.ndarray,
    states: np.ndarray,
    lines: np.ndarray,
    starts: np.ndarray,
) -> int:
    """Go a wave at a time: a run of rows of which none waits for another. Returns how many."""
    d_state, d_gates, mixed, gates, length = sizes_in_kernel(cell, n)
    n_waves = end = starts[0] = 0
    while end < len(given):
        start = end
        while end < len(given) and previous[end] < start:
            before = states[previous[end]] if previous[end] >= 0 else first_states[~previous[end]]
            line = lines[end * length :]
            for j in range(d_state):
                line[j] = before[j]
            end += 1
        wave, n_dense = lines[start * length :], in_whole_tiles(end - start)
        # Spare rows hold whatever the memory held, and tiny numbers there would slow the tile.
        for i in range(end - start, n_dense):
            line = wave[i * length :]
            for j in range(n):
                line[j] = 0.0
        dense(weights, terms, wave, wave[mixed:], n, d_gates, n_dense, length)
        for i in range(start, end):
            line = lines[i * length :]
            cell_forward(cell, n, given[i], line, line[mixed:], line[gates:], states[i])
        n_waves += 1
        starts[n_waves] = end
    return n_waves


@entry_kernel
def _backward(
    cell: int,
    n: int,
    weights: np.ndarray,
    terms: np.ndarray,
    d_states: np.ndarray,
    previous: np.ndarray,
    states: np.ndarray,
    lines: np.ndarray,
    starts: np.ndarray,
    d_given: np.ndarray,
) -> None:
    d_state, d_gates, mixed, gates, length = sizes_in_kernel(cell, n)
    for number in range(len(starts) - 1, 0, -1):
        start, end = starts[number - 1], starts[number]
        for i in range(start, end):
            line = lines[i * length :]
            cell_backward(
                cell, n, d_states[i], line, line[mixed:], line[gates:], states[i], d_given[i]
            )
        # The gates are done with, so their place takes what goes back through the weights.
        wave, n_dense = lines[start * length :], in_whole_tiles(end - start)
        dense(weights, terms, wave[mixed:], wave[gates:], d_gates, n, n_dense, length)
        for i in range(start, end):
            if previous[i] >= 0:
                earlier, direct = d_states[previous[i]], d_states[i]
                through = lines[i * length + gates :]
                for j in range(d_state):
                    earlier[j] += direct[j]
                for j in range(n):
                    earlier[j] += through[j]
