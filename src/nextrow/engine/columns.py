"""Matching columns by name."""

from __future__ import annotations

import re
from typing import Any, Sequence

import numpy as np

from .errors import NextrowError

# The names in the API for batches, whatever the training table called these columns.
ROW_ID, DATE_ID, TIME_ID, SYMBOL_ID = "row_id", "date_id", "time_id", "symbol_id"
N_SYMBOLS = 1 << 16


def column_key(name: Any) -> str:
    """The form in which names are compared: letter case and the kind of space do not count.

    >>> column_key(" Adj Close")
    'adj_close'
    """
    return re.sub(r"[\s_]+", "_", str(name).strip().lower())


def some_of(names: Sequence[Any], most: int = 6) -> str:
    """A list of names that is short enough for a message."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(repr(name) for name in names[:most]) + rest


def lag_name(label: str) -> str:
    return f"{label}_lag_1"


def lagged_labels(kind: str, returns: Sequence[str]) -> list[str]:
    """The returns that are known a day later. Of those made from prices, only the first is."""
    return list(returns[:1] if kind == "prices" else returns)


def has_names(data: Any) -> bool:
    """Whether it is a pandas or polars frame, a pandas series, or a dict."""
    return hasattr(data, "columns") or hasattr(data, "keys")


class ColumnPicker:
    """Takes named values out of a frame, a series or a dict. Arrays pass as they are."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._labels: Any = None
        self._positions = np.zeros(0, np.intp)

    def __call__(self, data: Any) -> Any:
        if isinstance(data, np.ndarray) or not has_names(data):
            return data
        if isinstance(data, dict):
            values = list(data.values())
            return np.array([values[i] for i in self._find(list(data))], object).T
        labels = data.columns if hasattr(data, "columns") else data.index
        is_numbered = labels is not self._labels and len(labels) and not isinstance(labels[0], str)
        if is_numbered and list(labels) == list(range(len(self._names))):
            return data.to_numpy()  # pandas' stand-in for no names at all
        values = data.to_numpy()
        if values.dtype == object and hasattr(data, "iloc"):
            values = data.astype(object).to_numpy(na_value=np.nan)
        return values.take(self._find(labels), axis=-1)

    def _find(self, labels: Any) -> np.ndarray:
        # Every frame of a replay shares one index of columns, so the first test is enough there.
        if labels is not self._labels and (
            self._labels is None or list(labels) != list(self._labels)
        ):
            found: dict[str, list[int]] = {}
            for position, label in enumerate(labels):
                found.setdefault(column_key(label), []).append(position)
            matches = [found.get(column_key(name), []) for name in self._names]
            missing = [name for name, match in zip(self._names, matches) if not match]
            if missing:
                raise NextrowError(f"the row lacks the features {some_of(missing)}")
            repeated = [name for name, match in zip(self._names, matches) if len(match) > 1]
            if repeated:
                raise NextrowError(f"the row has {some_of(repeated)} more than once")
            self._positions = np.array([match[0] for match in matches])
        self._labels = labels
        return self._positions
