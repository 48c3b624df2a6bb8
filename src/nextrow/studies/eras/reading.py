"""Read the 2017, 2018 and present-day layouts into one panel."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nextrow.datasets.feature_names import named_features
from nextrow.engine.columns import column_key, some_of
from nextrow.engine.errors import NextrowError
from nextrow.io.sources import open_table
from nextrow.io.table import Decimal, Table
from nextrow.io.writing import is_formula
from nextrow.studies.eras import keys
from nextrow.studies.eras.calendar import HIDDEN_ERA, EraCalendar
from nextrow.studies.eras.matrix import Matrix
from nextrow.studies.eras.panel import LIVE, PARTS, TRAIN, VALIDATION, EraTable

_FEATURE_SETS, _TEXT_FEATURE = "features.json", "feature_country"


class _File(NamedTuple):
    table: Table
    lines: np.ndarray
    ids: pl.Series
    era: np.ndarray
    part: np.ndarray
    target: np.ndarray
    layout: Any


def read_panel(
    train: Any = None,
    *tournament: Any,
    target: str | None = None,
    features: str | Sequence[str] | None = None,
    decimal: Decimal | None = None,
    encoding: str | None = None,
    ids_for_csv: bool = False,
) -> EraTable:
    """Read files or frames.

    Parameters
    ----------
    train : optional
        Training rows. If it is the only table, its `data_type` column tells the parts apart.
    *tournament
        Validation, test and live rows. Without `data_type`, those with a target are validation.
    target : str, optional
        By default `target`, or else the first `target_*`. "bernie" finds `target_bernie`.
    features : names or patterns, optional
        By default `feature*`. A name such as "small" is a set in the `features.json` beside the
        first file.
    ids_for_csv : bool
        Refuse a tournament id that a spreadsheet would run as a formula.
    """
    if decimal not in (None, ".", ","):
        raise NextrowError(f"the decimal mark is {decimal!r}; it must be . or ,")
    sources = [source for source in (train, *tournament) if source is not None]
    tables = [open_table(source, decimal, encoding) for source in sources]
    if not tables:
        raise NextrowError("give at least one table")
    notes: list[str] = []
    first_keys = keys.key_columns(tables[0])
    names = _feature_names(tables[0], features, beside(sources[:1], _FEATURE_SETS), notes)
    target = _target_name(tables, target, notes)
    for table in tables:
        table.require([*first_keys, *names])
    if train is not None and not (target and tables[0].find(target)):
        tables[0].require([target or "target"], "; name the column to learn with --target")

    files, matrix = [], Matrix(len(names))
    for place, table in enumerate(tables):
        is_train = place == 0 and train is not None
        file = _read(table, names, target, TRAIN if is_train else VALIDATION, matrix)
        if is_train and tournament:
            file.part[:] = TRAIN
        files.append(file)
        if ids_for_csv:
            cause = (
                "a spreadsheet would run this id as a formula, and a submission must not change "
                "it; rename it, or write the submission with --parquet"
            )
            runs = is_formula(file.ids).to_numpy() & (file.part != TRAIN)
            table.refuse(runs, file.lines, keys.key_columns(table)[0], cause)

    era, part, labels = (
        np.concatenate([getattr(file, name) for file in files])
        for name in ("era", "part", "target")
    )
    ids = pl.concat(file.ids for file in files)
    if (part == TRAIN).all():
        raise tables[-1].error(
            "it has no validation, test or live rows; give the training file first, and then the "
            "tournament's"
        )
    calendar = EraCalendar(files[0].layout, target)
    is_by_era = (part == TRAIN) | (calendar.layout == "dates")
    _refuse_repeats(files, ids, np.where(is_by_era, era, HIDDEN_ERA))
    if n_unlabelled := np.isnan(labels[part <= VALIDATION]).sum():
        notes.append(f"{n_unlabelled:,} training or validation rows have no target to use.")
    values = matrix.finish(notes)
    return EraTable(ids, era, part, labels, values, names, calendar, notes)


def beside(sources: Sequence[Any], name: str) -> Path | None:
    """The file of this name in the folder of any of these, as Numerai's downloads lie."""
    paths = (Path(s).parent / name for s in sources if isinstance(s, str | os.PathLike))
    return next(filter(Path.is_file, paths), None)


def _feature_names(
    table: Table, patterns: str | Sequence[str] | None, sets_file: Path | None, notes: list[str]
) -> list[str]:
    if isinstance(patterns, str):
        patterns = [pattern.strip() for pattern in patterns.split(",")]
    columns = list(map(column_key, table.columns))
    if not patterns and not any(key.startswith("feature") for key in columns):
        raise table.error(
            f"no column is called feature*; name the features with --features, such as "
            f"--features 'a,b,lag_*' (it has {some_of(table.columns)})"
        )
    chosen = [n for p in patterns or ["feature*"] for n in _set_or_itself(p, table, sets_file)]
    reserved = keys.KEYS | {key for key in columns if key.startswith("target")}
    names = [column_key(name) for name in named_features(table, tuple(chosen), reserved)]
    if _TEXT_FEATURE in names and len(names) > 1:
        names.remove(_TEXT_FEATURE)
        notes.append(f"{_TEXT_FEATURE} is text, and is not used.")
    return names


def _set_or_itself(name: str, table: Table, sets_file: Path | None) -> list[str]:
    if table.find(name) or set(name) & set("*?["):
        return [name]
    if sets_file is None:
        return table.require([name], f"; a feature set needs {_FEATURE_SETS} in the same folder")
    try:
        sets = json.loads(sets_file.read_bytes())["feature_sets"]
        if name in sets:
            return [str(feature) for feature in sets[name]]
    except (ValueError, KeyError, TypeError) as error:
        raise NextrowError(f"{sets_file}: cannot read its feature_sets ({error})") from None
    return table.require([name], f"; the feature sets are {some_of(list(sets), 12)}")


def _target_name(tables: list[Table], given: str | None, notes: list[str]) -> str | None:
    name = given or "target"
    for table in tables:
        if found := table.find(name, f"target_{name}"):
            return column_key(found)
    known = sorted(
        {k for t in tables for k in map(column_key, t.columns) if k.startswith("target")}
    )
    if given:
        raise tables[0].error(f"no target {given!r} (it has {some_of(known or tables[0].columns)})")
    if len(known) > 1:
        notes.append(f"The target is {known[0]}, of {len(known)}; --target chooses another.")
    return known[0] if known else None


def _read(
    table: Table, names: list[str], target: str | None, labelled_part: int, matrix: Matrix
) -> _File:
    (id_column, era_column), features = keys.key_columns(table), table.require(names)
    part_column, target_column = table.find("data_type"), target and table.find(target)
    if target in names:
        raise table.error("the target cannot be a feature too", column=str(target))
    wanted: dict[str, Any] = dict.fromkeys(filter(None, (id_column, era_column, part_column)))
    wanted |= {target_column: pl.Float32} if target_column else {}
    frames, line_parts = [], []
    for frame, lines, _, values in table.batches(wanted, features):
        assert values is not None
        # A true copy: any column that came from Arrow keeps its whole batch in memory.
        frames.append(pl.read_ipc_stream(frame[list(wanted)].write_ipc_stream(None).getvalue()))
        line_parts.append(lines)
        matrix.append(values, table)
    frame, lines = pl.concat(frames, how="vertical_relaxed"), np.concatenate(line_parts)

    labels = np.full(len(frame), np.nan, np.float32)
    if target_column:
        labels = frame[target_column].to_numpy(writable=True)
        cause = "a target must be from 0 to 1"
        table.refuse((labels < 0) | (labels > 1), lines, target_column, cause)
    if part_column:
        codes = {name: code for code, name in enumerate(PARTS)}
        found = keys.tidy(frame[part_column]).replace_strict(
            codes, default=None, return_dtype=pl.Int8
        )
        keys.refuse_unread(table, frame[part_column], found, lines, f"one of {', '.join(PARTS)}")
        part = found.to_numpy(writable=True)
    else:
        part = np.where(np.isnan(labels), LIVE, labelled_part).astype(np.int8)
    labels[part > VALIDATION] = np.nan

    era = keys.read_eras(table, frame[era_column], lines)
    cause = "a row with a target needs a numbered era"
    table.refuse((era == HIDDEN_ERA) & ~np.isnan(labels), lines, era_column, cause)
    ids = keys.read_ids(table, frame[id_column], lines)
    is_early = keys.tidy(frame[era_column][:1])[0].startswith("era")
    layout = "dates" if keys.is_dated(table) else "months" if is_early else "weeks"
    return _File(table, lines, ids, era, part, labels, layout)


def _refuse_repeats(files: list[_File], ids: pl.Series, group: np.ndarray) -> None:
    """An id stands once in the tournament, and once in each training era or on each date."""
    pairs = pl.DataFrame({"id": ids.str.strip_chars(), "group": group})
    for row in (~pairs.to_struct().is_first_distinct()).arg_true()[:1]:
        place = row
        for file in files:
            if place < len(file.lines):
                raise file.table.error(f"an earlier row has the id {ids[row]!r}", file.lines[place])
            place -= len(file.lines)
