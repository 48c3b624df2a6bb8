"""The table-driven kernel that runs every program. It is compiled once, for all models."""

from __future__ import annotations

import numpy as np

from .activations import activate
from .blend import blend_members
from .block_kernels import call_block_kernel
from .dense import TILE_ROWS, dense
from .fill import fill_step
from .forest import forest
from .guarded_dense import guarded_dense
from .history import busy_step, forward_fill_step, lag_step
from .integer_dense import integer_dense
from .jit import entry_kernel, kernel
from .lookup import bucket, embed, interpolate
from .normalise import layer_norm, softmax
from .panel import SLOT, SYMBOL, TIME, rolling_step, step_end, step_mean, weighted_sum
from .user_step import call_step

(
    RESUME, CALL, BLOCK_KERNEL, INTEGER_DENSE, GUARDED_DENSE,
    LOAD, STORE, COPY, CONSTANT, TAKE, SKIP, SELECT, DENSE, DENSE_INT16, AFFINE, CLIP, ACTIVATE,
    LAYER_NORM, SOFTMAX, BUCKET, INTERPOLATE, EMBED, FOREST, FOREST_ON_INPUT, BLEND,
    FILL, FORWARD_FILL, LAG, BUSY, USER_STEP, IDS, STEP_MEAN, ROLLING, PAST_LABELS, CORRECT,
    ADD, SUBTRACT, MULTIPLY, DIVIDE, COALESCE, GREATER, AT_LEAST, MAXIMUM, MASK,
) = range(44)  # fmt: skip

# An instruction is a line of: code, target, d_out, source, d_in, and three operands. Target and
# source are places in a row of the workspace. Operands are mostly places in the constant pools.
LINE_LENGTH = 8
# Enough rows to share each read of the weights, and few enough to stay in the L2 cache.
BLOCK_ROWS = 8 * TILE_ROWS


@kernel
def _combine(code: int, x: np.ndarray, y: np.ndarray, out: np.ndarray) -> None:
    if code == ADD:
        for j in range(len(out)):
            out[j] = x[j] + y[j]
    elif code == SUBTRACT:
        for j in range(len(out)):
            out[j] = x[j] - y[j]
    elif code == MULTIPLY:
        for j in range(len(out)):
            out[j] = x[j] * y[j]
    elif code == DIVIDE:
        for j in range(len(out)):
            out[j] = x[j] / y[j]
    elif code == GREATER:
        for j in range(len(out)):
            out[j] = x[j] > y[j]
    elif code == AT_LEAST:
        for j in range(len(out)):
            out[j] = x[j] >= y[j]
    elif code == MAXIMUM:
        for j in range(len(out)):
            first, second = x[j], y[j]
            out[j] = first if first > second or np.isnan(first) else second
    elif code == MASK:
        for j in range(len(out)):
            first = x[j]
            out[j] = first if y[j] != 0 else 0
    else:
        for j in range(len(out)):
            first, second = x[j], y[j]
            out[j] = second if np.isnan(first) else first


@kernel
def _copy(x: np.ndarray, out: np.ndarray, n: int) -> None:
    for j in range(n):
        out[j] = x[j]


@kernel
def _symbol_step(code: int, x: np.ndarray, out: np.ndarray, state: np.ndarray, window: int) -> None:
    if code == FORWARD_FILL:
        forward_fill_step(x, out, state)
    elif code == LAG:
        lag_step(x, out, state)
    elif code == ROLLING:
        rolling_step(x, out, window, state)
    else:
        _copy(state, out, len(out))


@entry_kernel
def execute(
    instructions: np.ndarray,
    floats: np.ndarray,
    shorts: np.ndarray,
    integers: np.ndarray,
    doubles: np.ndarray,
    state: np.ndarray,
    scratch: np.ndarray,
    cursors: np.ndarray,
    work: np.ndarray,
    stride: int,
    symbol_states: np.ndarray,
    rows: np.ndarray,
    days: np.ndarray,
    keys: np.ndarray,
    outputs: np.ndarray,
) -> int:
    """Run the instructions over `rows`, a block at a time.

    `keys` has a line for each row of a batch, and then a block grows to the end of its last time
    step. Otherwise it is empty. Returns -1, or the place of the row on which a user's step raised.

    A table with a `CALL` starts with a `RESUME`, which holds the line to start at, and its rows are
    all one block. At the call it returns -2 less that line's number.
    """
    end, resumes = 0, instructions[0, 0] == RESUME
    while end < len(rows):
        start, end = end, len(rows) if resumes else min(end + BLOCK_ROWS, len(rows))
        end = step_end(days, keys, end - 1) if len(keys) else end
        n_rows, step = end - start, instructions[0, 5] if resumes else 0
        # Two rows left over cost more than a whole tile, whose spare rows nobody reads.
        n_dense = n_rows + (-n_rows % TILE_ROWS if n_rows % TILE_ROWS > 1 else 0)
        while step < len(instructions):
            line = instructions[step]
            code, target, d_out, source, d_in = line[0], line[1], line[2], line[3], line[4]
            a, b, c = line[5], line[6], line[7]
            step += 1
            if code == SKIP:
                taken = False
                for i in range(n_rows):
                    taken |= (work[i * stride + source] != 0) == a
                step = step if taken else b
                continue
            if code == DENSE_INT16:
                x, out = work[source:], work[target:]
                dense(shorts[a:], floats[b:], x, out, d_in, d_out, n_dense, stride)
                continue
            if code == GUARDED_DENSE:
                x, out = work[source:], work[target:]
                guarded_dense(shorts[a:], floats[b:], x, out, d_in, d_out, n_rows, stride)
                continue
            if code == INTEGER_DENSE:
                x, out = work[source:], work[target:]
                integer_dense(
                    shorts[a:], floats[b:], x, out, d_in, d_out, n_rows, stride, scratch, cursors
                )
                continue
            if code == DENSE:
                x, out = work[source:], work[target:]
                dense(floats[a:], floats[b:], x, out, d_in, d_out, n_dense, stride)
                continue
            if code == CALL:
                return -1 - step
            if code == BLOCK_KERNEL:
                memory = integers[b:], floats, scratch, work[source:], work[target:], stride
                call_block_kernel(a, memory + (days[start:end], keys[start:end], symbol_states))  # noqa: RUF005
                continue
            if code == STEP_MEAN:
                first = start
                while first < end:
                    n, row = step_end(days, keys, first) - first, work[(first - start) * stride :]
                    step_mean(row[source:], row[target:], d_out, n, stride, scratch)
                    first += n
                continue
            for i in range(n_rows):
                row = work[i * stride :]
                x, out = row[source:], row[target : target + d_out]
                if code == ACTIVATE:
                    activate(a, floats[b], x, out)
                elif code == COPY:
                    _copy(x, out, d_out)
                elif code == LOAD:
                    _copy(rows[start + i], out, d_out)
                elif code == STORE:
                    _copy(x, outputs[start + i], d_in)
                elif code == CONSTANT:
                    _copy(floats[a:], out, d_out)
                elif code == TAKE:
                    for j in range(d_out):
                        out[j] = x[integers[a + j]]
                elif code == AFFINE:
                    scale, shift = floats[a:], floats[b:]
                    for j in range(d_out):
                        out[j] = x[j] * scale[j] + shift[j]
                elif code == CLIP:
                    low, high = floats[a:], floats[b:]
                    for j in range(d_out):
                        value, floor, ceiling = x[j], low[j], high[j]
                        value = floor if value < floor else value
                        out[j] = ceiling if value > ceiling else value
                elif code == LAYER_NORM:
                    layer_norm(x, out, doubles[a])
                elif code == SOFTMAX:
                    softmax(x, out)
                elif code == FILL:
                    fill_step(x, out, days[start + i], state[a:])
                elif code == FOREST:
                    _copy(x, scratch, d_in)
                    forest(integers[a:], doubles[b:], d_in, scratch, cursors, out)
                elif code == FOREST_ON_INPUT:
                    # Rounding a float64 row to float32 could carry it across a threshold.
                    _copy(rows[start + i], scratch, d_in)
                    forest(integers[a:], doubles[b:], d_in, scratch, cursors, out)
                elif code == BLEND:
                    blend_members(x, out, a, b, scratch)
                elif code == SELECT:
                    _copy(row[a if x[0] != 0 else b :], out, d_out)
                elif code == BUCKET:
                    bucket(x, out, floats[a:], b)
                elif code == INTERPOLATE:
                    interpolate(x, out, floats[a:], floats[b:], c)
                elif code == EMBED:
                    embed(x, out, floats[a:], b, c)
                elif code in (FORWARD_FILL, LAG, ROLLING, PAST_LABELS):
                    own = symbol_states[keys[start + i, SLOT] if len(keys) else 0]
                    _symbol_step(code, x, out, own[a:], b)
                elif code == IDS:
                    out[0], out[1] = keys[start + i, TIME], keys[start + i, SYMBOL]
                elif code == CORRECT:
                    out[0] = row[b] + weighted_sum(x, state[a:], d_in)
                elif code == BUSY:
                    out[0] = busy_step(x[0], days[start + i], state[a:])
                elif code == USER_STEP:
                    own = symbol_states[keys[start + i, SLOT] if len(keys) else 0] if c else state
                    if call_step(b, x, out, own[a:], days[start + i]):
                        return start + i
                else:
                    _combine(code, x, row[a:], out)
    return -1
