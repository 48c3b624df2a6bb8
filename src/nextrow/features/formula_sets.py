"""Sets of formulas to start from. A set is written as a formula: `bars = "alpha158()"`."""

import ast
import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import combinations
from typing import Any

from nextrow.engine.columns import column_key, natural_order
from nextrow.engine.formula_functions import NAMES
from nextrow.engine.formula_parser import FormulaError, FormulaSource, is_helper, nearest

Members = Iterator[tuple[str, str]]
Windows = Sequence[int]

_TYPICAL = 200  # the span of the mean that a book's sizes and spreads are measured by


class _Names:
    """What a set's arguments may refer to. Each method gives text that can stand in a formula."""

    def __init__(self, names: Sequence[str], has_steps: bool) -> None:
        self.has_steps = has_steps
        self._by_key = {column_key(name): name for name in names}

    def optional(self, argument: str | None, *usual: str) -> str | None:
        """The argument, or else the first column that has one of the usual names."""
        found = (_reference(self._by_key[key]) for key in usual if key in self._by_key)
        return next(found, None) if argument is None else self.one(argument, "")

    def one(self, argument: str | None, *usual: str) -> str:
        if argument is not None:
            return _reference(self.matching(argument)[0]) if _is_pattern(argument) else argument
        found = self.optional(None, *usual)
        if found is None:
            hint = nearest(usual[0], self._by_key.values())
            raise FormulaError(f"there is no column {usual[0]!r} ({hint}), so give {usual[0]}=")
        return found

    def levels(self, argument: str | None, role: str, shape: str) -> list[str]:
        """A book's columns for one role, from the best level down."""
        if argument is not None:
            return (
                [*map(_reference, self.matching(argument))] if _is_pattern(argument) else [argument]
            )
        keys = [key for key in self._by_key if re.fullmatch(rf"(\w+_)?(?:{shape})_?\d*", key)]
        if not keys or len({key.rstrip("0123456789") for key in keys}) > 1:
            raise FormulaError(f'the {role} columns are not plain to see, so give {role}="...*"')
        return [_reference(self._by_key[key]) for key in sorted(keys, key=natural_order)]

    def matching(self, argument: str) -> list[str]:
        """The names that a quoted pattern, or a name, stands for."""
        pattern = ast.literal_eval(argument) if _is_pattern(argument) else argument
        key = column_key(pattern)
        keys = [key] if key in self._by_key else [k for k in self._by_key if fnmatchcase(k, key)]
        if not keys:
            hint = nearest(pattern, self._by_key.values())
            raise FormulaError(f"no column or earlier formula matches {pattern!r}; {hint}")
        return [self._by_key[key] for key in sorted(keys, key=natural_order)]


def _is_pattern(argument: str) -> bool:
    return argument[0] in "'\""


def _reference(name: str) -> str:
    return f"col({name!r})"


def alpha158(
    names: _Names, *, open: str | None = None, high: str | None = None, low: str | None = None,
    close: str | None = None, volume: str | None = None, vwap: str | None = None,
    windows: Windows = (5, 10, 20, 30, 60),
) -> Members:  # fmt: skip
    """The features of Qlib's Alpha158. As there, a window counts whatever rows it has so far."""
    o, h, l, c = map(names.one, (open, high, low, close), ("open", "high", "low", "close"))  # noqa: E741
    v, spread = names.one(volume, "volume"), f"({h} - {l} + 1e-12)"
    shapes = {
        "KMID": f"({c} - {o})",
        "KUP": f"({h} - max({o}, {c}))",
        "KLOW": f"(min({o}, {c}) - {l})",
        "KSFT": f"(2 * {c} - {h} - {l})",
    }
    for name, shape in shapes.items():
        yield from {name: f"{shape} / {o}", f"{name}2": f"{shape} / {spread}"}.items()
    yield "KLEN", f"({h} - {l}) / {o}"
    typical = names.optional(vwap, "vwap") or f"({h} + {l} + {c}) / 3"
    for name, price in {"OPEN0": o, "HIGH0": h, "LOW0": l, "VWAP0": typical}.items():
        yield name, f"{price} / {c}"
    for n in windows:
        yield from ((f"{name}{n}", text) for name, text in _alpha_windows(h, l, c, v, n))


def _alpha_windows(high: str, low: str, c: str, v: str, n: int) -> Members:
    def ts(function: str, *arguments: object) -> str:
        return f"ts_{function}({', '.join(map(str, arguments))}, min_count=1)"

    top, bottom, slope, mean = (
        ts("max", high, n),
        ts("min", low, n),
        ts("slope", c, n),
        ts("mean", c, n),
    )
    rows_on = f"(row_number() - {ts('mean', f'row_number() + 0 * {c}', n)})"
    to_top, to_bottom = ts("argmax", high, n), ts("argmin", low, n)
    rises, falls = (ts("mean", f"{c} {sign} lag({c})", n) for sign in "><")
    turmoil = f"abs({c} / lag({c}) - 1) * {v}"
    yield from {
        "ROC": f"lag({c}, {n}) / {c}",
        "MA": f"{mean} / {c}",
        "STD": f"{ts('std', c, n)} / {c}",
        "BETA": f"{slope} / {c}",
        "RSQR": f"{ts('corr', c, 'row_number()', n)} ** 2",
        "RESI": f"({c} - {mean} - {slope} * {rows_on}) / {c}",
        "MAX": f"{top} / {c}",
        "MIN": f"{bottom} / {c}",
        "QTLU": f"{ts('quantile', c, n, 0.8)} / {c}",
        "QTLD": f"{ts('quantile', c, n, 0.2)} / {c}",
        "RANK": ts("rank", c, n),
        "RSV": f"({c} - {bottom}) / ({top} - {bottom} + 1e-12)",
        "IMAX": f"1 - {to_top} / {n}",
        "IMIN": f"1 - {to_bottom} / {n}",
        "IMXD": f"({to_bottom} - {to_top}) / {n}",
        "CORR": ts("corr", c, f"log1p({v})", n),
        "CORD": ts("corr", f"{c} / lag({c})", f"log1p({v} / lag({v}))", n),
        "CNTP": rises,
        "CNTN": falls,
        "CNTD": f"{rises} - {falls}",
        "VMA": f"{ts('mean', v, n)} / ({v} + 1e-12)",
        "VSTD": f"{ts('std', v, n)} / ({v} + 1e-12)",
        "WVMA": f"{ts('std', turmoil, n)} / ({ts('mean', turmoil, n)} + 1e-12)",
    }.items()
    for prefix, x in (("", c), ("V", v)):
        gains, losses = (ts("sum", f"max({sign}delta({x}), 0)", n) for sign in ("", "-"))
        for name, part in {"SUMP": gains, "SUMN": losses, "SUMD": f"({gains} - {losses})"}.items():
            yield prefix + name, f"{part} / ({gains} + {losses} + 1e-12)"


def order_book(
    names: _Names, *, bid: str | None = None, ask: str | None = None, bid_size: str | None = None,
    ask_size: str | None = None, last: str | None = None, volume: str | None = None,
    windows: Windows = (5, 20, 60),
) -> Members:  # fmt: skip
    """Imbalances, spreads and flow. Moves are in typical spreads, so prices may have any origin."""
    bids = names.levels(bid, "bid", "bid(_?price|_?px)?")
    asks = names.levels(ask, "ask", "ask(_?price|_?px)?")
    bid_sizes = names.levels(bid_size, "bid_size", "(b|bid_?)(size|sz|qty|volume|vol)")
    ask_sizes = names.levels(ask_size, "ask_size", "(a|ask_?)(size|sz|qty|volume|vol)")
    n_levels = min(map(len, (bids, asks, bid_sizes, ask_sizes)))
    b, a, b_size, a_size = bids[0], asks[0], bid_sizes[0], ask_sizes[0]
    mid, unit = f"(({a} + {b}) / 2)", f"ewm({a} - {b}, {_TYPICAL})"

    def against_typical(x: str) -> str:
        return f"({x}) / ewm({x}, {_TYPICAL})"

    yield "spread", against_typical(f"{a} - {b}")
    for level in range(1, n_levels + 1):
        buys, sells = (f"({' + '.join(sizes[:level])})" for sizes in (bid_sizes, ask_sizes))
        yield f"imbalance_{level}", f"({buys} - {sells}) / ({buys} + {sells})"
    imbalance = f"({b_size} - {a_size}) / ({b_size} + {a_size})"
    yield "microprice", f"{imbalance} * ({a} - {b}) / 2 / {unit}"
    yield from {"bid_depth": against_typical(buys), "ask_depth": against_typical(sells)}.items()
    if n_levels > 1:
        yield (
            "gap_imbalance",
            f"({asks[n_levels - 1]} - {a} - ({b} - {bids[n_levels - 1]})) / {unit}",
        )
    # Cont, Kukanov and Stoikov's order flow imbalance: what joined or left the best quotes.
    flow = (
        f"(({b} >= lag({b})) * {b_size} - ({b} <= lag({b})) * lag({b_size}) - ({a} <= lag({a})) * "
        f"{a_size} + ({a} >= lag({a})) * lag({a_size})) / ewm({b_size} + {a_size}, {_TYPICAL})"
    )
    trade, traded = names.optional(last, "last", "last_price"), names.optional(volume, "volume")
    if trade:
        yield "last", f"({trade} - {mid}) / {unit}"
    for n in (1, *windows):
        yield f"move_{n}", f"delta({mid}, {n}) / {unit}"
        yield f"flow_{n}", f"ts_mean({flow}, {n}, min_count=1)"
        if traded:
            yield f"volume_{n}", f"ts_mean({against_typical(traded)}, {n}, min_count=1)"
        if traded and trade:
            signed = f"sign({trade} - lag({mid})) * {against_typical(traded)}"
            yield f"signed_volume_{n}", f"ts_mean({signed}, {n}, min_count=1)"
        if n > 1:
            yield f"mean_imbalance_{n}", f"ts_mean({imbalance}, {n}, min_count=1)"
            yield f"volatility_{n}", f"ts_std(delta({mid}), {n}, min_count=1) / {unit}"


def auction(
    names: _Names, *, imbalance_size: str | None = None, side: str | None = None,
    matched_size: str | None = None, reference_price: str | None = None,
    far_price: str | None = None, near_price: str | None = None, wap: str | None = None,
    windows: Windows = (1, 3, 10),
) -> Members:  # fmt: skip
    """How an auction's imbalance and indicative prices stand, and how they move within its day."""
    unmatched = names.one(imbalance_size, "imbalance_size")
    signed = f"{names.one(side, 'side', 'imbalance_buy_sell_flag')} * {unmatched}"
    matched = names.one(matched_size, "matched_size")
    reference = names.one(reference_price, "reference_price")
    others = {
        "far": (far_price, "far_price"),
        "near": (near_price, "near_price"),
        "wap": (wap, "wap"),
    }
    prices = {"reference": reference}
    prices |= {name: price for name, given in others.items() if (price := names.optional(*given))}
    imbalance = f"{signed} / ({unmatched} + {matched})"
    yield "imbalance", imbalance
    yield "mean_imbalance", f"day_mean({imbalance})"
    yield "matched_growth", f"log({matched} / day_first({matched}))"
    yield "move_today", f"1e4 * log({reference} / day_first({reference}))"
    for (first, x), (second, y) in combinations(prices.items(), 2):
        yield f"{first}_over_{second}", f"1e4 * log({x} / {y})"
    for n in windows:
        today = f"day_sum(1) > {n}"
        yield f"imbalance_change_{n}", f"where({today}, delta({imbalance}, {n}), nan)"
        yield f"matched_change_{n}", f"where({today}, delta(log({matched}), {n}), nan)"
        yield f"move_{n}", f"where({today}, 1e4 * delta(log({reference}), {n}), nan)"


def expand(names: _Names, *columns: str, windows: Windows = (10, 100)) -> Members:
    """Each column's change and its place in its own history, and among the step's symbols."""
    for name in dict.fromkeys(n for given in columns or ["'*'"] for n in names.matching(given)):
        x = _reference(name)
        yield f"{name}_change", f"delta({x})"
        for n in windows:
            yield f"{name}_excess_{n}", f"{x} - ts_mean({x}, {n}, min_count=1)"
            yield f"{name}_std_{n}", f"ts_std({x}, {n}, min_count=1)"
        if names.has_steps:
            yield from {f"{name}_market": f"cs_mean({x})", f"{name}_rank": f"cs_rank({x})"}.items()


SETS: dict[str, Callable[..., Members]] = {
    function.__name__: function for function in (alpha158, order_book, auction, expand)
}


_USUAL_INPUTS = {
    "alpha158": ("open", "high", "low", "close", "volume", "vwap"),
    "order_book": ("*bid*", "*ask*", "*[ab]size*", "*[ab]sz*", "last", "last_price", "volume"),
    "auction": (
        "*imbalance_*",
        "side",
        "matched_size",
        "reference_price",
        "far_price",
        "near_price",
        "wap",
    ),
}


def mentioned_names(formulas: Mapping[str, str]) -> list[str]:
    """The names and patterns of every column that the formulas might read, and perhaps others."""
    names: list[str] = []
    for name, text in formulas.items():
        nodes = [*ast.walk(FormulaSource(name, text).tree())]
        called = [node.func for node in nodes if isinstance(node, ast.Call)]
        for node in nodes:
            if isinstance(node, ast.Name):
                names += _USUAL_INPUTS.get(node.id, ()) if node in called else [node.id]
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                names.append(node.value)
    return [*dict.fromkeys(names)]


def with_sets_spelt_out(
    formulas: Mapping[str, str], columns: Sequence[str], has_steps: bool
) -> dict[str, str]:
    """The formulas, with each set replaced by its members, whose names start with the set's.

    >>> with_sets_spelt_out({"x": "expand(price, windows=())"}, ["price"], has_steps=False)
    {'x_price_change': "delta(col('price'))"}
    """
    result: dict[str, str] = {}
    for name, text in formulas.items():
        members = [(name, text)]
        if isinstance(text, str) and not {*NAMES, "col"}.issuperset(
            re.findall(r"(\w+)\s*\(", text)
        ):
            known = [*columns, *(earlier for earlier in result if not is_helper(earlier))]
            members = _members(FormulaSource(name, text), _Names(known, has_steps)) or members
        for member, its_text in members:
            if member in result:
                raise FormulaError(f"two formulas are called {member!r}; rename one, or its set")
            result[member] = its_text
    return result


def _members(source: FormulaSource, names: _Names) -> list[tuple[str, str]]:
    """Nothing, unless the whole text is the call of a set."""
    call = source.tree()
    function = SETS.get(getattr(getattr(call, "func", None), "id", ""))
    if function is None:
        for node in (node.func for node in ast.walk(call) if isinstance(node, ast.Call)):
            name = getattr(node, "id", "")
            if name in SETS:
                raise source.error(node, f"{name} is a set, so it must be the whole formula")
            if name not in NAMES and (close := get_close_matches(name, SETS, 1, 0.8)):
                raise source.error(node, f"there is no set {name!r}; did you mean {close[0]!r}?")
        return []

    def text_of(node: ast.expr) -> str:
        is_plain = isinstance(node, ast.Name | ast.Constant | ast.Call)
        return ast.unparse(node) if is_plain else f"({ast.unparse(node)})"

    keywords: dict[Any, Any] = {keyword.arg: text_of(keyword.value) for keyword in call.keywords}
    for node in (keyword.value for keyword in call.keywords if keyword.arg == "windows"):
        items = node.elts if isinstance(node, ast.Tuple | ast.List) else [node]
        keywords["windows"] = [*dict.fromkeys(getattr(item, "value", None) for item in items)]
        if not all(isinstance(n, int) and n > 0 for n in keywords["windows"]):
            raise source.error(node, "windows are whole numbers above 0, such as (5, 20)")
    signature = inspect.signature(function)
    try:
        bound = signature.bind(names, *map(text_of, call.args), **keywords)
    except TypeError as error:
        takes = ", ".join(
            f"{p.name}=" for p in signature.parameters.values() if p.kind == p.KEYWORD_ONLY
        )
        raise source.error(call, f"{error}; {function.__name__} takes {takes}") from None
    try:
        members = dict(function(*bound.args, **bound.kwargs))
    except FormulaError as error:
        raise source.error(call, str(error)) from None
    return [(f"{source.name}_{member}", text) for member, text in members.items()]
