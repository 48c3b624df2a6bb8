"""The `attention` operation: each row of a time step attends to all rows of that step.

Its input is each row's queries, keys and values, side by side. Nothing depends on a row's place,
so a step may have any number of symbols in any order.
"""

from __future__ import annotations

import math

import numpy as np

from .activations import _exp
from .jit import entry_kernel, kernel
from .panel import step_end

# So many rows ask at once, each in its own lane of the CPU's vectors.
_ASKING = 64
_LOWEST = np.float32(-3e38)


def attention_width(d_in: int, n_heads: int) -> int:
    """The width of the output, or 0 if the heads do not divide the input."""
    return d_in // 3 if n_heads >= 1 and d_in % (3 * n_heads) == 0 else 0


def attention_scratch(d_head: int) -> int:
    """How many doubles the kernel needs to work in."""
    return (2 * d_head + 4) * _ASKING // 2


@kernel
def _attend(
    asking: np.ndarray,
    n_asking: int,
    keys: np.ndarray,
    values: np.ndarray,
    n_rows: int,
    d_head: int,
    stride: int,
    out: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """One head, for some rows. The softmax is kept up as each key comes, so no scores are kept."""
    score, top, total, fade = (
        scratch,
        scratch[_ASKING:],
        scratch[2 * _ASKING :],
        scratch[3 * _ASKING :],
    )
    queries, sums = scratch[4 * _ASKING :], scratch[(4 + d_head) * _ASKING :]
    scale = np.float32(1 / math.sqrt(d_head))
    for q in range(_ASKING):
        top[q], total[q] = _LOWEST, 0.0
        for d in range(d_head):
            queries[d * _ASKING + q] = scale * asking[q * stride + d] if q < n_asking else 0.0
            sums[d * _ASKING + q] = 0.0
    for row in range(n_rows):
        for q in range(_ASKING):
            score[q] = 0.0
        for d in range(d_head):
            key, query = keys[row * stride + d], queries[d * _ASKING :]
            for q in range(_ASKING):
                score[q] += key * query[q]
        for q in range(_ASKING):
            highest = score[q] if score[q] > top[q] else top[q]
            fade[q], score[q] = _exp(top[q] - highest), _exp(score[q] - highest)
            top[q], total[q] = highest, total[q] * fade[q] + score[q]
        for d in range(d_head):
            value, running = values[row * stride + d], sums[d * _ASKING :]
            for q in range(_ASKING):
                running[q] = running[q] * fade[q] + score[q] * value
    for q in range(n_asking):
        for d in range(d_head):
            out[q * stride + d] = sums[d * _ASKING + q] / total[q]


@entry_kernel
def run_attention(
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
    """`settings`: the width of the output, and of one head."""
    width, d_head, room = np.intp(settings[0]), np.intp(settings[1]), scratch.view(np.float32)
    end = 0
    while end < len(days):
        start, end = end, step_end(days, keys, end)
        for head in range(0, width, d_head):
            step = x[start * stride + head :]
            for first in range(start, end, _ASKING):
                at, n_asking = first * stride + head, min(_ASKING, end - first)
                _attend(
                    x[at:], n_asking, step[width:], step[2 * width :], end - start, d_head, stride,
                    out[at:], room,
                )  # fmt: skip
