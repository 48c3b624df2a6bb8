"""Parse the feature cells of a CSV block straight into rows of the day store.

Features are 94% of the competition's file. A general reader builds them column by column, and
they must then be turned into rows, which together takes four times as long as this. The kernel
accepts only plain decimals and empty cells; for anything else, the general reader takes over.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from nextrow.engine.jit import entry_kernel, inlined_kernel, kernel

_PASSED_ON, _DROPPED = -1, -2
_MINUS, _PLUS, _POINT, _RETURN, _NEWLINE, _ZERO, _E = b"-+.\r\n0e"
_TENTHS = 10.0 ** -np.arange(9)
_SIGNS = np.array([1.0, -1.0])
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_U = np.uint64


def split_block(
    block: bytes, separator: str, columns: list[str], matrix: Sequence[str], others: Collection[str]
) -> tuple[bytes, np.ndarray] | None:
    """The `others` as CSV text, and the `matrix` columns as float32. None if it is not plain."""
    if len(block) < 64 or not block.endswith(b"\n") or b'"' in block:
        return None
    places = dict.fromkeys(others, _PASSED_ON) | {column: j for j, column in enumerate(matrix)}
    targets = np.array([places.get(column, _DROPPED) for column in columns])
    text = np.frombuffer(block, np.uint8)
    values = np.empty((_count_lines(text), len(matrix)), np.float32)
    rest = np.empty_like(text)
    n_bytes = _split(text, ord(separator), targets, values, rest)
    return None if n_bytes < 0 else (rest[:n_bytes].tobytes(), values)


def _load(context: Any, builder: Any, signature: Any, args: Any, kind: Any) -> Any:
    start = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.load(builder.bitcast(builder.gep(start, [args[1]]), kind.as_pointer()), align=1)


@intrinsic
def _eight_bytes(typing_context, text, place):  # type: ignore[no-untyped-def]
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
def _digits(word: Any, n_digits: Any) -> tuple[Any, Any]:
    """The number in the first 1 to 8 bytes of a word, and bits for those that are not digits."""
    digits = (word ^ _U(0x3030303030303030)) << (_U(64) - _U(8) * n_digits)
    others = ((digits + _U(0x7676767676767676)) | digits) & _U(0x8080808080808080)
    digits = (digits * _U(10 * 2**8 + 1)) >> _U(8) & _U(0x00FF00FF00FF00FF)
    digits = (digits * _U(100 * 2**16 + 1)) >> _U(16) & _U(0x0000FFFF0000FFFF)
    return np.int64((digits * _U(10_000 * 2**32 + 1)) >> _U(32)), others


@kernel
def _is_digit(byte: Any) -> bool:
    return _ZERO <= byte <= _ZERO + 9


@inlined_kernel
def _usual_number(text: np.ndarray, at: Any, stop: Any) -> float:
    """A cell of one digit, a point and more digits, eight at a time. NaN for any other."""
    negative = _U(text[at] == _MINUS)
    at += negative
    if stop - at - _U(3) > _U(21) or stop + _U(8) > _U(len(text)):
        return np.nan
    value, others = _digits(_U(text[at]), _U(1))
    others |= _U(text[at + _U(1)] != _POINT)
    at, total, unit = at + _U(2), np.float64(value), 1.0
    while at < stop:
        n_digits = min(stop - at, _U(8))
        value, more = _digits(_eight_bytes(text, at), n_digits)
        unit *= _TENTHS[n_digits]
        at, total, others = at + _U(8), total + value * unit, others | more
    return np.nan if others else total * _SIGNS[negative]


@kernel
def _number(text: np.ndarray, at: Any) -> tuple[float, Any]:
    """The number that starts here, and where it ends. With no digits, NaN and the same place."""
    one, start = _U(1), at
    negative = text[at] == _MINUS
    at += _U(negative)
    if not _is_digit(text[at]):
        return np.nan, start
    value, at = np.float64(text[at] - _ZERO), at + one
    while _is_digit(text[at]):
        value, at = 10 * value + (text[at] - _ZERO), at + one
    if text[at] == _POINT:
        at, unit = at + one, 1.0
        while _is_digit(text[at]):
            unit *= 0.1
            value, at = value + (text[at] - _ZERO) * unit, at + one
    if text[at] | 32 == _E:
        sign, at, exponent = text[at + one], at + one, 0.0
        at += _U(sign == _MINUS or sign == _PLUS)  # noqa: SIM109
        if not _is_digit(text[at]):
            return np.nan, start
        while _is_digit(text[at]):
            exponent, at = 10 * exponent + (text[at] - _ZERO), at + one
        value *= 10.0 ** (-exponent if sign == _MINUS else exponent)
    return (value * (1.0 - 2.0 * negative) if value <= 1.00000002 * _FLOAT32_MAX else np.nan), at


@entry_kernel
def _count_lines(text: np.ndarray) -> int:
    n_lines = 0
    for i in range(len(text)):
        n_lines += text[i] == _NEWLINE
    return n_lines


@entry_kernel
def _split(
    text: np.ndarray, separator: int, targets: np.ndarray, values: np.ndarray, rest: np.ndarray
) -> int:
    """No loop passes a newline, and the text ends with one, so nothing is read past its end."""
    one, at, n_rest, last = _U(1), _U(0), _U(0), len(targets) - 1
    # Cells are found apart from being parsed, so that no cell waits for the one before it.
    window, ends = _U(0), _cell_ends(text, _U(0), separator)
    for row in range(len(values)):
        for column in range(len(targets)):
            while ends == 0:
                window += _U(64)
                ends = _cell_ends(text, window, separator)
            end, ends = window + _U(trailing_zeros(ends)), ends & (ends - one)
            if text[end] != (_NEWLINE if column == last else separator):
                return -1
            target, stop = targets[column], end
            if column == last:
                stop -= _U(text[end - one] == _RETURN)
            if target >= 0:
                value = _usual_number(text, at, stop)
                if np.isnan(value):
                    value, reached = _number(text, at)
                    if reached != stop:
                        return -1
                values[row, _U(target)] = value
            elif target == _PASSED_ON:
                for i in range(at, stop):
                    rest[n_rest + i - at] = text[i]
                n_rest += stop - at + one
                rest[n_rest - one] = separator
            at = end + one
        rest[n_rest - one] = _NEWLINE
    return np.int64(n_rest)  # type: ignore[return-value]
