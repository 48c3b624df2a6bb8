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

# The widths, widest first, whose sums fit in the CPU's registers: for one row, and for six.
_HAS_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]
PANEL_WIDTHS = (128, 96, 64, 48, 32, 16) if _HAS_AVX512 else (64, 48, 32, 16)
_TILE_WIDTHS = (64, 48, 32, 16) if _HAS_AVX512 else (16,)


def padded(width: int) -> int:
    """Round up to whole vectors."""
    return -(-width // LANES) * LANES


@kernel
def widest(widths: tuple[int, ...], n_outputs_left: int) -> int:
    for width in widths:
        if width <= n_outputs_left:
            return width
    return LANES


def as_integers(weight: np.ndarray, dtype: Any) -> tuple[np.ndarray, np.ndarray]:
    """The nearest integers of this type to a (d_out, d_in) matrix, and each output's scale."""
    largest = np.maximum(np.abs(weight).max(axis=1), np.float32(1e-30))
    scale = largest / np.float32(np.iinfo(dtype).max)
    return np.rint(weight / scale[:, None]).astype(dtype), scale


def panels_of(weight: np.ndarray) -> np.ndarray:
    """A matrix of whole vectors of outputs, in the order that the kernel reads it."""
    panels: list[np.ndarray] = []
    while len(weight):
        width = widest.py_func(PANEL_WIDTHS, len(weight))
        panels.append(weight[:width].T.ravel())
        weight = weight[width:]
    return np.concatenate(panels)


def pack_dense(weight: np.ndarray, bias: np.ndarray, int16: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the panels of a (d_out, d_in) matrix, and each output's scale followed by its bias."""
    n_padding = padded(len(bias)) - len(bias)
    if n_padding:
        weight, bias = np.pad(weight, ((0, n_padding), (0, 0))), np.pad(bias, (0, n_padding))
    weight, scale = as_integers(weight, np.int16) if int16 else (weight, np.ones_like(bias))
    return panels_of(weight), np.concatenate([scale, bias])


def broadcast(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)([0] * LANES))


def prefetch_ahead(builder: Any, address: Any, n_bytes: int) -> None:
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

        sums = {cell: cgutils.alloca_once_value(builder, floats(None)) for cell in cells}
        with cgutils.for_range(builder, d_in) as loop:
            line = builder.gep(weights, [builder.mul(loop.index, panel_width)])
            if n_rows == 1:
                prefetch_ahead(builder, line, width * signature.args[0].dtype.bitwidth // 8)
            for row, lane in cells:
                weight = builder.load(vector_at(line, lane, stored), align=2)
                if stored != floats:
                    weight = builder.sitofp(weight, floats)
                value = broadcast(builder, builder.load(builder.gep(row_of(x, row), [loop.index])))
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


_one_row, _several_rows = _tile(1, PANEL_WIDTHS), _tile(TILE_ROWS, _TILE_WIDTHS)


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
        width, j = widest(PANEL_WIDTHS, d_padded - first), first
        while n_tiled and j < first + width:
            part = widest(_TILE_WIDTHS, first + width - j)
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
