"""The two frames of a call such as Kaggle's, `test` and `lags`, as arrays."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import numpy as np

from .columns import (
    DATE_ID,
    SYMBOL_ID,
    TIME_ID,
    Codes,
    ColumnPicker,
    category_codes,
    column_key,
    lag_name,
)


class StepFrames:
    """Keys go by the API's names, or else by the training table's.

    A key or a weight that the training table did not have may be left out.
    """

    def __init__(self, schema: Mapping[str, Any], labels: Sequence[str], symbols: Codes) -> None:
        self._schema, self._labels, self._symbols = schema, labels, symbols
        self._pickers: dict[str, ColumnPicker] = {}

    def test(self, frame: Any) -> np.ndarray:
        """Columns of day, time, symbol and weight, then the features."""
        if "test" not in self._pickers:
            roles = ("day", "time", "symbol", "weight")
            self._pickers["test"] = self._picker(frame, roles, self._schema["features"])
        return np.asarray(self._pickers["test"](frame), np.float64)

    def lags(self, frame: Any) -> np.ndarray:
        """Columns of time and symbol, then the labels."""
        if "lags" not in self._pickers:
            names = [*map(lag_name, self._labels)]
            self._pickers["lags"] = self._picker(frame, ("time", "symbol"), names)
        return np.asarray(self._pickers["lags"](frame), np.float64)

    def _picker(self, frame: Any, roles: Sequence[str], others: Sequence[str]) -> ColumnPicker:
        usual = {"day": DATE_ID, "time": TIME_ID, "symbol": SYMBOL_ID, "weight": "weight"}
        present = {*map(column_key, getattr(frame, "columns", frame))}
        names, defaults = {}, {}
        for role in roles:
            own = self._schema.get(role)
            names[role] = own if own and column_key(own) in present else usual[role]
            if own in (None, "1"):
                defaults[names[role]] = float(role == "weight")
        codes = {**category_codes(self._schema), names["symbol"]: self._symbols}
        return ColumnPicker([*names.values(), *others], codes, defaults)
