"""Functions of one value, applied along a row."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from .jit import kernel

ACTIVATIONS = (
    "leaky_relu", "elu", "sigmoid", "silu", "tanh", "mish", "gelu", "softplus", "exp", "log",
    "log1p", "abs", "sign", "power", "finite", "truncate",
)  # fmt: skip
(
    _LEAKY_RELU, _ELU, _SIGMOID, _SILU, _TANH, _MISH, _GELU, _SOFTPLUS, _EXP, _LOG,
    _LOG1P, _ABS, _SIGN, _POWER, _FINITE, _TRUNCATE,
) = range(len(ACTIVATIONS))  # fmt: skip

_ZERO, _ONE, _TWO, _NAN = map(np.float32, [0, 1, 2, np.nan])
_LOG2_E, _EXP_LIMIT, _MISH_LIMIT = map(np.float32, [1 / math.log(2), 87, 20])
# ln 2 in two parts; the first has so few bits that its multiples are exact.
_LN2_HIGH, _LN2_LOW = map(np.float32, [0.693359375, math.log(2) - 0.693359375])
_TAYLOR = tuple(np.float32(1 / math.factorial(k)) for k in range(7, -1, -1))


@intrinsic
def _power_of_two(typing_context, exponent):  # type: ignore[no-untyped-def]
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole = builder.fptosi(args[0], context.get_value_type(types.int32))
        bits = builder.shl(builder.add(whole, whole.type(127)), whole.type(23))
        return builder.bitcast(bits, args[0].type)

    return types.float32(types.float32), generate


@kernel
def _exp(x: Any) -> Any:
    """exp, saturating at ±87. Unlike the C library's, a loop over it is vectorised."""
    bounded = x if x < _EXP_LIMIT else _EXP_LIMIT
    bounded = bounded if bounded > -_EXP_LIMIT else -_EXP_LIMIT
    exponent = np.rint(bounded * _LOG2_E)
    rest = bounded - exponent * _LN2_HIGH - exponent * _LN2_LOW
    series = _ZERO
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    return series * _power_of_two(exponent) if x == x else x


@kernel
def activate(kind: int, alpha: Any, x: np.ndarray, out: np.ndarray) -> None:
    """Apply `ACTIVATIONS[kind]`. `alpha` is leaky ReLU's slope, ELU's depth, or the power."""
    n = len(out)
    if kind == _LEAKY_RELU:
        for j in range(n):
            out[j] = x[j] if x[j] >= _ZERO else alpha * x[j]
    elif kind == _ELU:
        for j in range(n):
            below = alpha * (_exp(x[j]) - _ONE)
            out[j] = x[j] if x[j] > _ZERO else below
    elif kind == _SIGMOID:
        for j in range(n):
            out[j] = _ONE / (_ONE + _exp(-x[j]))
    elif kind == _SILU:
        for j in range(n):
            out[j] = x[j] / (_ONE + _exp(-x[j]))
    elif kind == _TANH:
        for j in range(n):
            out[j] = _ONE - _TWO / (_exp(_TWO * x[j]) + _ONE)
    elif kind == _MISH:
        for j in range(n):
            grown = _exp(x[j] if x[j] < _MISH_LIMIT else _MISH_LIMIT)
            square = grown * (grown + _TWO)
            out[j] = x[j] * (square / (square + _TWO))
    elif kind == _GELU:
        for j in range(n):
            out[j] = 0.5 * x[j] * (1.0 + math.erf(x[j] * math.sqrt(0.5)))
    elif kind == _SOFTPLUS:
        for j in range(n):
            out[j] = (x[j] if x[j] > _ZERO else _ZERO) + math.log1p(_exp(-abs(x[j])))
    elif kind == _EXP:
        for j in range(n):
            out[j] = math.exp(x[j])
    elif kind == _LOG:
        for j in range(n):
            out[j] = math.log(x[j])
    elif kind == _LOG1P:
        for j in range(n):
            out[j] = math.log1p(x[j])
    elif kind == _ABS:
        for j in range(n):
            out[j] = abs(x[j])
    elif kind == _SIGN:
        for j in range(n):
            out[j] = np.float32(x[j] > _ZERO) - np.float32(x[j] < _ZERO)
    elif kind == _POWER:
        for j in range(n):
            out[j] = x[j] ** alpha
    elif kind == _FINITE:
        for j in range(n):
            out[j] = x[j] if np.isfinite(x[j]) else _NAN
    elif kind == _TRUNCATE:
        for j in range(n):
            out[j] = np.trunc(x[j])
