"""Tables with one trading opportunity a row: either competition's layout, or named columns."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import polars as pl

from nextrow.datasets.schema import EQUAL_WEIGHTS, DataOptions, Schema
from nextrow.datasets.store import StoreWriter
from nextrow.engine.columns import (
    DATE_ID,
    ROW_ID,
    SYMBOL_ID,
    TIME_ID,
    column_key,
    some_of,
)
from nextrow.io.dates import parse_days
from nextrow.io.table import Table, is_saved_index, natural_order

ID_COLUMN, TARGET = "ts_id", "responder_6"

_MOST_TIME, N_SYMBOLS = 2**31 - 1, 1 << 16


def is_batched(table: Table, options: DataOptions, like: Schema | None) -> bool:
    if like:
        return like.is_batched
    if options.protocol:
        return options.protocol == "batches"
    has_ids = all(map(table.find, (DATE_ID, TIME_ID, SYMBOL_ID)))
    # A day or a symbol under another name still leaves the other two as the 2024 layout has them.
    is_renamed = table.find(TIME_ID) and (
        (options.symbol and (options.day or table.find(DATE_ID)))
        or (options.day and table.find(SYMBOL_ID) and table.find(TARGET))
    )
    return bool(options.time or has_ids or is_renamed)


def find_schema(table: Table, options: DataOptions, like: Schema | None = None) -> Schema:
    """Give each column its role. `like` is the schema that a bundle was trained with."""
    ids = _batch_columns(table, options, like) if is_batched(table, options, like) else {}
    usual_day = DATE_ID if table.find(DATE_ID) and not table.find("date") else "date"
    day = options.day or (like.day if like else usual_day)
    weight = options.weight or (like.weight if like else "weight")
    table.require([day], "; name the day column with --day")
    if weight != EQUAL_WEIGHTS:
        table.require([weight], "; name it with --weight, or give --weight 1 for equal weights")

    keys = sorted(map(column_key, table.columns), key=natural_order)
    if options.returns:
        returns = options.returns
        table.require(returns)
    else:
        usual = like.returns if like else _usual_returns(keys)
        returns = tuple(filter(table.find, usual)) if usual and table.find(usual[0]) else ()
        if returns and like and ids:
            table.require(usual, "; the bundle is shown it a day later")

    roles = [column_key(name) for name in (day, weight, *returns, *ids.values())]
    if len(set(roles)) < len(roles):
        raise table.error("one column is named for two roles, such as the day and a return")
    reserved = {*roles, "date", "weight", ID_COLUMN}
    reserved |= {ROW_ID, DATE_ID, TIME_ID, SYMBOL_ID, "is_scored", "partition_id"} if ids else set()
    if like:
        features = like.features
        table.require(features, "; the bundle was trained on it")
    elif options.features:
        features = named_features(table, options.features, reserved)
    else:
        features = tuple(k for k in keys if k.startswith("feature_") and k not in reserved)
        if not features:
            raise table.error(
                f"no column is called feature_*; name the features with --features, such as "
                f"--features 'a,b,lag_*' (it has {some_of(table.columns)})"
            )
    horizon = (like.horizon if like else 0) if options.horizon is None else options.horizon
    if ids and horizon > 1:
        raise table.error(
            f"batches show each label on the next day, so labels that look {horizon} days ahead "
            "would be seen early; use labels that end within the day, or --protocol rows"
        )
    columns = {"day": day, "weight": weight, "features": features, "returns": returns, **ids}
    columns["id"] = table.find(ROW_ID if ids else ID_COLUMN)
    return Schema.parse({"horizon": horizon, **columns}, table.name)


def _batch_columns(table: Table, options: DataOptions, like: Schema | None) -> dict[str, str]:
    time = options.time or (like and like.time) or TIME_ID
    symbol = options.symbol or (like and like.symbol) or SYMBOL_ID
    table.require([time], "; batches need the time step within the day, named with --time")
    table.require([symbol], "; batches need a number for each symbol, named with --symbol")
    return {"time": time, "symbol": symbol}


def _usual_returns(keys: list[str]) -> list[str]:
    if "resp" in keys or TARGET not in keys:
        return ["resp", *(key for key in keys if key.startswith("resp_"))]
    return [TARGET, *(k for k in keys if re.fullmatch(r"responder_\d+", k) and k != TARGET)]


def write_store(table: Table, schema: Schema, options: DataOptions, folder: Path) -> None:
    (day,), features = table.require([schema.day]), table.require(schema.features)
    returns = table.require(schema.returns)
    weight = None if schema.weight == EQUAL_WEIGHTS else table.find(schema.weight)
    ids = table.find(ROW_ID if schema.is_batched else ID_COLUMN)
    keys = table.require([name for name in (schema.time, schema.symbol) if name])
    wanted: dict[str, type[pl.DataType] | None] = dict.fromkeys([day, *keys, *filter(None, [ids])])
    wanted |= dict.fromkeys([*returns, weight] if weight else returns, pl.Float64)

    writer, day_parts, id_parts, line_parts = StoreWriter(folder, schema), [], [], []
    key_parts = []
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
        if keys:
            time = _bounded(table, frame[keys[0]], lines, _MOST_TIME)
            symbol = _bounded(table, frame[keys[1]], lines, N_SYMBOLS - 1)
            writer.append(time=time, symbol=symbol)
            key_parts.append(time * N_SYMBOLS + symbol)

    lines = np.concatenate(line_parts)
    dates = pl.concat([part.to_frame() for part in day_parts], how="vertical_relaxed")
    date, moment = parse_days(table, dates.to_series(), lines, options.date_order)
    ts_id = np.concatenate(id_parts) if ids else np.arange(len(lines))
    refuse_repeats(table, ts_id, lines, ids or "")
    writer.append(date=date, ts_id=ts_id)
    if keys:
        moment = np.concatenate(key_parts)
        del key_parts, line_parts, ts_id
        _refuse_repeated_keys(table, date, moment, lines, keys[1])
        moment //= N_SYMBOLS
        if schema.horizon and moment.min() < moment.max():
            raise table.error(
                "batches show each label at the next day's first time step, so with several steps "
                "a day, labels that look a day ahead would be seen early; use labels that end "
                "within the day, or --protocol rows"
            )
    notes = []
    if not _is_sorted(date, moment, np.greater_equal):
        writer.reorder(np.lexsort((moment, date)))
        notes.append("The rows were not in time order, and have been sorted.")
    writer.finish(len(lines), notes)


def _is_sorted(date: np.ndarray, moment: np.ndarray, follows: np.ufunc) -> bool:
    same_day = date[1:] == date[:-1]
    return bool(((date[1:] > date[:-1]) | (same_day & follows(moment[1:], moment[:-1]))).all())


def _refuse_repeated_keys(
    table: Table, date: np.ndarray, key: np.ndarray, lines: np.ndarray, column: str
) -> None:
    if not _is_sorted(date, key, np.greater):
        ranks = pl.DataFrame({"date": date, "key": key}).select(pl.all().rank("dense"))
        rows = ranks["date"].to_numpy().astype(np.int64) * len(key) + ranks["key"].to_numpy()
        refuse_repeats(table, rows, lines, column, "day, time and symbol")


def _bounded(table: Table, column: pl.Series, lines: np.ndarray, most: int) -> np.ndarray:
    values = table.whole_numbers(column, lines)
    cause = f"the value must be from 0 to {most:,}"
    table.refuse((values < 0) | (values > most), lines, column.name, cause)
    return values


def refuse_repeats(
    table: Table, ids: np.ndarray, lines: np.ndarray, column: str, what: str = "id"
) -> None:
    if not (np.diff(ids) > 0).all():
        repeated = ~pl.Series(ids).is_first_distinct().to_numpy()
        earlier = lines[(ids == ids[repeated.argmax()]).argmax()]
        table.refuse(repeated, lines, column, f"{table.place(earlier)} has the same {what}")


def named_features(table: Table, patterns: tuple[str, ...], reserved: set[str]) -> tuple[str, ...]:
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
            and not re.fullmatch("resp(onder)?(_.*)?", column_key(column))
            and not is_saved_index(column)
        }
        if not matches.keys() - reserved:
            raise table.error(f"no feature matches {pattern!r} (it has {some_of(table.columns)})")
        for match in sorted(matches.keys() - reserved, key=natural_order):
            features.setdefault(match, matches[match])
    return tuple(features.values())


def _finite(table: Table, column: pl.Series, lines: np.ndarray) -> np.ndarray:
    values = column.to_numpy()
    cause = "the value is missing or infinite; only features may be, so fill or drop such rows"
    table.refuse(~np.isfinite(values), lines, column.name, cause)
    return values


def _weights(table: Table, column: pl.Series, lines: np.ndarray) -> np.ndarray:
    weights = _finite(table, column, lines)
    table.refuse(weights < 0, lines, column.name, "the weight is negative; it must be zero or more")
    return weights
