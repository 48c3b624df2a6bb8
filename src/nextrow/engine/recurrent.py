"""The `recurrent` operation: a GRU or an LSTM along each symbol's rows, a time step at a time.

Its input is the gates' part that comes from the row, which a dense layer makes for a whole block
at once. Its output is the symbol's new state. What a symbol keeps is its last day, then that state.
"""

from __future__ import annotations

from typing import Mapping

import numpy as np

from .cells import CELLS, cell_forward, sizes, sizes_in_kernel
from .dense import TILE_ROWS, dense
from .jit import entry_kernel, kernel
from .panel import SLOT, step_end

_MOST_ROWS = 8 * TILE_ROWS


def recurrent_width(d_in: int, arrays: Mapping[str, np.ndarray], cell: str) -> int:
    """The width of the state, or 0 if the parts do not fit together."""
    weight = arrays["weight"]
    if cell not in CELLS or weight.ndim != 2:
        return 0
    d_state, d_gates = sizes(CELLS.index(cell), weight.shape[1])[:2]
    return d_state if d_in == len(weight) == d_gates and arrays["bias"].shape == (d_in,) else 0


def recurrent_scratch(cell: int, n: int) -> int:
    """How many doubles the kernel needs to work in."""
    return _MOST_ROWS * sizes(cell, n)[-1] // 2


@kernel
def in_whole_tiles(n_rows: int) -> int:
    """Two rows left over cost more than a whole tile, whose spare rows nobody reads."""
    return n_rows + (-n_rows % TILE_ROWS if n_rows % TILE_ROWS > 1 else 0)


@entry_kernel
def run_recurrent(
    settings: np.ndarray,
    floats: np.ndarray,
    scratch: np.ndarray,
    x: np.ndarray,
    out: np.ndarray,
    stride: int,
    days: np.ndarray,
    keys: np.ndarray,
    symbol_states: np.ndarray,
) -> None:
    """`settings`: the cell, its width, whether it restarts, and its weights, terms and state."""
    cell, n, restarts, place = np.intp(settings[0]), np.intp(settings[1]), settings[2], settings[5]
    d_state, d_gates, mixed, gates, length = sizes_in_kernel(cell, n)
    weights, terms, lines = floats[settings[3] :], floats[settings[4] :], scratch.view(np.float32)
    end = 0
    while end < len(days):
        start, end = end, min(step_end(days, keys, end), end + _MOST_ROWS)
        for i in range(start, end):
            own = symbol_states[keys[i, SLOT] if len(keys) else 0][place:]
            line, state = lines[(i - start) * length :], own[1:]
            is_fresh = restarts != 0 and own[0] != days[i]
            for j in range(d_state):
                line[j] = 0.0 if is_fresh else state[j]
        dense(weights, terms, lines, lines[mixed:], n, d_gates, in_whole_tiles(end - start), length)
        for i in range(start, end):
            own = symbol_states[keys[i, SLOT] if len(keys) else 0][place:]
            line, new, state = lines[(i - start) * length :], out[i * stride :], own[1:]
            cell_forward(cell, n, x[i * stride :], line, line[mixed:], line[gates:], new)
            own[0] = days[i]
            for j in range(d_state):
                # One row with a missing input must not spoil all of the symbol's later rows.
                state[j] = new[j] if new[j] == new[j] else 0.0
