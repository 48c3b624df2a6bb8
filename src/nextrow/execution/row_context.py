"""The other rows that a model must see to answer some, such as a symbol's earlier steps."""

import numpy as np

from nextrow.datasets.store import DayStore
from nextrow.engine.errors import SettingsError
from nextrow.models.learner import Context, Learner, RowKeys


def keys_of(store: DayStore, rows: np.ndarray | slice) -> RowKeys:
    if store.symbol is None or not store.schema.in_steps:
        return RowKeys.of_one_series(store.date[rows])
    return RowKeys(store.date[rows], store.step_of(rows).astype(np.int32), store.symbol[rows])


def context_of(learner: Learner, store: DayStore, training_rows: slice) -> Context:
    context = learner.context(keys_of(store, training_rows))
    if context != "row" and not store.schema.in_steps:
        raise SettingsError(
            f"the model {learner.kind!r} follows symbols through time steps, and {store.name} is "
            "read as single rows; name its columns with --symbol and --time, or give "
            "--protocol batches"
        )
    return context


def rows_around(store: DayStore, rows: np.ndarray, context: Context) -> np.ndarray:
    """These ascending rows with all others that serving would have shown it, labelled or not."""
    if context == "row":
        return rows
    end = store.step_starts[store.step_starts.searchsorted(rows[-1], "right")]
    if context == "history":
        return np.arange(end)
    is_touched = np.diff(rows.searchsorted(store.day_starts)) > 0
    return np.flatnonzero(np.repeat(is_touched, np.diff(store.day_starts))[:end])
