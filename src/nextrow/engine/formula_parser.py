"""From the text of formulas to a plan. The text is parsed, and is never run as code."""

from __future__ import annotations

import ast
import difflib
import inspect
import math
from functools import lru_cache, reduce
from typing import Any, Iterable, Mapping, Sequence

from . import formula_kernel as codes
from .columns import column_key, some_of
from .errors import SettingsError
from .formula_functions import NAMES, NUMBERS, WHOLE_NUMBERS, ArgumentError, Arithmetic, Functions
from .formula_graph import FormulaPlan, Graph, Value

_OPERATORS = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "times", ast.Div: "over", ast.Pow: "power",
    ast.FloorDiv: "floor_divide", ast.Mod: "remainder", ast.And: "both", ast.BitAnd: "both",
    ast.Or: "either", ast.BitOr: "either", ast.USub: "negative", ast.Not: "is_false",
    ast.Invert: "is_false",
}  # fmt: skip
# What other libraries call our functions.
_SYNONYMS = {
    "shift": "lag", "ref": "lag", "delay": "lag", "diff": "delta", "ema": "ewm", "rank": "cs_rank",
    "fillna": "fill", "fill_null": "fill", "if": "where", "ln": "log", "rolling_mean": "ts_mean",
    "sma": "ts_mean", "mean": "ts_mean", "std": "ts_std", "rolling_std": "ts_std",
}  # fmt: skip
_SIGNATURES = {name: inspect.signature(getattr(Functions(Graph()), name)) for name in NAMES}


class FormulaError(SettingsError):
    """A formula cannot be understood. The message shows the place."""


def is_helper(name: str) -> bool:
    """Whether a formula only serves others, and is not a feature itself."""
    return name.startswith("_")


def compile_formulas(
    formulas: Mapping[str, str],
    columns: Sequence[str],
    labels: Sequence[str] = (),
    time: str = "",
) -> FormulaPlan:
    """The plan that gives each formula but the helpers, in order.

    Parameters
    ----------
    columns : names
        The inputs.
    labels : names
        What a reveal shows. Formulas read them only through `revealed` and its kin.
    time : str
        A name for the row's time key, if it is not among the columns.
    """
    for name, text in formulas.items():
        if not (isinstance(name, str) and name.strip() and isinstance(text, str)):
            raise FormulaError(f"a formula needs a name and a text, and got {name!r} = {text!r}")
    return _compiled(tuple(formulas.items()), tuple(columns), tuple(labels), time)


@lru_cache(maxsize=64)
def _compiled(
    formulas: Any, columns: Sequence[str], labels: Sequence[str], time: str
) -> FormulaPlan:
    parser = _Parser(dict(formulas), columns, labels, time)
    values = {name: parser.formula(name) for name, _ in formulas}
    outputs = {name: value for name, value in values.items() if not is_helper(name)}
    return FormulaPlan(parser.graph, outputs, len(columns))


class FormulaSource:
    """One formula's text, which can point to a place in itself."""

    def __init__(self, name: str, text: str) -> None:
        self.name, self.text = name, " ".join(line.strip() for line in text.strip().splitlines())

    def tree(self) -> Any:
        if "#" in self.text and "#" not in "".join(self.text.replace("'", '"').split('"')[1::2]):
            raise self.error(self.text.index("#"), "a formula cannot hold a comment")
        try:
            return ast.parse(self.text, mode="eval").body
        except SyntaxError as error:
            place = error.offset - 1 if error.offset else len(self.text)
            raise self.error(place, error.msg if self.text else "it is empty") from None
        except (ValueError, RecursionError, MemoryError):
            raise self.error(0, "it cannot be read; is it nested very deeply?") from None

    def error(self, place: Any, message: str) -> FormulaError:
        """`place` is a node of the tree, or a number of characters."""
        if not isinstance(place, int):
            place = len(self.text.encode()[: place.col_offset].decode())
        first = max(place - 60, 0)
        shown = f"    {self.text[first : place + 35]}\n    {' ' * (place - first)}^"
        return FormulaError(f"the formula {self.name!r}, character {place + 1}: {message}\n{shown}")


def nearest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    names = {column_key(other): other for other in known}
    close = difflib.get_close_matches(column_key(name), names, 1)
    return (
        f"did you mean {names[close[0]]!r}?" if close else f"there are {some_of([*names.values()])}"
    )


def literal(node: Any) -> Any:
    """The number or text that a node holds, or None. Python 3.7 has a class for each."""
    is_literal = type(node).__name__ in ("Constant", "Num", "Str", "NameConstant")
    return ast.literal_eval(node) if is_literal else None


class _Parser:
    def __init__(
        self, formulas: dict[str, str], columns: Sequence[str], labels: Sequence[str], time: str
    ) -> None:
        self.graph = Graph()
        self._do, self._functions = Arithmetic(self.graph), Functions(self.graph)
        self._formulas, self._labels, self._time = formulas, labels, time
        self._columns = {name: j for j, name in enumerate(columns)}
        self._alike: dict[str, list[str]] = {}
        for name in columns:
            self._alike.setdefault(column_key(name), []).append(name)
        self._values: dict[str, Value] = {}
        self._open: list[FormulaSource] = []

    def formula(self, name: str) -> Value:
        if name not in self._values:
            source = FormulaSource(name, self._formulas[name])
            self._open.append(source)
            try:
                self._values[name] = self._value(source.tree())
            except RecursionError:
                raise source.error(0, "it is nested too deeply; use sum(), or split it") from None
            self._open.pop()
        return self._values[name]

    def _error(self, node: Any, message: str) -> FormulaError:
        return self._open[-1].error(node, message)

    def _value(self, node: Any) -> Value:
        if isinstance(node, ast.Name):
            return self._named(node.id, node)
        if isinstance(node, ast.Call):
            return self._call(node)
        if isinstance(node, ast.Compare):
            sides = [self._value(side) for side in (node.left, *node.comparators)]
            parts = [self._compared(node, *three) for three in zip(node.ops, sides, sides[1:])]
            return reduce(self._do.both, parts)
        if isinstance(node, ast.IfExp):
            return self._functions.where(*map(self._value, (node.test, node.body, node.orelse)))
        if isinstance(node, (ast.BinOp, ast.BoolOp, ast.UnaryOp)):
            return self._operated(node)
        value = literal(node)
        if isinstance(value, (int, float)) and abs(value) < 1e308:
            return self.graph.constant(float(value))
        if isinstance(value, str):
            raise self._error(node, f"text is no value; for a column, write col({value!r})")
        hint = "; for an earlier row, write lag(x, n)" if isinstance(node, ast.Subscript) else ""
        raise self._error(node, f"a formula holds only numbers, names, operators and calls{hint}")

    def _operated(self, node: Any) -> Value:
        if isinstance(node.op, ast.UAdd):
            return self._value(node.operand)
        if type(node.op) not in _OPERATORS:
            hint = "; a power is written **" if isinstance(node.op, ast.BitXor) else ""
            raise self._error(node, f"formulas do not have this operator{hint}")
        function = getattr(self._do, _OPERATORS[type(node.op)])
        if isinstance(node, ast.UnaryOp):
            return function(self._value(node.operand))
        sides = node.values if isinstance(node, ast.BoolOp) else [node.left, node.right]
        return reduce(function, map(self._value, sides))

    def _compared(self, node: Any, sign: Any, x: Value, y: Value) -> Value:
        for side in (node.left, *node.comparators):
            if isinstance(getattr(side, "op", None), (ast.BitAnd, ast.BitOr)):
                raise self._error(side, "& and | bind before a comparison does; write and, or")
        if isinstance(sign, (ast.Gt, ast.GtE)):
            x, y = y, x
        if isinstance(sign, (ast.Lt, ast.Gt)):
            return self._do.less(x, y)
        if isinstance(sign, (ast.LtE, ast.GtE)):
            return self._do.not_greater(x, y)
        if isinstance(sign, (ast.Eq, ast.NotEq)):
            equal = self._do.equal(x, y)
            return equal if isinstance(sign, ast.Eq) else self._do.is_false(equal)
        raise self._error(node, "compare with <, <=, ==, !=, >= or >; is_missing(x) finds gaps")

    def _named(self, name: str, node: Any) -> Value:
        is_column, chain = name in self._columns, [source.name for source in self._open]
        if name not in self._formulas or (is_column and name == chain[-1]):
            return self._column(name, node)
        if is_column:
            raise self._error(node, f"{name!r} is both a column and a formula; rename the formula")
        if name in chain:
            circle = " -> ".join([*chain[chain.index(name) :], name])
            raise self._error(node, f"it depends on itself ({circle})")
        return self.formula(name)

    def _column(self, name: str, node: Any) -> Value:
        key = column_key(name)
        if key in map(column_key, self._labels):
            raise self._error(
                node,
                f"{name!r} is a label, which is not known when its row is predicted; "
                f"revealed({name}) gives the latest one that is",
            )
        found = [name] if name in self._columns else self._alike.get(key, [])
        if len(found) > 1:
            raise self._error(node, f"{name!r} could be any of the columns {some_of(found)}")
        if found:
            return self.graph.add(codes.LOAD, whole=self._columns[found[0]])
        if self._time and key == column_key(self._time):
            return self.graph.add(codes.TIME)
        if key == "nan":
            return self.graph.constant(math.nan)
        others = [other for other in self._formulas if other != self._open[-1].name]
        known = [*self._columns, *others]
        raise self._error(node, f"no column or formula is called {name!r}; {nearest(name, known)}")

    def _call(self, node: Any) -> Value:
        if not isinstance(node.func, ast.Name):
            raise self._error(node, "call a function by its name alone, as in ts_mean(x, 5)")
        name, keywords = node.func.id, {keyword.arg: keyword.value for keyword in node.keywords}
        if name == "col":
            return self._named(self._name_in(node), node)
        if name not in NAMES:
            hint = nearest(_SYNONYMS.get(name.lower(), name), NAMES)
            raise self._error(node, f"there is no function {name!r}; {hint}")
        signature = _SIGNATURES[name]
        try:
            bound = signature.bind(*node.args, **keywords)
        except TypeError as error:
            raise self._error(node, f"{error}; write {usage(name)}") from None
        nodes = dict(bound.arguments)
        for key, given in nodes.items():
            bound.arguments[key] = self._argument(key, given)
        try:
            return getattr(self._functions, name)(*bound.args, **bound.kwargs)
        except ArgumentError as error:
            raise self._error(nodes.get(error.name, node), str(error)) from None

    def _argument(self, key: str, node: Any) -> Any:
        if isinstance(node, tuple):
            return tuple(map(self._value, node))
        if key == "label":
            name, keys = self._name_in(node), [*map(column_key, self._labels)]
            if column_key(name) not in keys:
                hint = nearest(name, self._labels) if keys else "this table reveals none"
                raise self._error(node, f"{name!r} is not a label that is revealed; {hint}")
            return keys.index(column_key(name))
        value = self._value(node)
        if key not in (*WHOLE_NUMBERS, *NUMBERS):
            return value
        number, is_whole = self.graph.number_of(value), key in WHOLE_NUMBERS
        if number is None or not math.isfinite(number) or (is_whole and number % 1):
            raise self._error(node, f"{key} must be a {'whole ' * is_whole}number")
        return int(number) if is_whole else number

    def _name_in(self, node: Any) -> str:
        name = written_name(node)
        if name is None:
            raise self._error(node, 'expected a column\'s name, such as close or col("Adj. close")')
        return name


def written_name(node: Any) -> str | None:
    """The name in `close` or `col("close")`."""
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "col":
        name = literal(node.args[0]) if len(node.args) == 1 and not node.keywords else None
        return name if isinstance(name, str) else None
    return node.id if isinstance(node, ast.Name) else None


def usage(name: str) -> str:
    """How a function is called.

    >>> usage("ts_mean")
    'ts_mean(x, n, min_count=...)'
    """
    parts = [
        "..." if p.kind == p.VAR_POSITIONAL else p.name + "=..." * (p.default is not p.empty)
        for p in _SIGNATURES[name].parameters.values()
    ]
    return f"{name}({', '.join(parts)})"
