"""Read a training table and a test table into one panel."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nextrow.datasets.feature_names import named_features
from nextrow.engine.columns import column_key, natural_order, some_of
from nextrow.engine.errors import NextrowError
from nextrow.io.dates import parse_days
from nextrow.io.sources import open_table
from nextrow.io.table import Table, is_saved_index
from nextrow.studies.allocation.options import Options
from nextrow.studies.allocation.panel import EntityPanel

MAX_PERIODS, MAX_FEATURES = 2_000, 1_000
# Periods x entities x (features + 10), where the 10 stand for the target's own arrays.
MAX_CELLS = 20_000_000

_ROW_NUMBERS = ("unnamed:_0", "index", "id")
_MONTH_OR_QUARTER = r"^(\d{4})(?:[-/]|[-/ ]?[qQwWmM])(\d\d?)$"


class _PanelRows(NamedTuple):
    table: Table
    lines: np.ndarray
    periods: np.ndarray
    has_dates: bool
    entities: np.ndarray
    labels: np.ndarray
    features: np.ndarray
    floor_values: np.ndarray


def read_panel(train: Any, test: Any, options: Options | None = None) -> EntityPanel:
    """Read two files or data frames, each with a row for an entity in a period."""
    options = options or Options()
    tables = [open_table(source, options.decimal, options.encoding) for source in (train, test)]
    _require_columns(tables[0], tables[1], options)
    features, notes = _choose_features(tables[0], options)
    known, asked = (_read(t, features, options, has_labels=t is tables[0]) for t in tables)
    if np.isnan(known.labels).all():
        raise tables[0].error("it has no labels", column=options.target)
    if known.has_dates != asked.has_dates:
        cause = "the periods are dates in one table and numbers in the other"
        raise tables[1].error(cause, column=options.period)
    if tables[1].find(options.target):
        notes.append(f"The test table's column {options.target!r} is not read.")
    if options.floor and (n_blank := np.isnan(asked.floor_values).sum()):
        notes.append(
            f"The floor does not cover the test rows that have no {options.floor_column!r}: "
            f"{n_blank:,} of {len(asked.lines):,}."
        )
    periods, period = np.unique(np.concatenate([known.periods, asked.periods]), return_inverse=True)
    entities, entity = np.unique(
        np.concatenate([known.entities, asked.entities]), return_inverse=True
    )
    shape = len(periods), len(entities)
    if shape[0] > MAX_PERIODS or shape[0] * shape[1] * (len(features) + 10) > MAX_CELLS:
        raise tables[0].error(
            f"{shape[0]:,} periods x {shape[1]:,} entities x ({len(features)} features + 10) is "
            f"too large; the limits are {MAX_PERIODS:,} periods and {MAX_CELLS:,} cells"
        )
    _refuse_repeats(period * shape[1] + entity, known, asked)

    def grid(field: str, blank: Any) -> np.ndarray:
        values = np.concatenate([getattr(known, field), getattr(asked, field)])
        cells = np.full(shape + values.shape[1:], blank, values.dtype)
        cells[period, entity] = values
        return cells

    test_rows = period[len(known.lines) :], entity[len(known.lines) :]
    return EntityPanel(
        periods, entities, grid("labels", np.nan), grid("features", np.nan), grid("lines", 0) > 0,
        grid("floor_values", np.nan) < options.floor_below, test_rows, tuple(notes),
    )  # fmt: skip


def _require_columns(train: Table, test: Table, options: Options) -> None:
    keys = [options.period, options.entity, options.target]
    if len(set(map(column_key, keys))) < len(keys):
        raise NextrowError(
            f"the period, entity and target must be three columns; got {some_of(keys)}"
        )
    for table in (train, test):
        table.require([options.period], "; name the period column with --period")
        table.require([options.entity], "; name the entity column with --entity")
    train.require([options.target], "; name the target column with --target")
    if options.floor:
        test.require([options.floor_column], "; give --floor-column, or --floor 0 for no floor")
        if column_key(options.floor_column) in map(column_key, keys):
            raise NextrowError("the floor's column cannot be the period, entity or target")


def _choose_features(train: Table, options: Options) -> tuple[list[str], list[str]]:
    """The features, in an order that the file's does not change, and a note on any left out."""
    reserved = set(map(column_key, (options.period, options.entity, options.target)))
    notes = []
    if options.features is not None:
        for name in (name for name in options.features if column_key(name) in reserved):
            raise train.error("a feature cannot be the period, entity or target", column=name)
        features = list(named_features(train, options.features, reserved))
    else:
        features = [
            column
            for column in train.columns
            if (key := column_key(column)) not in reserved
            and key not in _ROW_NUMBERS
            and not is_saved_index(column)
        ]
    if len(features) > MAX_FEATURES:
        raise train.error(f"it has {len(features):,} features, and the limit is {MAX_FEATURES:,}")
    if options.features is None and features:
        sample = next(train.batches(dict.fromkeys(features))).frame
        if words := [column for column in features if _holds_words(sample[column])]:
            notes.append(f"Not used, since they do not hold numbers: {some_of(words)}.")
            features = [column for column in features if column not in words]
    return sorted(features, key=lambda name: natural_order(column_key(name))), notes


def _holds_words(values: pl.Series) -> bool:
    """Whether no cell is a number. A column with some numbers is read, and its faults are named."""
    if values.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return values.dtype.is_temporal() or values.dtype.is_nested()
    text = values.cast(pl.String).str.strip_chars().str.to_lowercase()
    is_date = text.str.contains(r"^\d+(-\d\d?-|/\d\d?/|\.\d\d?\.)\d|^\d\d?:\d\d")
    is_number = text.str.contains(r"^\W*\d[\d\W]*(e[+-]?\d+)?$|^true$|^false$") & ~is_date
    return bool((text.str.contains(r"\p{L}") | is_date).any() and not is_number.any())


def _read(table: Table, features: list[str], options: Options, *, has_labels: bool) -> _PanelRows:
    period, entity = table.require([options.period, options.entity])
    features = table.require(features, "; both tables need each feature, or choose with --features")
    target = table.find(options.target) if has_labels else None
    floor = table.find(options.floor_column) if options.floor else None
    numbers = dict.fromkeys(filter(None, [*features, target, floor]), pl.Float64)
    frame, lines, *_ = table.read({period: None, entity: None, **numbers})

    def column(name: str | None) -> np.ndarray:
        return frame[name].to_numpy() if name else np.full(len(lines), np.nan)

    table.refuse(np.isinf(column(target)), lines, options.target, "the label is infinite")
    matrix = frame.select(pl.col(pl.Float64).cast(pl.Float32))
    values = np.empty((len(lines), len(features)), np.float32)
    for place, name in enumerate(features):
        values[:, place] = matrix[name].to_numpy()
    values[np.isinf(values)] = np.nan
    keys = *_periods(table, frame[period], lines, options), _names(table, frame[entity], lines)
    return _PanelRows(table, lines, *keys, column(target), values, column(floor))


def _names(table: Table, values: pl.Series, lines: np.ndarray) -> np.ndarray:
    """Letter case and spacing do not count, nor whether a number is stored as 7, 7.0 or text."""
    text = values.fill_nan(None) if values.dtype.is_float() else values
    text = text.cast(pl.String).fill_null("").str.normalize("NFKC").str.to_lowercase()
    text = (
        text.str.replace_all(r"[\s\x00]+", " ").str.strip_chars().str.replace(r"^(\d+)\.0$", "$1")
    )
    table.refuse((text == "").to_numpy(), lines, values.name, "the name is missing")
    return text.to_numpy()


def _periods(
    table: Table, values: pl.Series, lines: np.ndarray, options: Options
) -> tuple[np.ndarray, bool]:
    """Numbers that sort as the periods do, and whether they were dates (or 2020-07, or 2020Q3)."""
    if not values.dtype.is_temporal():
        text = values.cast(pl.String).str.strip_chars()
        if text.str.contains(_MONTH_OR_QUARTER).fill_null(False).all():
            year, part = text.str.extract_groups(_MONTH_OR_QUARTER).struct.unnest().cast(pl.Float64)
            return (10_000 * year + 100 * part + 1).to_numpy(), True
        # A date has letters, or at least two separators that do not each precede three digits.
        is_date = text.str.contains(r"[a-df-zA-DF-Z]{3}|\d[-/]\d|^\d+[. ]\d\d?[. ]\d")
        if not is_date.any():
            numbers = table.read({values.name: pl.Float64}).frame.to_series().to_numpy()
            table.refuse(~np.isfinite(numbers), lines, values.name, "the period is missing")
            return numbers, False
    day, second = parse_days(table, values, lines, options.date_order)
    return day + second / 86_400, True


def _refuse_repeats(cells: np.ndarray, known: _PanelRows, asked: _PanelRows) -> None:
    def place(row: int) -> tuple[Table, int]:
        rows, row = (known, row) if row < len(known.lines) else (asked, row - len(known.lines))
        return rows.table, int(rows.lines[row])

    for row in (~pl.Series(cells).is_first_distinct()).arg_true()[:1]:
        (table, line), (first, first_line) = place(row), place(int((cells == cells[row]).argmax()))
        where = f"{first.unit} {first_line}" + ("" if first is table else " of the training table")
        raise table.error(f"{where} has the same period and entity", line)
