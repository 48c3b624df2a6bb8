"""Matching columns by name."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any, Mapping, Sequence

import numpy as np

from .errors import NextrowError

# The names in the API for batches, whatever the training table called these columns.
ROW_ID, DATE_ID, TIME_ID, SYMBOL_ID = "row_id", "date_id", "time_id", "symbol_id"
MOST_SYMBOL = 2**31 - 1


def column_key(name: Any) -> str:
    """The form in which names are compared: letter case and the kind of space do not count.

    >>> column_key(" Adj Close")
    'adj_close'
    """
    return _cased_key(name).lower()


def _cased_key(name: Any) -> str:
    """For a model whose own columns differ only by case."""
    return re.sub(r"[\s_]+", "_", str(name).strip())


def natural_order(key: str) -> list[str]:
    """Sorts feature_2 before feature_10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", key)]


def some_of(names: Sequence[Any], most: int = 6) -> str:
    """A list of names that is short enough for a message."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(repr(name) for name in names[:most]) + rest


def lag_name(label: str) -> str:
    return f"{label}_lag_1"


def has_names(data: Any) -> bool:
    """Whether it is a pandas or polars frame, a pandas series, or a dict."""
    return hasattr(data, "columns") or hasattr(data, "keys")


class Codes:
    """Turns text into its place in a list of names. Numbers are codes already, and pass.

    Text that is not in the list is missing, or with `grows` joins the list's end.

    >>> Codes(["bank", "tech"])(["tech", "mine", None]).tolist()
    [1.0, nan, nan]
    """

    def __init__(self, names: Sequence[str], grows: bool = False) -> None:
        self._places, self._grows = {name: i for i, name in enumerate(names)}, grows
        # Symbols that training knew by number may still come as text.
        self._reads_digits = grows and not names

    def __call__(self, values: Any) -> np.ndarray:
        array = np.asarray(values)
        if array.dtype.kind not in "OU":
            return array
        codes = [*map(self._code, np.asarray(values, object).ravel().tolist())]
        return np.array(codes, np.float64).reshape(array.shape)

    def _code(self, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if self._reads_digits and value.strip().isdecimal():
            return int(value)
        if self._grows:
            return self._places.setdefault(value.strip(), len(self._places))
        return self._places.get(value.strip(), np.nan)


def category_codes(schema: Mapping[str, Any]) -> dict[str, Codes]:
    return {name: Codes(texts) for name, texts in schema.get("categories", {}).items()}


class ColumnPicker:
    """Takes named values out of a frame, a series or a dict. Arrays of numbers pass as they are.

    Parameters
    ----------
    codes : mapping, optional
        For each column that may hold text, its `Codes`.
    defaults : mapping, optional
        For each column that may be absent, its value.
    """

    def __init__(
        self,
        names: Sequence[str],
        codes: Mapping[str, Codes] | None = None,
        defaults: Mapping[str, float] | None = None,
    ) -> None:
        self._names, self._defaults = names, defaults or {}
        self._codes = [(j, codes[name]) for j, name in enumerate(names) if codes and name in codes]
        self._labels: Any = None
        self._positions = np.zeros(0, np.intp)
        self._absent: list[tuple[int, float]] = []

    def __call__(self, data: Any) -> Any:
        if isinstance(data, np.ndarray) or not has_names(data):
            return self._coded(data) if self._codes else data
        if isinstance(data, dict):
            columns = list(data.values())
            values = np.array([columns[i] for i in self._find(list(data))], object).T
        else:
            labels = data.columns if hasattr(data, "columns") else data.index
            is_new = labels is not self._labels
            is_numbered = is_new and len(labels) and not isinstance(labels[0], str)
            if is_numbered and list(labels) == list(range(len(self._names))):
                return self(data.to_numpy())  # pandas' stand-in for no names at all
            values = data.to_numpy()
            if values.dtype == object and hasattr(data, "iloc"):
                values = data.astype(object).to_numpy(na_value=np.nan)
            values = values.take(self._find(labels), axis=-1)
        for j, default in self._absent:
            values[..., j] = default
        return self._coded(values) if self._codes else values

    def _coded(self, data: Any) -> Any:
        if isinstance(data, np.ndarray) and data.dtype.kind not in "OU":
            return data
        values = np.array(data, object)
        if values.shape[-1:] == (len(self._names),):
            for j, codes in self._codes:
                values[..., j] = codes(values[..., j])
        return values

    def _find(self, labels: Any) -> np.ndarray:
        # Every frame of a replay shares one index of columns, so the first test is enough there.
        if labels is not self._labels and (
            self._labels is None or list(labels) != list(self._labels)
        ):
            found: dict[str, list[int]] = {}
            for position, label in enumerate(labels):
                found.setdefault(column_key(label), []).append(position)
            matches = [found.get(column_key(name), []) for name in self._names]
            keys = Counter(map(column_key, self._names))
            for j, name in enumerate(self._names):
                if keys[column_key(name)] > 1:
                    matches[j] = [
                        i for i in matches[j] if _cased_key(labels[i]) == _cased_key(name)
                    ]
            absent = {j: name for j, name in enumerate(self._names) if not matches[j]}
            missing = [name for name in absent.values() if name not in self._defaults]
            if missing:
                raise NextrowError(f"the row lacks the features {some_of(missing)}")
            repeated = [name for name, match in zip(self._names, matches) if len(match) > 1]
            if repeated:
                raise NextrowError(f"the row has {some_of(repeated)} more than once")
            self._positions = np.array([match[0] if match else 0 for match in matches])
            self._absent = [(j, self._defaults[name]) for j, name in absent.items()]
        self._labels = labels
        return self._positions
