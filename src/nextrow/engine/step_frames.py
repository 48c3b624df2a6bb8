"""The two frames of a call such as Kaggle's, `test` and `lags`, as arrays."""

from __future__ import annotations

from typing import Any, Callable, Mapping, Sequence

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
from .moments import day_and_time, is_day_number, time_of

_USUAL = {"day": DATE_ID, "time": TIME_ID, "symbol": SYMBOL_ID, "weight": "weight"}

_Read = Callable[[Any], float]


class StepFrames:
    """Keys go by the training table's names, or else by the API's.

    A key or a weight that the training table did not have may be left out.
    """

    def __init__(self, schema: Mapping[str, Any], labels: Sequence[str], symbols: Codes) -> None:
        self._schema, self._labels, self._symbols = schema, labels, symbols
        self._readers: dict[str, _Reader] = {}

    def test(self, frame: Any) -> np.ndarray:
        """Columns of day, time, symbol and weight, then the features."""
        return self._read("test", frame, [*_USUAL], self._schema["features"])

    def lags(self, frame: Any) -> np.ndarray:
        """Columns of time and symbol, then the labels, each as `NAME_lag_1` or under its name."""
        present = _columns(frame)
        names = [
            name if column_key(name) in present and column_key(lagged) not in present else lagged
            for name, lagged in zip(self._labels, map(lag_name, self._labels))
        ]
        return self._read("lags", frame, ["time", "symbol"], names)

    def _read(self, what: str, frame: Any, roles: list[str], others: Sequence[str]) -> np.ndarray:
        if what not in self._readers:
            if not len(frame):
                return np.zeros((0, len(roles) + len(others)))
            self._readers[what] = self._reader(frame, roles, others)
        return self._readers[what](frame)

    def _reader(self, frame: Any, roles: list[str], others: Sequence[str]) -> _Reader:
        names: dict[str, str] = {}
        present, defaults = _columns(frame), {}
        for role, usual in _USUAL.items():
            own = self._schema.get(role)
            # A table whose days are called time_id has no time of that name.
            usual = f"<{role}>" if usual in names.values() else usual
            names[role] = own if own and column_key(own) in present else usual
            if own in (None, "1"):
                defaults[names[role]] = float(role == "weight")
        day, time = (present.get(column_key(names[role])) for role in ("day", "time"))
        readings: dict[str, tuple[Any, _Read]] = {}
        if day is not None and not is_day_number(next(iter(frame[day]))):
            readings["day"] = day, lambda value: day_and_time(value)[0]
            if not self._schema.get("time"):
                readings["time"] = day, lambda value: day_and_time(value)[1]
        if time is not None and not is_day_number(next(iter(frame[time]))):
            readings["time"] = time, time_of
        for role in readings:
            names[role] = f"<{role}>"
            defaults[names[role]] = 0.0
        codes = {**category_codes(self._schema), names["symbol"]: self._symbols}
        pick = ColumnPicker([*(names[role] for role in roles), *others], codes, defaults)
        return _Reader(pick, {j: readings[r] for j, r in enumerate(roles) if r in readings})


class _Reader:
    """Picks the numbers, and reads the columns that are not numbers one value at a time."""

    def __init__(self, pick: ColumnPicker, readings: dict[int, tuple[Any, _Read]]) -> None:
        self._pick, self._readings = pick, readings

    def __call__(self, frame: Any) -> np.ndarray:
        if not self._readings:
            return np.asarray(self._pick(frame), np.float64)
        read = {column for column, _ in self._readings.values()}
        rest = {
            name: np.asarray(frame[name]) for name in _columns(frame).values() if name not in read
        }
        values = np.asarray(self._pick(rest), np.float64)
        for j, (column, reading) in self._readings.items():
            found = list(frame[column])
            numbers = {value: reading(value) for value in set(found)}
            values[:, j] = [numbers[value] for value in found]
        return values


def _columns(frame: Any) -> dict[str, Any]:
    return {column_key(name): name for name in getattr(frame, "columns", frame)}
