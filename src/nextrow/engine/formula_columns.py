"""Move values between a table's columns and the formulas' registers.

A column is its bytes from `address`, the values from one of its rows to the next, and the bytes
of one value. A block is its number of rows, each one's row in the table and place in a register,
and whether those rows, and those places, simply count up.
"""

from __future__ import annotations

from typing import Tuple

import numpy as np

from .formula_rows import finite
from .jit import kernel
from .pointers import Pointer, after, as_doubles, as_floats, pick

Block = Tuple[int, Pointer, Pointer, bool, bool]


@kernel
def _gather(values: Pointer, spacing: int, block: Block, out: Pointer) -> None:
    n, rows, places, _, _ = block
    for i in range(n):
        out[places[i]] = values[rows[i] * spacing]


@kernel
def load(column: Pointer, address: int, block: Block, out: Pointer) -> None:
    if column[2] == 4:
        _gather(as_floats(address + column[0]), column[1], block, out)
    else:
        _gather(as_doubles(address + column[0]), column[1], block, out)
    for i in range(block[0]):
        out[i] = finite(out[i])


@kernel
def _scatter(x: Pointer, block: Block, column: Pointer, spacing: int, scratch: Pointer) -> None:
    """Rounding comes first and apart, so that it runs on vectors."""
    n, rows, places, is_straight, is_in_place = block
    first = after(column, rows[0] * spacing)
    is_direct = is_straight and is_in_place and spacing == 1
    rounded = first if is_direct else scratch
    for i in range(n):
        rounded[i] = x[i]
        value = rounded[i]
        rounded[i] = pick(abs(value) < np.inf, value, value - value)
    if is_straight and not is_direct:
        for i in range(n):
            first[i * spacing] = rounded[places[i]]
    elif not is_straight:
        for i in range(n):
            column[rows[i] * spacing] = rounded[places[i]]


@kernel
def store(column: Pointer, address: int, block: Block, x: Pointer, scratch: Pointer) -> None:
    if column[2] == 4:
        _scatter(x, block, as_floats(address + column[0]), column[1], as_floats(scratch))
    else:
        _scatter(x, block, as_doubles(address + column[0]), column[1], scratch)
