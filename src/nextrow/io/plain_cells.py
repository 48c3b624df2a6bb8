"""Find the cells of a plain CSV block, and read digits eight at a time.

`plain_numbers` builds on this for wide rows of float32, and `plain_rows` for narrow, exact ones.
"""

from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from nextrow.engine.jit import entry_kernel, kernel
from nextrow.io.compiling import entry_kernel_using

_RETURN, _NEWLINE = b"\r\n"
_U = np.uint64

cells_kernel = entry_kernel_using(Path(__file__))


def plain_text(block: bytes) -> np.ndarray | None:
    """The bytes of a block of whole lines with no quoted cells. None for any other."""
    is_plain = len(block) >= 64 and block.endswith(b"\n") and b'"' not in block
    return np.frombuffer(block, np.uint8) if is_plain else None


def room_for_ends(n_rows: int, width: int) -> np.ndarray:
    """The `ends` with which `find_cells` starts on a block. It may write a few too many."""
    return np.full(n_rows * width + 80, -1, np.int64)


@entry_kernel
def count_lines(text: np.ndarray) -> int:
    n_lines = 0
    for i in range(len(text)):
        n_lines += text[i] == _NEWLINE
    return n_lines


@kernel
def find_cells(text: np.ndarray, separator: int, n: int, width: int, ends: np.ndarray) -> bool:
    """Put where the cells of `n` rows end after `ends[0]`, where the row before them ended."""
    n_found, window = _U(1), _U(ends[0] + 1)
    while n_found <= _U(n * width):
        if window >= _U(len(text)):
            return False
        found, place = _cell_ends(text, window, separator), n_found
        n_found += _count_bits(found)
        # Writing a few too many costs less than a branch that cannot be predicted.
        while place < n_found:
            for k in range(12):
                ends[place + _U(k)] = window + _U(trailing_zeros(found))
                found &= found - _U(1)
            place += _U(12)
        window += _U(64)
    # There are as many rows as newlines, so if each row ends in one, none has one inside.
    n_whole = 0
    for row in range(n):
        n_whole += text[_U(ends[_U((row + 1) * width)])] == _NEWLINE
    return n_whole == n


@kernel
def _count_bits(bits: Any) -> Any:
    """LLVM knows this loop, and makes it one instruction."""
    count = _U(0)
    while bits:
        bits, count = bits & (bits - _U(1)), count + _U(1)
    return count


@kernel
def cell_span(text: np.ndarray, ends: np.ndarray, cell: int, is_last: bool) -> tuple[Any, Any]:
    """Where a cell starts and stops. The last of a row leaves out a carriage return."""
    at, stop = ends[_U(cell)] + 1, ends[_U(cell + 1)]
    if is_last:
        stop -= text[_U(max(stop - 1, 0))] == _RETURN
    return at, stop


def _load(context: Any, builder: Any, signature: Any, args: Any, kind: Any) -> Any:
    start = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.load(builder.bitcast(builder.gep(start, [args[1]]), kind.as_pointer()), align=1)


@intrinsic
def eight_bytes(typing_context, text, place):  # type: ignore[no-untyped-def]
    return types.uint64(text, types.uint64), lambda *args: _load(*args, ir.IntType(64))


@intrinsic
def _matches(typing_context, text, place, byte):  # type: ignore[no-untyped-def]
    """A bit for each of the next 64 bytes that equals `byte`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        line = ir.VectorType(ir.IntType(8), 64)
        first = builder.insert_element(line(None), args[2], ir.IntType(32)(0))
        wanted = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), 64)(None))
        equal = builder.icmp_unsigned("==", _load(context, builder, signature, args, line), wanted)
        return builder.bitcast(equal, ir.IntType(64))

    return types.uint64(text, types.uint64, types.uint8), generate


@kernel
def _cell_ends(text: np.ndarray, at: Any, separator: int) -> Any:
    """A bit for each separator or newline in the next 64 bytes."""
    start = min(at, _U(len(text)) - _U(64))
    return (_matches(text, start, separator) | _matches(text, start, _NEWLINE)) >> (at - start)


@kernel
def eight_digits(word: Any, n_digits: Any) -> tuple[Any, Any]:
    """The number in the first 1 to 8 bytes of a word, and bits for those that are not digits."""
    digits = (word ^ _U(0x3030303030303030)) << (_U(64) - _U(8) * n_digits)
    others = ((digits + _U(0x7676767676767676)) | digits) & _U(0x8080808080808080)
    digits = (digits * _U(10 * 2**8 + 1)) >> _U(8) & _U(0x00FF00FF00FF00FF)
    digits = (digits * _U(100 * 2**16 + 1)) >> _U(16) & _U(0x0000FFFF0000FFFF)
    return np.int64((digits * _U(10_000 * 2**32 + 1)) >> _U(32)), others
