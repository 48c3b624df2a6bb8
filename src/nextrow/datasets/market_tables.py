"""Read a table with a row for each symbol and time, or for each opportunity, into a day store."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nextrow.datasets import fine_features, text_features
from nextrow.datasets.feature_names import how_to_settle
from nextrow.datasets.keys import KeyReader, Keys
from nextrow.datasets.label_columns import find_twins
from nextrow.datasets.label_timing import settle_timing
from nextrow.datasets.roles import Roles
from nextrow.datasets.schema import EQUAL_WEIGHTS, DataOptions
from nextrow.datasets.store import DayStore
from nextrow.datasets.store_writer import StoreWriter
from nextrow.engine.columns import column_key, some_of
from nextrow.engine.errors import DataError
from nextrow.io.table import Batch, Table

# A column called feature_* was meant as one, so only a copy of a label is refused.
_A_COPY = 0.9999


class _NotNumbersError(DataError):
    """The reader stopped, perhaps at a feature that holds text."""


def write_store(table: Table, roles: Roles, options: DataOptions, folder: Path) -> None:
    try:
        _Reading(table, roles, options, folder).run()
    except _NotNumbersError as error:
        # Most tables hold numbers only, so the search for text waits until that proves wrong.
        if roles.is_settled or (with_text := _with_text(table, roles)) == roles:
            raise DataError(str(error)) from None
        for file in folder.iterdir():
            file.unlink()
        _Reading(table, with_text, options, folder).run()


def _with_text(table: Table, roles: Roles) -> Roles:
    """Make categories of the text features, and leave out what only a pattern took and is none."""
    names = dict(zip(table.require(roles.schema.features), roles.schema.features, strict=True))
    kinds = {names[c]: kind for c, kind in text_features.find_text(table, list(names)).items()}
    unusable = [n for n, kind in kinds.items() if kind != "category" and not _is_meant(n, roles)]
    features = tuple(name for name in roles.schema.features if name not in unusable)
    if not features:
        raise table.error("no column holds numbers or categories, so there are no features")
    texts = {name: () for name in features if kinds.get(name, "other") != "other"}
    note = f"Left out of the features, as they hold dates, times or ids: {some_of(unusable, 12)}."
    return roles._replace(
        schema=roles.schema.model_copy(update={"features": features, "categories": texts}),
        choice=roles.choice._replace(notes=roles.choice.notes + (note,) * bool(unusable)),
    )


def _is_meant(name: str, roles: Roles) -> bool:
    return name in roles.choice.exact or column_key(name).startswith("feature_")


class _Reading:
    """One pass over the file, and then what only all of its rows can settle."""

    def __init__(self, table: Table, roles: Roles, options: DataOptions, folder: Path) -> None:
        self._table, self._roles, self._options = table, roles, options
        self._writer = StoreWriter(folder, roles.schema.model_copy(update={"wide": ()}))
        self._notes = list(roles.choice.notes)

    def run(self) -> None:
        table, writer, roles = self._table, self._writer, self._roles
        reader = KeyReader(table, roles.schema)
        lines, texts = self._copy_rows(reader)
        n_rows = len(lines)
        for name, text in texts.items():
            known = roles.schema.categories[name] if roles.is_settled else None
            codes, known = text_features.coded(text, known)
            writer.set_feature(name, codes)
            self._settle(categories={**writer.schema.categories, name: known})
        order = self._write_keys(
            reader.finish(lines, self._options.date_order, roles.is_settled), lines
        )
        self._keep_digits(writer.draft(table.name, n_rows), order)
        if not roles.is_settled:
            store = writer.draft(table.name, n_rows)
            self._refuse_twins(store)
            timing = settle_timing(store, self._options)._asdict()
            self._notes += timing.pop("notes")
            self._settle(**timing)
        writer.finish(n_rows, self._notes)

    def _settle(self, **changes: Any) -> None:
        self._writer.schema = self._writer.schema.model_copy(update=changes)

    def _copy_rows(self, keys: KeyReader) -> tuple[np.ndarray, dict[str, pl.Series]]:
        """Write features, weights and labels. Returns the rows' lines, and the text features."""
        table, schema = self._table, self._roles.schema
        columns = dict(zip(schema.features, table.require(schema.features), strict=True))
        labels = table.require(schema.returns)
        weight = None if schema.weight == EQUAL_WEIGHTS else table.find(schema.weight)
        texts: dict[str, list[pl.Series]] = {name: [] for name in schema.categories}
        wanted: dict[str, Any] = dict.fromkeys(
            [*keys.columns.values(), *(columns[n] for n in texts)]
        )
        wanted |= dict.fromkeys([*labels, weight] if weight else labels, pl.Float64)
        is_plain = np.array([column not in wanted for column in columns.values()])
        line_parts = []
        matrix = [column for column in columns.values() if column not in wanted]
        for frame, lines, _, values in _marked(table.batches(wanted, matrix)):
            weights = _weights(table, frame[weight], lines) if weight else np.ones(len(frame))
            if not is_plain.all():
                # Besides text, whose codes come later, only the weight can have two roles.
                plain, values = values, np.repeat(weights[:, None], len(columns), axis=1)
                values[:, is_plain] = 0 if plain is None else plain
            returns = frame[labels].to_numpy(order="c", writable=True) if labels else np.zeros(0)
            returns[np.isinf(returns)] = np.nan
            self._writer.append(features=values, weight=weights, returns=returns)
            keys.add(frame)
            line_parts.append(lines)
            for name, parts in texts.items():
                parts.append(text_features.cleaned(frame[columns[name]]))
        return np.concatenate(line_parts), {name: pl.concat(part) for name, part in texts.items()}

    def _write_keys(self, keys: Keys, lines: np.ndarray) -> np.ndarray | None:
        """Also put the store in time order, and return that order if the file's was another."""
        table, writer, order = self._table, self._writer, keys.time_order()
        if writer.schema.in_steps and (repeat := keys.first_repeat(order)):
            if not self._roles.may_be_rows:
                raise self._repeated(*lines[list(repeat)])
            self._settle(in_steps=False)
            self._notes.append(
                f"{table.place(lines[repeat[0]]).capitalize()} has the day and time of an earlier "
                "row, so rows are taken one at a time. If a column names the symbol, give --symbol."
            )
        self._settle(symbols=keys.symbols)
        writer.append(date=keys.date, ts_id=keys.ts_id)
        if writer.schema.in_steps or keys.time.any():
            writer.append(time=keys.time)
        if writer.schema.in_steps or keys.symbol is not None:
            writer.append(symbol=np.zeros(len(lines)) if keys.symbol is None else keys.symbol)
        if keys.written:
            written = pl.DataFrame(keys.written)
            writer.write_keys(written if order is None else written[order])
        if order is not None:
            writer.reorder(order)
            self._notes.append("The rows were not in time order, and have been sorted.")
        return order

    def _repeated(self, line: int, earlier: int) -> DataError:
        table, schema = self._table, self._writer.schema
        cause = f"{table.place(earlier)} has the same day, time and symbol"
        if not self._roles.is_settled:
            lacking = "--time" if schema.symbol else "--symbol"
            cause += f"; name what tells them apart with {lacking}, or give --protocol rows"
        return table.error(cause, line, table.find(schema.symbol or schema.day) or "")

    def _keep_digits(self, store: DayStore, order: np.ndarray | None) -> None:
        """Read again in float64 the features that float32 may have flattened."""
        schema, is_settled = self._roles.schema, self._roles.is_settled
        before, after = fine_features.sample_rows(len(store), store.symbol)
        is_suspect = fine_features.may_be_lost(store.features[before], store.features[after])
        suspects = [name for name, fine in zip(schema.features, is_suspect, strict=True) if fine]
        suspects = list(schema.wide) if is_settled else suspects
        suspects = [name for name in suspects if name not in schema.categories]
        if not suspects:
            return
        columns = self._table.require(suspects)
        frame = self._table.read(dict.fromkeys(columns, pl.Float64)).frame
        for name, column in zip(suspects, columns, strict=True):
            values = frame[column].to_numpy()[slice(None) if order is None else order]
            values = np.where(np.isinf(values), np.nan, values)
            if is_settled or fine_features.is_lost(values[before], values[after]):
                self._writer.widen(name, values)
            is_varied = np.fmin.reduce(values) < np.fmax.reduce(values)
            if not is_settled and is_varied and fine_features.is_far_from_zero(values[before]):
                first = float(values[np.isnan(values).argmin()])
                self._settle(offsets={**self._writer.schema.offsets, name: first})

    def _refuse_twins(self, store: DayStore) -> None:
        schema = store.schema
        if not schema.returns:
            return
        store = replace(store) if schema.in_steps else replace(store, time=None)
        arrays = store.features, schema.features, store.returns, schema.returns
        for twin in find_twins(*arrays, store.step_starts):
            is_copy = twin.agreement >= _A_COPY and twin.feature not in self._roles.choice.exact
            if is_copy or not _is_meant(twin.feature, self._roles):
                cause = f"{twin}; {how_to_settle(twin.feature)}"
                raise self._table.error(cause, column=twin.feature)


def _marked(batches: Iterator[Batch]) -> Iterator[Batch]:
    try:
        yield from batches
    except DataError as error:
        raise _NotNumbersError(str(error)) from None


def _weights(table: Table, column: pl.Series, lines: np.ndarray) -> np.ndarray:
    weights = column.to_numpy()
    cause = "the weight is missing or infinite; only features and labels may be"
    table.refuse(~np.isfinite(weights), lines, column.name, cause)
    table.refuse(weights < 0, lines, column.name, "the weight is negative; it must be zero or more")
    return weights
