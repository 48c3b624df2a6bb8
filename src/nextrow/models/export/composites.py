"""Operations that the engine does as several simpler ones. A truth is a 0 or a 1."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nextrow.engine.errors import UnsupportedModelError
from nextrow.models.export.symbols import Builder, Symbol

_LARGEST = float(np.finfo(np.float32).max)


def negation(b: Builder, x: Symbol) -> Symbol:
    return b.affine(x, -1, 1)


def equal(b: Builder, x: Any, y: Any) -> Symbol:
    return b.binary("multiply", b.pairwise("at_least", x, y), b.pairwise("at_least", y, x))


def truth(b: Builder, x: Any) -> Symbol:
    """Whether it is not zero."""
    return negation(b, equal(b, x, 0))


def cast(b: Builder, x: Symbol, dtype: str) -> Symbol:
    """The engine keeps float32 where a model rounds to fewer bits."""
    if dtype in ("int32", "int64"):
        return b.activation(x, "truncate")
    if dtype not in ("bool", "float16", "bfloat16", "float32", "float64"):
        raise UnsupportedModelError(f"the engine lacks a cast to {dtype}")
    return truth(b, x) if dtype == "bool" else x


def is_nan(b: Builder, x: Symbol) -> Symbol:
    return negation(b, b.pairwise("at_least", x, x))


def is_finite(b: Builder, x: Symbol) -> Symbol:
    return b.pairwise("at_least", _LARGEST, b.activation(x, "abs"))


def is_infinite(b: Builder, x: Symbol) -> Symbol:
    return b.pairwise("greater", b.activation(x, "abs"), _LARGEST)


def where(b: Builder, condition: Any, x: Any, y: Any) -> Symbol:
    """A product with the condition would let the other side's NaN through."""
    condition = b.symbol(condition)
    kept = b.pairwise("mask", x, condition), b.pairwise("mask", y, negation(b, condition))
    return b.binary("add", *kept)


def nan_to_num(
    b: Builder, x: Symbol, nan: Any = None, posinf: Any = None, neginf: Any = None
) -> Symbol:
    filled = x
    for value, end in ((posinf, np.inf), (neginf, -np.inf)):
        if value is not None:
            filled = where(b, equal(b, x, end), value, filled)
    return b.pairwise("coalesce", b.clip(filled, -_LARGEST, _LARGEST), nan or 0)


def maximum(b: Builder, x: Any, y: Any) -> Symbol:
    return b.pairwise("maximum", x, y)


def minimum(b: Builder, x: Any, y: Any) -> Symbol:
    return b.affine(maximum(b, *(b.affine(b.symbol(value), -1) for value in (x, y))), -1)


def largest(b: Builder, x: Symbol, axes: Sequence[int], keepdims: bool = False) -> Symbol:
    return b.reduce("maximum", x, axes, keepdims)


def smallest(b: Builder, x: Symbol, axes: Sequence[int], keepdims: bool = False) -> Symbol:
    return b.affine(largest(b, b.affine(x, -1), axes, keepdims), -1)


def variance(
    b: Builder, x: Symbol, axes: Sequence[int], keepdims: bool = False, correction: float = 0
) -> Symbol:
    centred = b.binary("subtract", x, b.mean(x, axes, True))
    total = b.sum(b.binary("multiply", centred, centred), axes, keepdims)
    return b.affine(total, 1 / (x.ids.size / total.ids.size - correction))


def glu(b: Builder, x: Symbol, axis: int = -1) -> Symbol:
    value, gate = map(Symbol, np.split(x.ids, 2, axis))
    return b.binary("multiply", value, b.activation(gate, "sigmoid"))


def log_softmax(b: Builder, x: Symbol, axis: int = -1) -> Symbol:
    """The log of the softmax itself would be -inf for a class that is far behind."""
    behind = b.binary("subtract", x, largest(b, x, [axis], True))
    total = b.sum(b.activation(behind, "exp"), [axis], True)
    return b.binary("subtract", behind, b.activation(total, "log"))


def log_sigmoid(b: Builder, x: Symbol) -> Symbol:
    return b.affine(b.activation(b.affine(x, -1), "softplus"), -1)


def softsign(b: Builder, x: Symbol) -> Symbol:
    return b.binary("divide", x, b.affine(b.activation(x, "abs"), 1, 1))


def selu(b: Builder, x: Symbol) -> Symbol:
    return b.affine(b.activation(x, "elu", 1.6732632423543772), 1.0507009873554805)


# Those that take their operands alone, under NumPy's names.
ELEMENTWISE: dict[str, Callable[..., Symbol]] = {
    "greater": lambda b, x, y: b.pairwise("greater", x, y),
    "greater_equal": lambda b, x, y: b.pairwise("at_least", x, y),
    "less": lambda b, x, y: b.pairwise("greater", y, x),
    "less_equal": lambda b, x, y: b.pairwise("at_least", y, x),
    "equal": equal,
    "not_equal": lambda b, x, y: negation(b, equal(b, x, y)),
    "logical_not": lambda b, x: equal(b, x, 0),
    "logical_and": lambda b, x, y: b.binary("multiply", truth(b, x), truth(b, y)),
    "logical_or": lambda b, x, y: maximum(b, truth(b, x), truth(b, y)),
    "isnan": is_nan,
    "isinf": is_infinite,
    "isfinite": is_finite,
    "where": where,
    "maximum": maximum,
    "minimum": minimum,
    "log_sigmoid": log_sigmoid,
    "softsign": softsign,
    "selu": selu,
    "negative": lambda b, x: b.affine(x, -1),
    "square": lambda b, x: b.binary("multiply", x, x),
    "sqrt": lambda b, x: b.activation(x, "power", 0.5),
    "rsqrt": lambda b, x: b.activation(x, "power", -0.5),
    "reciprocal": lambda b, x: b.binary("divide", 1.0, x),
    "relu": lambda b, x: b.clip(x, low=0),
    "relu6": lambda b, x: b.clip(x, 0, 6),
    **{
        kind: lambda b, x, kind=kind: b.activation(x, kind)
        for kind in ("sigmoid", "silu", "tanh", "mish", "softplus", "exp", "log", "log1p", "abs",
                     "sign")
    },
}  # fmt: skip

# Keras and TensorFlow spell the same names in camel case.
_BY_LETTERS = {name.replace("_", ""): function for name, function in ELEMENTWISE.items()}


def elementwise_named(name: str) -> Callable[..., Symbol] | None:
    return _BY_LETTERS.get(name.lower())
