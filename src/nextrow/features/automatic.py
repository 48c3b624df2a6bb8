"""Formulas that suit the shape of a table, for runs that bring none of their own."""

import re
from collections.abc import Sequence

from nextrow.datasets.schema import Schema
from nextrow.engine.columns import column_key
from nextrow.engine.formula_parser import FormulaError
from nextrow.features.formula_sets import with_sets_spelt_out
from nextrow.features.formulas import Formulas, has_symbols

_MOST_INPUTS, _MOST_VALUES = 256, 400e6
_BARS = {
    "bars": "alpha158(windows=(5, 20, 60))",
    "return_1": "close / lag(close) - 1",
    "return_2": "close / lag(close, 2) - 1",
    "liquidity": "log(ts_mean(close * volume, 60, min_count=1))",
}
# Their levels differ among symbols and over the years, and mean nothing in themselves.
_BAR_COLUMNS = ("open", "high", "low", "close", "volume", "vwap")
_VIEWS = {
    "rank": "cs_rank({x})",
    "excess": "{x} - ts_mean({x}, 100, min_count=1)",
    "market": "cs_mean({x})",
    "change": "delta({x})",
}


def automatic_formulas(schema: Schema, n_rows: int, for_ranks: bool) -> Formulas | None:
    """Bars and order books get their sets. Each input is then also seen in a few other ways.

    Where only the order within a step counts, that is by its rank in the step. Otherwise it is
    against the symbol's own past and the step's mean. A large table gets fewer views.
    """
    names = [name for name in schema.features if name not in schema.categories]
    formulas: dict[str, str] = {}
    drop: list[str] = []
    if _has_set(_BARS["bars"], names):
        formulas, drop = _BARS, [name for name in names if column_key(name) in _BAR_COLUMNS]
    elif _has_set("order_book()", names):
        formulas = {"book": f"order_book({_trade_columns(names)})"}
    made = [*with_sets_spelt_out(formulas, names, has_symbols(schema))]
    viewed = made or names
    views = ["rank"] if for_ranks else ["excess", "market", "change"]
    views = [view for view in views if has_symbols(schema) or not _VIEWS[view].startswith("cs_")]
    room = min(_MOST_INPUTS, _MOST_VALUES / n_rows) - len(schema.features) - len(made) + len(drop)
    # A set already looks along time, so only the step's other symbols add to it.
    views = [view for view in views if not made or _VIEWS[view].startswith("cs_")]
    for view in views[: max(0, int(room // max(len(viewed), 1)))]:
        more = {f"{name}_{view}": _VIEWS[view].format(x=f"col({name!r})") for name in viewed}
        formulas = formulas | more
    taken = set(map(column_key, schema.features))
    if room < 0 or not formulas or taken & set(map(column_key, formulas)):
        return None
    return Formulas(formulas=formulas, drop=tuple(drop))


def _trade_columns(names: Sequence[str]) -> str:
    """The arguments that name a book's last price and traded amount, where one column is each."""
    shapes = {
        "last": r"(\w+_)?(last|close)(_price|_px)?",
        "volume": r"(traded_)?(volume|amount)\w*",
    }
    found = {
        role: [name for name in names if re.fullmatch(shape, column_key(name))]
        for role, shape in shapes.items()
    }
    return ", ".join(f"{role}={one[0]!r}" for role, one in found.items() if len(one) == 1)


def _has_set(call: str, names: Sequence[str]) -> bool:
    try:
        return bool(with_sets_spelt_out({"set": call}, names, True))
    except FormulaError:
        return False
