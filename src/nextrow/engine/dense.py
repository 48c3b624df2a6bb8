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
_PREFETCH_BYTES = 4096

# The widest panel for one row, and the widest tile for six, that the CPU's registers hold.
_HAS_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]
_WIDEST_PANEL, _WIDEST_TILE = (128, 64) if _HAS_AVX512 else (64, LANES)


def padded(width: int) -> int:
    """Round up to whole vectors."""
    return -(-width // LANES) * LANES


@kernel
def _panel_width(n_outputs_left: int) -> int:
    width = _WIDEST_PANEL
    while width > n_outputs_left:
        width //= 2
    return width


def pack_dense(weight: np.ndarray, bias: np.ndarray, int16: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the panels of a (d_out, d_in) matrix, and each output's scale followed by its bias."""
    n_padding = padded(len(bias)) - len(bias)
    weight, bias = np.pad(weight, ((0, n_padding), (0, 0))), np.pad(bias, (0, n_padding))
    scale = np.ones_like(bias)
    if int16:
        scale = np.maximum(np.abs(weight).max(axis=1), np.float32(1e-30)) / np.float32(32767)
        weight = np.rint(weight / scale[:, None]).astype(np.int16)
    panels: list[np.ndarray] = []
    while len(weight):
        width = _panel_width.py_func(len(weight))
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


def _tile(n_rows: int, width: int) -> Any:
    """Make an intrinsic for `n_rows` rows times `width` outputs.

    numba's vectoriser will not hold such a tile in registers, so the loop is written with
    LLVM's portable vectors, which each CPU splits into the width that it has.
    """
    floats = ir.VectorType(ir.FloatType(), LANES)
    cells = [(row, lane) for row in range(n_rows) for lane in range(0, width, LANES)]

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        weights, scale, bias, x, out = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args[:5], args[:5])
        )
        d_in, panel_width, row_stride = args[5:]
        stored = ir.VectorType(context.get_data_type(signature.args[0].dtype), LANES)
        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(floats, [floats] * 3), f"llvm.fmuladd.v{LANES}f32"
        )

        def vector_at(base: Any, index: int, kind: Any = floats) -> Any:
            return builder.bitcast(builder.gep(base, [d_in.type(index)]), kind.as_pointer())

        def row_of(base: Any, row: int) -> Any:
            return builder.gep(base, [builder.mul(row_stride, d_in.type(row))])

        def broadcast(value: Any) -> Any:
            first = builder.insert_element(floats(None), value, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

        sums = {cell: cgutils.alloca_once_value(builder, floats(None)) for cell in cells}
        with cgutils.for_range(builder, d_in) as loop:
            line = builder.gep(weights, [builder.mul(loop.index, panel_width)])
            if n_rows == 1:
                _prefetch_ahead(builder, line, width * signature.args[0].dtype.bitwidth // 8)
            for row, lane in cells:
                weight = builder.load(vector_at(line, lane, stored), align=2)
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
        typing_context, weights, scale, bias, x, out, d_in, panel_width, row_stride
    ):
        return types.void(weights, scale, bias, x, out, *[types.intp] * 3), generate

    return tile


_row_16, _row_32, _row_64, _row_128 = (_tile(1, width) for width in (16, 32, 64, 128))
_rows_narrow, _rows_wide = _tile(TILE_ROWS, LANES), _tile(TILE_ROWS, _WIDEST_TILE)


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
        width = _panel_width(d_padded - first)
        for j in range(first, first + width, _WIDEST_TILE if width >= _WIDEST_TILE else LANES):
            panel = weights[first * d_in + j - first :]
            scale, bias = terms[j:], terms[d_padded + j :]
            for at in range(0, n_tiled * stride, TILE_ROWS * stride):
                if width >= _WIDEST_TILE:
                    _rows_wide(panel, scale, bias, x[at:], out[at + j :], d_in, width, stride)
                else:
                    _rows_narrow(panel, scale, bias, x[at:], out[at + j :], d_in, width, stride)
        panel, scale, bias = weights[first * d_in :], terms[first:], terms[d_padded + first :]
        for at in range(n_tiled * stride, n_rows * stride, stride):
            if width == 128:
                _row_128(panel, scale, bias, x[at:], out[at + first :], d_in, width, stride)
            elif width == 64:
                _row_64(panel, scale, bias, x[at:], out[at + first :], d_in, width, stride)
            elif width == 32:
                _row_32(panel, scale, bias, x[at:], out[at + first :], d_in, width, stride)
            else:
                _row_16(panel, scale, bias, x[at:], out[at + first :], d_in, width, stride)
        first += width
