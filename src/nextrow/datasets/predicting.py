"""A bundle's predictions for a table, beside the table's own keys."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nextrow.datasets.playback import play
from nextrow.datasets.prepare import open_store
from nextrow.datasets.schema import DataOptions, Schema
from nextrow.datasets.store import DayStore
from nextrow.engine.bundle import Bundle


class Predictions(NamedTuple):
    """`table` is in the input's order. `notes` say which of its rows to read with care."""

    table: pl.DataFrame
    notes: list[str]


def predict_table(bundle: Bundle, data: Any, options: dict[str, Any]) -> Predictions:
    """Play all rows in time order, as serving would, with the labels that the table reveals."""
    like = Schema.parse(bundle.schema, "the bundle's schema")
    store = open_store(data, DataOptions.parse(options, "the data options"), like)
    rows = slice(0, len(store))
    first_day = first_learning_day(bundle)
    played = play(bundle, store, rows, timed=False, learn_from=first_day, with_frozen=False)
    table = store.key_frame(rows).with_columns(prediction=played.score)
    if bundle.decision.kind != "value":
        table = table.with_columns(action=played.answer)
    return Predictions(table[np.argsort(store.input_places())], _notes(bundle, store))


def first_learning_day(bundle: Bundle) -> float:
    """On days that it was trained on a model's errors are too small, and would mislead updates."""
    if bundle.first_live_day is not None:
        return bundle.first_live_day
    return -np.inf if bundle.last_day_seen is None else bundle.last_day_seen + 1


def _notes(bundle: Bundle, store: DayStore) -> list[str]:
    first, seen, notes = store.days[0], bundle.last_day_seen, []
    if seen is not None and first <= seen:
        notes.append(f"Days up to {seen} are not out of sample: training may have seen them.")
    elif bundle.remembers and store.schema.kind != "prices":
        notes.append(
            f"Features that look back start with no history on day {first}. To give them some, "
            "put earlier rows in the file too."
        )
    if bundle.updates and not store.schema.returns:
        notes.append(f"The file has no {bundle.labels[0]!r}, so the updates learned nothing.")
    return notes
