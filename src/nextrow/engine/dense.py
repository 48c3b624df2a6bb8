"""The fully connected layer: its weight layout and its kernel.

Weights lie in panels of outputs, input by input, so one pass reads memory in order and keeps
the sums in registers. Every output adds its terms in input order, so a batch gives bit for bit
what single rows give.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from .jit import kernel

LANES = 16
TILE_ROWS = 6
# A smaller layer takes no time to read, so rounding its weights would only cost precision.
LEAST_ROUNDED_WEIGHTS = 4096
_PREFETCH_BYTES = 4096

# The widths, widest first, whose sums fit in the CPU's registers: for one row, and for six.
_HAS_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]
_PANEL_WIDTHS = (128, 96, 64, 48, 32, 16) if _HAS_AVX512 else (64, 48, 32, 16)
_TILE_WIDTHS = (64, 48, 32, 16) if _HAS_AVX512 else (16,)


def padded(width: int) -> int:
    """Round up to whole vectors."""
    return -(-width // LANES) * LANES


@kernel
def _widest(widths: tuple[int, ...], n_outputs_left: int) -> int:
    for width in widths:
        if width <= n_outputs_left:
            return width
    return LANES


def as_integers(weight: np.ndarray, dtype: Any) -> tuple[np.ndarray, np.ndarray]:
    """The nearest integers of this type to a (d_out, d_in) matrix, and each output's scale."""
    largest = np.maximum(np.abs(weight).max(axis=1), np.float32(1e-30))
    scale = largest / np.float32(np.iinfo(dtype).max)
    return np.rint(weight / scale[:, None]).astype(dtype), scale


def fits_int8(weight: np.ndarray) -> bool:
    """Whether 8 bits hold the matrix, but for float32's own rounding."""
    for part in (weight[:1], weight):
        integers, scale = as_integers(part, np.int8)
        if np.abs(part / scale[:, None] - integers).max() > 1e-4:
            return False
    return True


def pack_dense(weight: np.ndarray, bias: np.ndarray, int16: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the panels of a (d_out, d_in) matrix, and each output's scale followed by its bias.

    With `int16`, a matrix that was already rounded to 8 bits is kept in 8.
    """
    n_padding = padded(len(bias)) - len(bias)
    is_int8 = int16 and weight.size >= LEAST_ROUNDED_WEIGHTS and fits_int8(weight)
    if n_padding:
        weight, bias = np.pad(weight, ((0, n_padding), (0, 0))), np.pad(bias, (0, n_padding))
    scale = np.ones_like(bias)
    if int16:
        weight, scale = as_integers(weight, np.int8 if is_int8 else np.int16)
    panels: list[np.ndarray] = []
    while len(weight):
        width = _widest.py_func(_PANEL_WIDTHS, len(weight))
        panels.append(weight[:width].T.ravel())
        weight = weight[width:]
    return np.concatenate(panels), np.concatenate([scale, bias])


def _prefetch_ahead(builder: Any, address: Any, n_bytes: int) -> None:
    """One row uses each weight once, so it waits on the L3 cache unless it asks early."""
    word = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
    prefetch = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
    start = builder.bitcast(address, cgutils.voidptr_t)
    for offset in range(_PREFETCH_BYTES, _PREFETCH_BYTES + n_bytes, 64):
        builder.call(prefetch, [builder.gep(start, [word(offset)]), word(0), word(3), word(1)])


def _tile(n_rows: int, widths: tuple[int, ...]) -> Any:
    """Make an intrinsic for `n_rows` rows times any of these numbers of outputs.

    numba's vectoriser will not hold such a tile in registers, so the loop is written with
    LLVM's portable vectors, which each CPU splits into the width that it has.
    """
    floats = ir.VectorType(ir.FloatType(), LANES)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for width in widths:
            with builder.if_then(builder.icmp_signed("==", args[-1], args[-1].type(width))):
                generate_width(context, builder, signature, args, width)

    def generate_width(context: Any, builder: Any, signature: Any, args: Any, width: int) -> None:
        cells = [(row, lane) for row in range(n_rows) for lane in range(0, width, LANES)]
        weights, scale, bias, x, out = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args[:5], args[:5])
        )
        d_in, panel_width, row_stride = args[5:8]
        stored = ir.VectorType(context.get_data_type(signature.args[0].dtype), LANES)
        name, kind = f"llvm.fmuladd.v{LANES}f32", ir.FunctionType(floats, [floats] * 3)
        multiply_add = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)

        def vector_at(base: Any, index: int, kind: Any = floats) -> Any:
            return builder.bitcast(builder.gep(base, [d_in.type(index)]), kind.as_pointer())

        def row_of(base: Any, row: int) -> Any:
            return builder.gep(base, [builder.mul(row_stride, d_in.type(row))])

        def broadcast(value: Any) -> Any:
            first = builder.insert_element(floats(None), value, ir.IntType(32)(0))
            mask = ir.VectorType(ir.IntType(32), LANES)([0] * LANES)
            return builder.shuffle_vector(first, first, mask)

        sums = {cell: cgutils.alloca_once_value(builder, floats(None)) for cell in cells}
        with cgutils.for_range(builder, d_in) as loop:
            line = builder.gep(weights, [builder.mul(loop.index, panel_width)])
            if n_rows == 1:
                _prefetch_ahead(builder, line, width * signature.args[0].dtype.bitwidth // 8)
            for row, lane in cells:
                weight = builder.load(vector_at(line, lane, stored), align=1)
                if stored != floats:
                    weight = builder.sitofp(weight, floats)
                value = broadcast(builder.load(builder.gep(row_of(x, row), [loop.index])))
                total = builder.call(multiply_add, [value, weight, builder.load(sums[row, lane])])
                builder.store(total, sums[row, lane])
        for row, lane in cells:
            terms = [builder.load(vector_at(base, lane), align=4) for base in (scale, bias)]
            result = builder.call(multiply_add, [builder.load(sums[row, lane]), *terms])
            builder.store(result, vector_at(row_of(out, row), lane), align=4)

    @intrinsic
    def tile(  # type: ignore[no-untyped-def]
        typing_context, weights, scale, bias, x, out, d_in, panel_width, row_stride, width
    ):
        return types.void(weights, scale, bias, x, out, *[types.intp] * 4), generate

    return tile


_one_row, _several_rows = _tile(1, _PANEL_WIDTHS), _tile(TILE_ROWS, _TILE_WIDTHS)


@kernel
def dense(
    weights: np.ndarray,
    terms: np.ndarray,
    x: np.ndarray,
    out: np.ndarray,
    d_in: int,
    d_out: int,
    n_rows: int,
    stride: int,
) -> None:
    """Apply a packed layer to rows that lie `stride` apart. Writes whole vectors."""
    d_padded = (d_out + LANES - 1) // LANES * LANES
    n_tiled = n_rows - n_rows % TILE_ROWS
    first = 0
    while first < d_padded:
        width, j = _widest(_PANEL_WIDTHS, d_padded - first), first
        while n_tiled and j < first + width:
            part = _widest(_TILE_WIDTHS, first + width - j)
            panel, scale, bias = (
                weights[first * d_in + j - first :],
                terms[j:],
                terms[d_padded + j :],
            )
            for at in range(0, n_tiled * stride, TILE_ROWS * stride):
                _several_rows(panel, scale, bias, x[at:], out[at + j :], d_in, width, stride, part)
            j += part
        panel, scale, bias = weights[first * d_in :], terms[first:], terms[d_padded + first :]
        for at in range(n_tiled * stride, n_rows * stride, stride):
            _one_row(panel, scale, bias, x[at:], out[at + first :], d_in, width, stride, width)
        first += width
