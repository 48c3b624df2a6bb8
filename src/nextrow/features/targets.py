"""What a model learns to predict, and how much each row counts."""

from typing import Literal

import numpy as np

from nextrow.data.store import DayStore
from nextrow.engine.columns import column_key, some_of
from nextrow.engine.errors import NextrowError

Task = Literal["classification", "regression"]
LossWeight = Literal["equal", "profit", "log_weight"]


def make_targets(
    store: DayStore, rows: np.ndarray, names: tuple[str, ...] | None, task: Task
) -> np.ndarray:
    """(n, n_targets): whether each return is positive, or the returns themselves."""
    keys = [column_key(name) for name in store.schema.returns]
    if unknown := [name for name in names or () if column_key(name) not in keys]:
        raise NextrowError(
            f"{store.name}: no return {some_of(unknown)} (it has {some_of(store.schema.returns)})"
        )
    returns = store.returns[rows][:, [keys.index(column_key(name)) for name in names or keys]]
    return (returns > 0 if task == "classification" else returns).astype(np.float32)


def loss_weights(store: DayStore, rows: np.ndarray, kind: LossWeight) -> np.ndarray:
    """Each row's weight in the loss, with a mean of 1."""
    weight = store.weight[rows]
    if kind == "profit":
        values = np.sqrt(np.abs(store.resp[rows])) * np.minimum(weight, 20)
    else:
        values = np.log1p(weight) if kind == "log_weight" else np.ones(len(rows))
    return (values / values.mean() if values.any() else values + 1).astype(np.float32)
