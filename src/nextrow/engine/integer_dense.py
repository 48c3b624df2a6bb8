"""The dense layer for weights that were already rounded to 8 bits.

Converting them to floats would take longer than reading them. So each row is rounded to 16 bits
instead, which errs about as int16 weights do, and the sums are of integers, two inputs at a time.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .dense import (
    LANES,
    PANEL_WIDTHS,
    as_integers,
    broadcast,
    padded,
    panels_of,
    prefetch_ahead,
    widest,
)
from .jit import kernel

# A smaller layer takes no time to read, so rounding its weights would only cost precision. Nor
# does a net with fewer weights than the second figure, which stay in the processor's L2 cache.
LEAST_ROUNDED_WEIGHTS, LEAST_NET_WEIGHTS = 4096, 100_000

_MOST_ROWS = 48
_TINY = np.float32(1e-30)


def fits_int8(weight: np.ndarray) -> bool:
    """Whether 8 bits hold a large matrix, but for float32's own rounding."""

    def fits(part: np.ndarray) -> bool:
        integers, scale = as_integers(part, np.int8)
        return bool(np.abs(part / scale[:, None] - integers).max() < 1e-4)

    return weight.size >= LEAST_ROUNDED_WEIGHTS and fits(weight[:1]) and fits(weight)


def pack_integer_dense(
    weight: np.ndarray, scale: np.ndarray, bias: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The panels, with two inputs' weights in each int16; and the scales, biases and level.

    The level is what a row's largest value is scaled to. No sum can then overflow 32 bits.
    """
    n_padding = padded(len(bias)) - len(bias)
    integers = np.pad(weight, ((0, n_padding), (0, weight.shape[1] % 2)))
    level = min(
        2**15 - 1, (2**31 - 1) // np.abs(integers, dtype=np.int64).sum(axis=1).max(initial=1)
    )
    terms = np.concatenate([np.pad(scale, (0, n_padding)), np.pad(bias, (0, n_padding)), [level]])
    return panels_of(np.ascontiguousarray(integers).view(np.int16)), terms.astype(np.float32)


def integer_dense_scratch(d_in: int) -> tuple[int, int]:
    """How many doubles and how many integers the kernel needs to work in."""
    return _MOST_ROWS, _MOST_ROWS * ((d_in + 1) // 2)


@intrinsic
def _panel(  # type: ignore[no-untyped-def]
    typing_context, weights, pairs, scale, bias, out, step, n_pairs, width
):
    """One row times one panel. LLVM knows this pattern as x86's `pmaddwd`."""
    word = ir.IntType(32)
    words, floats = ir.VectorType(word, LANES), ir.VectorType(ir.FloatType(), LANES)
    halves = [words(list(range(first, 2 * LANES, 2))) for first in (0, 1)]

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        arrays = [
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args[:5], args[:5])
        ]
        for n in PANEL_WIDTHS:
            with builder.if_then(builder.icmp_signed("==", args[-1], args[-1].type(n))):
                generate_width(builder, arrays, args[5], args[6], n)

    def generate_width(builder: Any, arrays: Any, step: Any, n_pairs: Any, width: int) -> None:
        weights, pairs, scale, bias, out = arrays

        def at(base: Any, index: int, kind: Any) -> Any:
            return builder.bitcast(builder.gep(base, [n_pairs.type(index)]), kind.as_pointer())

        def widened(vector: Any) -> Any:
            return builder.sext(vector, ir.VectorType(word, 2 * LANES))

        lanes = range(0, width, LANES)
        sums = [cgutils.alloca_once_value(builder, words(None)) for _ in lanes]
        with cgutils.for_range(builder, n_pairs) as loop:
            line = builder.gep(weights, [builder.mul(loop.index, n_pairs.type(width))])
            prefetch_ahead(builder, line, 2 * width)
            pair = broadcast(builder, builder.load(builder.gep(pairs, [loop.index])))
            values = widened(builder.bitcast(pair, ir.VectorType(ir.IntType(16), 2 * LANES)))
            for lane, total in zip(lanes, sums):
                stored = at(line, lane, ir.VectorType(ir.IntType(8), 2 * LANES))
                both = builder.mul(values, widened(builder.load(stored, align=1)))
                terms = builder.add(*(builder.shuffle_vector(both, both, half) for half in halves))
                builder.store(builder.add(builder.load(total), terms), total)
        for lane, total in zip(lanes, sums):
            factor, shift = (
                builder.load(at(base, lane, floats), align=4) for base in (scale, bias)
            )
            factor = builder.fmul(factor, broadcast(builder, step))
            product = builder.fmul(builder.sitofp(builder.load(total), floats), factor)
            builder.store(builder.fadd(product, shift), at(out, lane, floats), align=4)

    kinds = weights, pairs, scale, bias, out, types.float32, types.intp, types.intp
    return types.void(*kinds), generate


@intrinsic
def _as_float(typing_context, bits):  # type: ignore[no-untyped-def]
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.FloatType())

    return types.float32(types.int32), generate


@kernel
def _round_row(x: np.ndarray, out: np.ndarray, level: Any) -> Any:
    """Fill `out` with multiples of a step, and return the step, or NaN if a value is not finite."""
    # The bits of positive floats are in their order, and a loop over integers is vectorised.
    bits, top = x.view(np.int32), np.int32(0)
    for j in range(len(x)):
        top = max(top, np.int32(bits[j] & 0x7FFFFFFF))
    largest = _as_float(top)
    if not np.isfinite(largest):
        return np.float32(np.nan)
    largest = max(largest, _TINY)
    factor = level / largest
    for j in range(len(x)):
        out[j] = np.int32(np.rint(x[j] * factor))
    return largest / level


@kernel
def integer_dense(
    weights: np.ndarray,
    terms: np.ndarray,
    x: np.ndarray,
    out: np.ndarray,
    d_in: int,
    d_out: int,
    n_rows: int,
    stride: int,
    steps: np.ndarray,
    pairs: np.ndarray,
) -> None:
    """Apply a packed layer to rows that lie `stride` apart. Writes whole vectors."""
    d_padded, n_pairs = (d_out + LANES - 1) // LANES * LANES, (d_in + 1) // 2
    for top in range(0, n_rows, _MOST_ROWS):
        n, first = min(_MOST_ROWS, n_rows - top), 0
        for i in range(n):
            row, rounded = x[(top + i) * stride :], pairs[i * n_pairs :].view(np.int16)
            steps[i] = _round_row(row[:d_in], rounded, terms[2 * d_padded])
        while first < d_padded:
            width = widest(PANEL_WIDTHS, d_padded - first)
            panel, scale, bias = (
                weights[first * n_pairs :],
                terms[first:],
                terms[d_padded + first :],
            )
            for i in range(n):
                row, result = pairs[i * n_pairs :], out[(top + i) * stride + first :]
                _panel(panel, row, scale, bias, result, np.float32(steps[i]), n_pairs, width)
            first += width
