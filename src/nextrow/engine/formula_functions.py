"""The functions that a formula may call, each in terms of the kernel's operations.

None of them can read a later step, so no formula can. An argument is a value for each row, unless
its name is in `WHOLE_NUMBERS` or `NUMBERS`, or is `label`.
"""

from __future__ import annotations

import math
import operator
from functools import partial, reduce

from . import formula_kernel as codes
from . import formula_rows as rows
from .errors import NextrowError
from .formula_graph import Graph, Value

MOST_WINDOW = 100_000
WHOLE_NUMBERS, NUMBERS = ("n", "min_count", "ddof", "days"), ("q", "span", "half_life")

_FOLDED = {
    rows.ADD: operator.add,
    rows.SUBTRACT: operator.sub,
    rows.MULTIPLY: operator.mul,
    rows.DIVIDE: lambda x, y: x / y if y else math.nan,
}


class ArgumentError(NextrowError):
    """An argument is out of range. The parser adds its place."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


class Arithmetic:
    """The operators. A comparison gives 1 or 0, and anything with a missing value is missing."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._number = graph, graph.constant
        self.add, self.subtract = (partial(self._of, code) for code in (rows.ADD, rows.SUBTRACT))
        self.times, self.over = (partial(self._of, code) for code in (rows.MULTIPLY, rows.DIVIDE))
        self.less, self.equal = (partial(self._of, code) for code in (rows.LESS, rows.EQUAL))
        self.not_greater = partial(self._of, rows.NOT_GREATER)

    def _of(self, code: int, x: Value, y: Value) -> Value:
        numbers = self._graph.number_of(x), self._graph.number_of(y)
        if code in _FOLDED and None not in numbers:
            return self._number(_FOLDED[code](*numbers))
        return self._graph.add(code, *(sorted([x, y]) if code in _COMMUTING else [x, y]))

    def power(self, x: Value, y: Value) -> Value:
        exponent = self._graph.number_of(y)
        if exponent in (1, 2, 3, 4):
            return reduce(self.times, [x] * int(exponent))
        return self._graph.add(rows.SQRT, x) if exponent == 0.5 else self._of(rows.POWER, x, y)

    def floor_divide(self, x: Value, y: Value) -> Value:
        return self._graph.add(rows.FLOOR, self.over(x, y))

    def remainder(self, x: Value, y: Value) -> Value:
        return self.subtract(x, self.times(self.floor_divide(x, y), y))

    def negative(self, x: Value) -> Value:
        return self.subtract(self._number(0), x)

    def is_false(self, x: Value) -> Value:
        return self.equal(x, self._number(0))

    def both(self, x: Value, y: Value) -> Value:
        return self.is_false(self.add(self.is_false(x), self.is_false(y)))

    def either(self, x: Value, y: Value) -> Value:
        return self.is_false(self.times(self.is_false(x), self.is_false(y)))


_COMMUTING = (rows.ADD, rows.MULTIPLY, rows.EQUAL)


class Functions:
    """Each public method is the function of that name. docs/features.md says what they give."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._add, self._number = graph, graph.add, graph.constant
        self._do = Arithmetic(graph)

    # Of a row

    def abs(self, x: Value) -> Value:
        return self._add(rows.ABS, x)

    def log(self, x: Value) -> Value:
        return self._add(rows.LOG, x)

    def log1p(self, x: Value) -> Value:
        return self._add(rows.LOG1P, x)

    def exp(self, x: Value) -> Value:
        return self._add(rows.EXP, x)

    def sqrt(self, x: Value) -> Value:
        return self._add(rows.SQRT, x)

    def floor(self, x: Value) -> Value:
        return self._add(rows.FLOOR, x)

    def sign(self, x: Value) -> Value:
        return self._add(rows.SIGN, x)

    def min(self, x: Value, y: Value, *more: Value) -> Value:
        return reduce(partial(self._add, rows.LEAST), [x, y, *more])

    def max(self, x: Value, y: Value, *more: Value) -> Value:
        return reduce(partial(self._add, rows.GREATEST), [x, y, *more])

    def sum(self, x: Value, y: Value, *more: Value) -> Value:
        return reduce(self._do.add, [x, y, *more])

    def clip(self, x: Value, low: Value, high: Value) -> Value:
        return self.min(self.max(x, low), high)

    def where(self, condition: Value, x: Value, otherwise: Value) -> Value:
        return self._add(rows.WHERE, condition, x, otherwise)

    def fill(self, x: Value, value: Value) -> Value:
        return self._add(rows.FILL, x, value)

    def is_missing(self, x: Value) -> Value:
        return self.fill(self._do.subtract(x, x), self._number(1))

    # Along a symbol

    def lag(self, x: Value, n: int = 1) -> Value:
        return self._add(codes.LAG, x, whole=n) if _back("n", n) else x

    def delta(self, x: Value, n: int = 1) -> Value:
        return self._do.subtract(x, self.lag(x, n))

    def ffill(self, x: Value) -> Value:
        return self._add(codes.LAST, x)

    def ewm(self, x: Value, span: float | None = None, *, half_life: float | None = None) -> Value:
        if span is not None and half_life is None:
            _require("span", span >= 1, f"the span is {span:g}; it must be 1 or more")
            return self._add(codes.EWM, x, numbers=[1 - 2 / (span + 1)])
        if span is not None or half_life is None:
            raise ArgumentError("span", "ewm takes either a span or half_life=")
        _require("half_life", half_life > 0, f"the half-life is {half_life:g}; it must be above 0")
        return self._add(codes.EWM, x, numbers=[0.5 ** (1 / half_life)])

    def ts_sum(self, x: Value, n: int, *, min_count: int | None = None) -> Value:
        return self._add(codes.SUM, x, whole=n, numbers=[_least(n, min_count)])

    def ts_count(self, x: Value, n: int) -> Value:
        return _part(self.ts_sum(x, n), 1)

    def ts_mean(self, x: Value, n: int, *, min_count: int | None = None) -> Value:
        total = self.ts_sum(x, n, min_count=min_count)
        return self._do.over(total, _part(total, 1))

    def ts_var(self, x: Value, n: int, *, min_count: int | None = None, ddof: int = 1) -> Value:
        return self._add(codes.VARIANCE, x, whole=n, numbers=[_least(n, min_count), _ddof(ddof)])

    def ts_std(self, x: Value, n: int, *, min_count: int | None = None, ddof: int = 1) -> Value:
        return self.sqrt(self.ts_var(x, n, min_count=min_count, ddof=ddof))

    def ts_max(self, x: Value, n: int, *, min_count: int | None = None) -> Value:
        return self._add(codes.EXTREME, x, whole=n, numbers=[_least(n, min_count), 1])

    def ts_min(self, x: Value, n: int, *, min_count: int | None = None) -> Value:
        return self._add(codes.EXTREME, x, whole=n, numbers=[_least(n, min_count), -1])

    def ts_argmax(self, x: Value, n: int, *, min_count: int | None = None) -> Value:
        return _part(self.ts_max(x, n, min_count=min_count), 1)

    def ts_argmin(self, x: Value, n: int, *, min_count: int | None = None) -> Value:
        return _part(self.ts_min(x, n, min_count=min_count), 1)

    def ts_rank(self, x: Value, n: int, *, min_count: int | None = None) -> Value:
        return self._graph.order(x, n, _least(n, min_count))

    def ts_quantile(self, x: Value, n: int, q: float, *, min_count: int | None = None) -> Value:
        _require("q", 0 <= q <= 1, f"q is {q:g}; it must be from 0 to 1")
        return self._graph.order(x, n, _least(n, min_count), q)

    def ts_median(self, x: Value, n: int, *, min_count: int | None = None) -> Value:
        return self.ts_quantile(x, n, 0.5, min_count=min_count)

    def ts_corr(self, x: Value, y: Value, n: int, *, min_count: int | None = None) -> Value:
        xx, yy, xy, _ = self._pair(x, y, n, min_count)
        return self._do.over(xy, self.sqrt(self._do.times(xx, yy)))

    def ts_cov(self, x: Value, y: Value, n: int, *, min_count: int | None = None) -> Value:
        _, _, xy, count = self._pair(x, y, n, min_count)
        return self._do.over(xy, self._do.times(count, self._do.subtract(count, self._number(1))))

    def ts_beta(self, y: Value, x: Value, n: int, *, min_count: int | None = None) -> Value:
        _, xx, xy, _ = self._pair(y, x, n, min_count)
        return self._do.over(xy, xx)

    def ts_slope(self, x: Value, n: int, *, min_count: int | None = None) -> Value:
        return self.ts_beta(x, self.row_number(), n, min_count=min_count)

    def row_number(self) -> Value:
        return self._add(codes.COUNT_ROWS, numbers=[1])

    # Across a step

    def cs_mean(self, x: Value, weight: Value | None = None, *, by: Value | None = None) -> Value:
        return self._across(codes.MOMENTS, 0, x, weight, by)

    def cs_sum(self, x: Value, weight: Value | None = None, *, by: Value | None = None) -> Value:
        total_weight = self._across(codes.MOMENTS, 2, x, weight, by)
        return self._do.times(self.cs_mean(x, weight, by=by), total_weight)

    def cs_count(self, x: Value, *, by: Value | None = None) -> Value:
        return self._across(codes.MOMENTS, 2, x, None, by)

    def cs_std(
        self, x: Value, weight: Value | None = None, *, by: Value | None = None, ddof: int = 1
    ) -> Value:
        return self._across(codes.MOMENTS, 1, x, weight, by, _ddof(ddof))

    def cs_zscore(self, x: Value, weight: Value | None = None, *, by: Value | None = None) -> Value:
        excess = self._do.subtract(x, self.cs_mean(x, weight, by=by))
        return self._do.over(excess, self.cs_std(x, weight, by=by))

    def cs_rank(self, x: Value, weight: Value | None = None, *, by: Value | None = None) -> Value:
        return self._across(codes.RANKS, 0, self._weighed(x, weight), weight, by)

    def cs_median(self, x: Value, weight: Value | None = None, *, by: Value | None = None) -> Value:
        return self._across(codes.RANKS, 1, self._weighed(x, weight), weight, by)

    # Over days

    def day_first(self, x: Value) -> Value:
        return self._add(codes.DAY_SO_FAR, x, self._add(codes.DAY))

    def day_sum(self, x: Value) -> Value:
        return _part(self.day_first(x), 1)

    def day_mean(self, x: Value) -> Value:
        return self._do.over(self.day_sum(x), _part(self.day_first(x), 2))

    def day_lag(self, x: Value, days: int = 1) -> Value:
        return self._add(codes.LAG_AT_TIME, x, whole=days) if _back("days", days) else x

    def revealed(self, label: int) -> Value:
        return self._graph.recall("last", label)

    def revealed_mean(self, label: int) -> Value:
        return self._graph.recall("mean", label)

    def revealed_at_time(self, label: int) -> Value:
        return self._graph.recall("at_time", label)

    def _pair(self, x: Value, y: Value, n: int, min_count: int | None) -> list[Value]:
        first = self._add(codes.PAIR, x, y, whole=n, numbers=[_least(n, min_count)])
        return [_part(first, part) for part in range(4)]

    def _weighed(self, x: Value, weight: Value | None) -> Value:
        """Missing where the weight is missing or below zero."""
        if weight is None:
            return x
        return self.where(self._do.less(weight, self._number(0)), self._number(math.nan), x)

    def _across(
        self, code: int, part: int, x: Value, weight: Value | None, by: Value | None, ddof: int = 1
    ) -> Value:
        groups = self._add(codes.STEPS)
        if by is not None:
            groups = self._add(codes.SPLIT, groups, _part(groups, 1), by)
        weights = self._number(1) if weight is None else weight
        result = _part(self._add(code, groups, _part(groups, 1), x, weights, numbers=[ddof]), part)
        # A row with no category is in no group, and so nothing has been written for it.
        return result if by is None else self.where(self._do.equal(by, by), result, result)


NAMES = sorted(name for name in vars(Functions) if not name.startswith("_"))


def _part(value: Value, part: int) -> Value:
    return Value(value.node, part)


def _require(name: str, holds: bool, message: str) -> None:
    if not holds:
        raise ArgumentError(name, message)


def _back(name: str, n: int) -> int:
    _require(name, n >= 0, f"a lag of {n} would look ahead; it must be 0 or more")
    _require(name, n <= MOST_WINDOW, f"a lag of {n:,} is too long; the most is {MOST_WINDOW:,}")
    return n


def _least(n: int, min_count: int | None) -> int:
    _require("n", 1 <= n <= MOST_WINDOW, f"the window is {n:,}; it must be 1 to {MOST_WINDOW:,}")
    least = n if min_count is None else min_count
    _require("min_count", 1 <= least <= n, f"min_count is {least}; it must be 1 to the window, {n}")
    return least


def _ddof(ddof: int) -> int:
    _require("ddof", ddof in (0, 1), f"ddof is {ddof}; it must be 0 or 1")
    return ddof
