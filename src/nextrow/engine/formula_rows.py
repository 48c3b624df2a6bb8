"""Arithmetic on whole registers. A result that is not finite is missing."""

from __future__ import annotations

import math

import numpy as np

from .jit import kernel
from .pointers import Pointer, is_known

(
    ADD, SUBTRACT, MULTIPLY, DIVIDE, LEAST, GREATEST, LESS, NOT_GREATER, EQUAL, FILL, WHERE,
    ABS, SIGN, SQRT, FLOOR, LOG, LOG1P, EXP, POWER, N_ROW_CODES,
) = range(20)  # fmt: skip


@kernel
def finite(value: float) -> float:
    return value if is_known(value) else np.nan


@kernel
def calculate(code: int, n: int, x: Pointer, y: Pointer, z: Pointer, out: Pointer) -> None:
    if code == DIVIDE:
        for i in range(n):
            out[i] = finite(x[i] / y[i])
    elif code == SUBTRACT:
        for i in range(n):
            out[i] = x[i] - y[i]
    elif code == ADD:
        for i in range(n):
            out[i] = x[i] + y[i]
    elif code == MULTIPLY:
        for i in range(n):
            out[i] = x[i] * y[i]
    elif code == LEAST:
        for i in range(n):
            a, b = x[i], y[i]
            out[i] = a if (a < b) | (a != a) else b
    elif code == GREATEST:
        for i in range(n):
            a, b = x[i], y[i]
            out[i] = a if (a > b) | (a != a) else b
    elif LESS <= code <= EQUAL:
        if_less, if_equal = 0.0 if code == EQUAL else 1.0, 0.0 if code == LESS else 1.0
        for i in range(n):
            a, b = x[i], y[i]
            out[i] = if_less if a < b else if_equal if a == b else 0.0 if a > b else np.nan
    elif code == FILL:
        for i in range(n):
            a, b = x[i], y[i]
            out[i] = a if is_known(a) else b
    elif code == WHERE:
        for i in range(n):
            a, b, c = x[i], y[i], z[i]
            out[i] = c if a == 0 else b if a == a else a
    elif code == ABS:
        for i in range(n):
            out[i] = abs(x[i])
    elif code == SIGN:
        for i in range(n):
            a = x[i]
            out[i] = 1.0 if a > 0 else -1.0 if a < 0 else a
    elif code == SQRT:
        for i in range(n):
            out[i] = math.sqrt(x[i])
    elif code == FLOOR:
        for i in range(n):
            out[i] = np.floor(x[i])
    elif code == LOG:
        for i in range(n):
            out[i] = math.log(x[i]) if x[i] > 0 else np.nan
    elif code == LOG1P:
        for i in range(n):
            out[i] = math.log1p(x[i]) if x[i] > -1 else np.nan
    elif code == EXP:
        for i in range(n):
            out[i] = finite(math.exp(x[i]))
    else:
        for i in range(n):
            out[i] = finite(math.pow(x[i], y[i])) if is_known(x[i] + y[i]) else np.nan
