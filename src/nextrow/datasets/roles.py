"""Give each column of a table its role, from its name and the user's options."""

import re
from typing import Any, NamedTuple

import polars as pl

from nextrow.datasets.feature_names import Choice, with_inputs
from nextrow.datasets.schema import EQUAL_WEIGHTS, DataOptions, Schema
from nextrow.engine.columns import (
    DATE_ID,
    ROW_ID,
    SYMBOL_ID,
    TIME_ID,
    column_key,
    natural_order,
    some_of,
)
from nextrow.io.table import Table, is_saved_index

ID_COLUMN, TARGET = "ts_id", "responder_6"

USUAL_DAYS = ("date", DATE_ID, "timestamp", "datetime", "trade_date", "open_time", "day", "time")
USUAL_SYMBOLS = (
    SYMBOL_ID,
    "symbol",
    "ticker",
    "stock",
    "stock_id",
    "asset",
    "asset_id",
    "instrument",
)
_BOOKKEEPING = {ROW_ID, DATE_ID, TIME_ID, SYMBOL_ID, "is_scored", "partition_id"}


class Roles(NamedTuple):
    """What the names say. The rows themselves settle the rest of the schema.

    Attributes
    ----------
    is_settled : bool
        Whether the schema is a bundle's, so that nothing is left to infer or to check.
    may_be_rows : bool
        Whether rows that share a time, and have no symbol, are to be taken one at a time.
    """

    schema: Schema
    choice: Choice
    is_settled: bool = False
    may_be_rows: bool = False


def find_roles(table: Table, options: DataOptions, like: Schema | None = None) -> Roles:
    """`like` is the schema that a bundle was trained with."""
    if like:
        return _as_in_training(table, options, like)
    is_layout = _has_steps_layout(table, options)
    # The names of keys are guessed only where that cannot change what a command used to do.
    guesses = bool(options.target) or options.protocol == "batches"
    in_steps = options.protocol != "rows" and (is_layout or guesses or bool(options.symbol))
    day = _find_day(table, options)
    taken = {*map(column_key, [day, *(options.features or ()), *options.labels])}

    def key(given: str | None, *usual: str) -> str | None:
        names = [name for name in usual if column_key(name) not in taken]
        found = table.require([given])[0] if given else table.find(*names)
        taken.add(column_key(found))
        return found

    symbols = USUAL_SYMBOLS if guesses else [SYMBOL_ID] * in_steps
    times = [TIME_ID, "time"] if guesses else [TIME_ID] * in_steps
    ids = [ROW_ID, "id", ID_COLUMN] if guesses else [ROW_ID if in_steps else ID_COLUMN]
    keys = {"symbol": key(options.symbol, *symbols), "time": key(options.time, *times)}
    keys["id"] = key(options.id, *ids)

    labels = options.labels or _usual_labels(table)
    table.require(labels)
    weight = options.weight or "weight"
    # Only a competition's own layout must have its weight, where a misspelt one would be missed.
    is_own_table = options.labels or options.features or not labels
    if not options.weight and not table.find(weight) and is_own_table:
        weight = EQUAL_WEIGHTS
    _require_weight(table, weight)
    roles = [column_key(name) for name in (day, weight, *labels, *keys.values()) if name]
    if len(set(roles)) < len(roles):
        raise table.error("one column is named for two roles, such as the day and a return")
    reserved = {*roles, "date", "weight", ID_COLUMN} | (_BOOKKEEPING if in_steps else set())
    reserved -= {column_key(weight)} & {*map(column_key, options.features or ())}
    usual = "*" if options.target else "feature_*"
    choice = with_inputs(table, options, usual, reserved, labels, weight)

    is_traded = not options.target and (not in_steps or (options.returns and not is_layout))
    values: dict[str, Any] = {
        "day": day,
        "weight": weight,
        "features": choice.features,
        "returns": labels,
        **keys,
    }
    values["purpose"] = options.purpose or ("trade" if is_traded else "predict")
    values |= {
        "in_steps": in_steps,
        "inputs_only": choice.inputs_only,
        **_pool(table, options, labels),
    }
    schema = Schema.parse({**values, "horizon": options.horizon or 0}, table.name)
    return Roles(schema, choice, may_be_rows=not options.protocol and not keys["symbol"])


def _as_in_training(table: Table, options: DataOptions, like: Schema) -> Roles:
    keys = {role: getattr(options, role) or getattr(like, role) for role in ("time", "symbol")}
    keys["day"] = options.day or like.day
    for role, name in keys.items():
        keys[role] = name and table.require([name], f"; name the {role} column with --{role}")[0]
    table.require(like.features, "; the bundle was trained on it")
    labels = options.labels or like.returns
    if options.labels:
        table.require(labels)
    elif not (labels and table.find(labels[0])):
        labels = ()
    elif like.reveal:
        table.require(labels, "; the bundle is shown it once it is revealed")
    labels = tuple(filter(table.find, labels))
    weight = options.weight or like.weight
    if not labels and not options.weight and not table.find(weight):
        weight = EQUAL_WEIGHTS
    _require_weight(table, weight)
    usual_id = ROW_ID if like.in_steps else ID_COLUMN
    keys["id"] = table.require([options.id])[0] if options.id else table.find(like.id or usual_id)
    changes = {"weight": weight, "returns": labels, **keys}
    changes["pooled"] = tuple(name for name in labels if name in (*like.pooled, labels[0]))
    choice = Choice(like.features, frozenset(like.features))
    return Roles(like.model_copy(update=changes), choice, is_settled=True)


def _has_steps_layout(table: Table, options: DataOptions) -> bool:
    if options.protocol:
        return options.protocol == "batches"
    has_ids = all(map(table.find, (DATE_ID, TIME_ID, SYMBOL_ID)))
    # A day or a symbol under another name still leaves the other two as the 2024 layout has them.
    is_renamed = table.find(TIME_ID) and (
        (options.symbol and (options.day or table.find(DATE_ID)))
        or (options.day and table.find(SYMBOL_ID) and table.find(TARGET))
    )
    return bool(options.time or has_ids or is_renamed)


def _find_day(table: Table, options: DataOptions) -> str:
    others = {*map(column_key, [options.time, *(options.features or ()), *options.labels])}
    day = options.day or table.find(*(name for name in USUAL_DAYS if name not in others))
    if not day and (index := next(filter(is_saved_index, table.columns), None)):
        values = next(table.batches({index: None})).frame[index]
        day = index if values[:1].cast(pl.String).str.contains(r"\d[-/]\w").any() else None
    return table.require([day or "date"], "; name the day column with --day")[0]


def _require_weight(table: Table, weight: str) -> None:
    if weight != EQUAL_WEIGHTS:
        table.require([weight], "; name it with --weight, or give --weight 1 for equal weights")


def _usual_labels(table: Table) -> tuple[str, ...]:
    keys = sorted(map(column_key, table.columns), key=natural_order)
    for first, others in (("resp", "resp_.*"), (TARGET, r"responder_\d+")):
        if first in keys:
            return first, *(key for key in keys if re.fullmatch(others, key) and key != first)
    return ()


def _pool(table: Table, options: DataOptions, labels: tuple[str, ...]) -> dict[str, list[str]]:
    if options.pooled is None:
        return {}
    keys = [*map(column_key, options.pooled)]
    if strangers := sorted(set(keys) - {*map(column_key, labels)}):
        raise table.error(f"--pooled names {some_of(strangers)}, which is not among the labels")
    return {"pooled": [name for name in labels if name == labels[0] or column_key(name) in keys]}
