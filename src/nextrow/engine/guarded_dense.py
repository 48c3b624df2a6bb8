"""A dense layer that reads int16 weights, but float32 ones for a row that is too long for them."""

from __future__ import annotations

from typing import Any

import numpy as np

from .dense import LANES, TILE_ROWS, dense, pack_dense
from .jit import kernel

_WHOLE = np.float32(1 << 20)
_MOST_ROWS = 8 * TILE_ROWS  # one bit each of an integer


def pack_guarded_dense(
    weight: np.ndarray, bias: np.ndarray, length: float
) -> tuple[np.ndarray, np.ndarray]:
    """The int16 panels; and the inverse length, both sets of terms and the float32 panels."""
    shorts, rounded_terms = pack_dense(weight, bias, True)
    panels, terms = pack_dense(weight, bias, False)
    inverse = np.full(LANES, 1 / length, np.float32)
    return shorts, np.concatenate([inverse, rounded_terms, terms, panels])


@kernel
def _is_long(x: np.ndarray, n: int, inverse_length: Any) -> bool:
    """It counts in millionths of the squared length, since a sum of floats is not vectorised."""
    total: Any = 0
    for j in range(n):
        share = x[j] * inverse_length
        part = share * share * _WHOLE
        total += np.int32(part if part < _WHOLE else _WHOLE)
    return total >= _WHOLE


@kernel
def _swap_rows(values: np.ndarray, width: int, stride: int, long_rows: int, n_long: int) -> None:
    """Bring the marked rows to the front. Doing it again puts them back."""
    back = n_long
    for front in range(n_long):
        if not long_rows >> front & 1:
            while not long_rows >> back & 1:
                back += 1
            first, second = values[front * stride :], values[back * stride :]
            for j in range(width):
                first[j], second[j] = second[j], first[j]
            back += 1


@kernel
def guarded_dense(
    shorts: np.ndarray,
    floats: np.ndarray,
    x: np.ndarray,
    out: np.ndarray,
    d_in: int,
    d_out: int,
    n_rows: int,
    stride: int,
) -> None:
    """Each row's own length picks its weights, so a batch still gives what single rows give."""
    n_terms = 2 * ((d_out + LANES - 1) // LANES * LANES)
    terms, panels = floats[LANES + n_terms :], floats[LANES + 2 * n_terms :]
    for first in range(0, n_rows, _MOST_ROWS):
        n, long_rows, n_long = min(_MOST_ROWS, n_rows - first), 0, 0
        rows, results = x[first * stride :], out[first * stride :]
        for i in range(n):
            if _is_long(rows[i * stride :], d_in, floats[0]):
                long_rows, n_long = long_rows | 1 << i, n_long + 1
        _swap_rows(rows, d_in, stride, long_rows, n_long)
        if n_long:
            # Whole tiles are faster, and the short rows among them are done again below.
            n_tiled = n_long + (-n_long % TILE_ROWS if n_long % TILE_ROWS > 1 else 0)
            dense(panels, terms, rows, results, d_in, d_out, min(n, n_tiled), stride)
        if n_long < n:
            at = n_long * stride
            dense(shorts, floats[LANES:], rows[at:], results[at:], d_in, d_out, n - n_long, stride)
        _swap_rows(rows, d_in, stride, long_rows, n_long)
        _swap_rows(results, d_out, stride, long_rows, n_long)
