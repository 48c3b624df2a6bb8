"""What one unit earns on a row, as a function of its target."""

import ast
from collections.abc import Callable
from typing import Any

import numpy as np

from nextrow.engine.errors import NextrowError

_FUNCTIONS: dict[str, np.ufunc] = {
    "log": np.log, "ln": np.log, "exp": np.exp, "sqrt": np.sqrt, "abs": np.abs,
    "min": np.minimum, "max": np.maximum,
}  # fmt: skip
_OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide,
    ast.Pow: np.power, ast.USub: np.negative, ast.UAdd: np.positive,
}  # fmt: skip
_MAX_FORMULA = 300


class Gain:
    """A formula in `y`, or a function of an array. It must be defined for all of `labels`.

    >>> Gain("max(y, 0)^2", labels=np.array([-1.0, 3.0]))(np.array([-1.0, 2.0]))
    array([0., 4.])
    """

    def __init__(self, gain: str | Callable[[Any], Any], labels: np.ndarray) -> None:
        self._function = _parsed(gain) if isinstance(gain, str) else gain
        self._labels = np.unique(labels[~np.isnan(labels)])
        for label in self._labels[~np.isfinite(self._at(self._labels))][:1]:
            raise NextrowError(
                f"the gain {gain!r} is not a number at the label {label:g}; "
                "give a --gain that suits the target, such as y"
            )

    def __call__(self, targets: np.ndarray) -> np.ndarray:
        """A guess outside the formula's domain gets the gain of a label next to it."""
        gains = self._at(targets)
        if (outside := ~np.isfinite(gains)).any():
            places = np.searchsorted(self._labels, targets[outside])
            gains[outside] = self._at(self._labels.take(places, mode="clip"))
        return gains

    def _at(self, targets: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self._function(targets) + np.zeros(len(targets))


def _parsed(formula: str) -> Callable[[np.ndarray], Any]:
    """Only arithmetic is read: the text is never run as Python."""
    refusal = NextrowError(
        f"cannot read the gain {formula[:_MAX_FORMULA]!r}; write it in up to {_MAX_FORMULA} "
        f"characters, with y, numbers, + - * / ** and {', '.join(_FUNCTIONS)}"
    )

    def value(node: ast.expr, y: np.ndarray) -> Any:
        match node:
            case ast.Name("y"):
                return y
            case ast.Constant(int(number) | float(number)):
                return float(number)
            case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
                return _OPERATORS[type(operator)](value(operand, y))
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return _OPERATORS[type(operator)](value(left, y), value(right, y))
            case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
                if len(arguments) == _FUNCTIONS[name].nin:
                    return _FUNCTIONS[name](*(value(argument, y) for argument in arguments))
        raise refusal

    if len(formula) > _MAX_FORMULA:
        raise refusal
    try:
        tree = ast.parse(formula.strip().replace("^", "**"), mode="eval").body
    except (SyntaxError, ValueError):
        raise refusal from None
    return lambda y: value(tree, y)
