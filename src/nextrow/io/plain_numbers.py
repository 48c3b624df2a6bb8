"""Parse the feature cells of a CSV block straight into rows of the day store.

Features are 94% of the competition's file. A general reader builds them column by column, and
they must then be turned into rows, which together takes four times as long as this. The kernel
accepts only plain decimals and empty cells; for anything else, the general reader takes over.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from nextrow.engine.jit import inlined_kernel, kernel
from nextrow.io.plain_cells import (
    cell_span,
    cells_kernel,
    count_lines,
    eight_bytes,
    eight_digits,
    find_cells,
    plain_text,
    room_for_ends,
)

_PASSED_ON, _DROPPED = -1, -2
_ROWS_AT_ONCE = 8
_MINUS, _PLUS, _POINT, _NEWLINE, _ZERO, _E = b"-+.\n0e"
_TENTHS = 10.0 ** -np.arange(9)
_SIGNS = np.array([1.0, -1.0])
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_U = np.uint64


def split_block(
    block: bytes, separator: str, columns: list[str], matrix: Sequence[str], others: Collection[str]
) -> tuple[bytes, np.ndarray] | None:
    """The `others` as CSV text, and the `matrix` columns as float32. None if it is not plain."""
    if (text := plain_text(block)) is None:
        return None
    places = dict.fromkeys(others, _PASSED_ON) | {column: j for j, column in enumerate(matrix)}
    targets = np.array([places.get(column, _DROPPED) for column in columns])
    values = np.empty((count_lines(text), len(matrix)), np.float32)
    rest, ends = np.empty_like(text), room_for_ends(_ROWS_AT_ONCE, len(columns))
    n_bytes = _split(text, ord(separator), targets, values, rest, ends)
    return None if n_bytes < 0 else (rest[:n_bytes].tobytes(), values)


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
    value, others = eight_digits(_U(text[at]), _U(1))
    others |= _U(text[at + _U(1)] != _POINT)
    at, total, unit = at + _U(2), np.float64(value), 1.0
    while at < stop:
        n_digits = min(stop - at, _U(8))
        value, more = eight_digits(eight_bytes(text, at), n_digits)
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


@cells_kernel
def _split(
    text: np.ndarray,
    separator: int,
    targets: np.ndarray,
    values: np.ndarray,
    rest: np.ndarray,
    ends: np.ndarray,
) -> int:
    """No loop passes a newline, and the text ends with one, so nothing is read past its end."""
    one, n_rest, width = _U(1), _U(0), len(targets)
    for first in range(0, len(values), _ROWS_AT_ONCE):
        n = min(_ROWS_AT_ONCE, len(values) - first)
        if not find_cells(text, separator, n, width, ends):
            return -1
        for row in range(n):
            for column in range(width):
                span = cell_span(text, ends, row * width + column, column == width - 1)
                at, stop, target = _U(span[0]), _U(span[1]), targets[column]
                if target >= 0:
                    value = _usual_number(text, at, stop)
                    if np.isnan(value):
                        value, reached = _number(text, at)
                        if reached != stop:
                            return -1
                    values[_U(first + row), _U(target)] = value
                elif target == _PASSED_ON:
                    for i in range(at, stop):
                        rest[n_rest + i - at] = text[i]
                    n_rest += stop - at + one
                    rest[n_rest - one] = separator
            rest[n_rest - one] = _NEWLINE
        ends[0] = ends[n * width]
    return np.int64(n_rest)  # type: ignore[return-value]
