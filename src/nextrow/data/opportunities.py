"""Tables with one trading opportunity a row: the competition's layout, or named columns."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import polars as pl

from nextrow.data.dates import parse_days
from nextrow.data.schema import EQUAL_WEIGHTS, DataOptions, Schema
from nextrow.data.store import StoreWriter
from nextrow.data.table import Table
from nextrow.engine.columns import column_key, some_of

ID_COLUMN = "ts_id"


def find_schema(table: Table, options: DataOptions, like: Schema | None = None) -> Schema:
    """Give each column its role. `like` is the schema that a bundle was trained with."""
    day = options.day or (like.day if like else "date")
    weight = options.weight or (like.weight if like else "weight")
    table.require([day], "; name the day column with --day")
    if weight != EQUAL_WEIGHTS:
        table.require([weight], "; name it with --weight, or give --weight 1 for equal weights")

    keys = sorted(map(column_key, table.columns), key=_natural_order)
    if options.returns:
        returns = options.returns
        table.require(returns)
    else:
        usual = like.returns if like else ["resp", *(k for k in keys if k.startswith("resp_"))]
        returns = tuple(filter(table.find, usual)) if table.find(usual[0]) else ()

    roles = [column_key(name) for name in (day, weight, *returns)]
    if len(set(roles)) < len(roles):
        raise table.error("one column is named for two of the day, the weight and the returns")
    reserved = {*roles, "date", "weight", ID_COLUMN}
    if like:
        features = like.features
        table.require(features, "; the bundle was trained on it")
    elif options.features:
        features = _named_features(table, options.features, reserved)
    else:
        features = tuple(k for k in keys if k.startswith("feature_") and k not in reserved)
        if not features:
            raise table.error(
                f"no column is called feature_*; name the features with --features, such as "
                f"--features 'a,b,lag_*' (it has {some_of(table.columns)})"
            )
    horizon = (like.horizon if like else 0) if options.horizon is None else options.horizon
    return Schema(
        kind="table", day=day, weight=weight, features=features, returns=returns, horizon=horizon
    )


def write_store(table: Table, schema: Schema, options: DataOptions, folder: Path) -> None:
    (day,), features = table.require([schema.day]), table.require(schema.features)
    returns = table.require(schema.returns)
    weight = None if schema.weight == EQUAL_WEIGHTS else table.find(schema.weight)
    ids = table.find(ID_COLUMN)
    wanted: dict[str, type[pl.DataType] | None] = {day: None, **({ids: None} if ids else {})}
    wanted |= dict.fromkeys([*returns, weight] if weight else returns, pl.Float64)

    writer, day_parts, id_parts, line_parts = StoreWriter(folder, schema), [], [], []
    for frame, lines, _, values in table.batches(wanted, features):
        writer.append(
            features=values,
            weight=_weights(table, frame[weight], lines) if weight else np.ones(len(frame)),
            returns=np.transpose([_finite(table, frame[column], lines) for column in returns]),
        )
        day_parts.append(
            frame[day].cast(pl.Categorical) if frame[day].dtype == pl.String else frame[day]
        )
        line_parts.append(lines)
        if ids:
            id_parts.append(table.whole_numbers(frame[ids], lines))

    lines = np.concatenate(line_parts)
    days = parse_days(table, pl.concat(day_parts), lines, options.date_order)
    ts_id = np.concatenate(id_parts) if ids else np.arange(len(lines))
    refuse_repeats(table, ts_id, lines, ids or "")
    writer.append(date=days.day, ts_id=ts_id)
    notes = []
    step = np.diff(days.day)
    if ((step < 0) | ((step == 0) & (np.diff(days.second) < 0))).any():
        writer.reorder(np.lexsort((days.second, days.day)))
        notes.append("The rows were not in time order, and have been sorted.")
    writer.finish(len(lines), notes)


def refuse_repeats(
    table: Table, ids: np.ndarray, lines: np.ndarray, column: str, what: str = "id"
) -> None:
    if not (np.diff(ids) > 0).all():
        repeated = ~pl.Series(ids).is_first_distinct().to_numpy()
        earlier = lines[(ids == ids[repeated.argmax()]).argmax()]
        table.refuse(repeated, lines, column, f"{table.unit} {earlier} has the same {what}")


def _named_features(table: Table, patterns: tuple[str, ...], reserved: set[str]) -> tuple[str, ...]:
    features: dict[str, str] = {}
    for pattern in patterns:
        key = column_key(pattern)
        if key in reserved:
            raise table.error("a feature cannot be the day, weight, id or a return", column=pattern)
        if table.find(pattern) or not set(pattern) & set("*?["):
            table.require([pattern])
            features.setdefault(key, pattern)
            continue
        matches = {
            column_key(column): column
            for column in table.columns
            if fnmatchcase(column_key(column), key)
            # A pattern never picks up the competition's other returns.
            and not re.fullmatch("resp(_.*)?", column_key(column))
            and not column.startswith(("Unnamed: ", "__index"))
        }
        if not matches.keys() - reserved:
            raise table.error(f"no feature matches {pattern!r} (it has {some_of(table.columns)})")
        for match in sorted(matches.keys() - reserved, key=_natural_order):
            features.setdefault(match, matches[match])
    return tuple(features.values())


def _natural_order(key: str) -> list[str]:
    """Sorts feature_2 before feature_10, so that the file's column order never matters."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", key)]


def _finite(table: Table, column: pl.Series, lines: np.ndarray) -> np.ndarray:
    values = column.to_numpy()
    cause = "the value is missing or infinite; only features may be, so fill or drop such rows"
    table.refuse(~np.isfinite(values), lines, column.name, cause)
    return values


def _weights(table: Table, column: pl.Series, lines: np.ndarray) -> np.ndarray:
    weights = _finite(table, column, lines)
    table.refuse(weights < 0, lines, column.name, "the weight is negative; it must be zero or more")
    return weights
