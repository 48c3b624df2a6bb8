"""The node for a user's own Polars or pandas function, which is served on trailing history."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from .calls import Block, Call
from .columns import some_of
from .errors import NextrowError
from .panel import SYMBOL, TIME

# Each row that is kept has these, and then the columns that the function reads.
_STEP, _DAY, _TIME, _SYMBOL, _N_KEYS = range(5)


class FrameFunction(Call):
    """The function gets the new rows, after the last `history` steps and each symbol's last rows.

    `names` is JSON: the "keys" that the frame has (day, time and symbol, or null), its "columns",
    which lie at `places` of the program's own input, and the "outputs".
    """

    ARRAYS = {"places": np.int32}  # noqa: RUF012
    SETTINGS = {  # noqa: RUF012
        "source": str, "name": str, "library": str, "names": str, "history": int, "raw": bool,
    }  # fmt: skip
    is_stateful = True
    # The history goes with each call, so calls should be few.
    least_rows = 200_000

    def __init__(
        self, d_in: int, places: np.ndarray, source: str, name: str, library: str, names: str,
        history: int, raw: bool,
    ) -> None:  # fmt: skip
        namespace: dict[str, Any] = {"__name__": "own_features"}
        try:
            exec(compile(source, f"<the function {name}>", "exec"), namespace)
            self._library: Any = __import__(library)
        except ImportError as error:
            raise NextrowError(f"the function {name!r} needs {error.name}; install it") from None
        self._function, self._name, self._names = namespace[name], name, json.loads(names)
        self._places, self._history = places, history
        self.state = np.zeros((0, _N_KEYS + len(places)))

    @staticmethod
    def width(d_in: int, values: dict[str, Any]) -> int:
        names = json.loads(values["names"])
        fits = values["library"] in ("polars", "pandas") and values["history"] >= 0
        return len(names["outputs"]) if fits else 0

    @staticmethod
    def runs_code(values: dict[str, Any]) -> bool:
        return True

    def __call__(self, block: Block) -> np.ndarray:
        rows = self.with_history(block)
        is_present = np.isin(rows[:, _SYMBOL], rows[len(self.state) :, _SYMBOL])
        first_step = rows[len(self.state), _STEP]
        self.state = self.trailing(rows)
        shown = rows[is_present | (rows[:, _STEP] >= first_step - self._history)]
        return self.values(shown)[len(shown) - len(block.rows) :]

    def with_history(self, block: Block) -> np.ndarray:
        """The rows that are kept, and then the block's."""
        new = np.zeros((len(block.rows), self.state.shape[1]))
        values, is_first = block.rows[:, self._places], np.ones(len(new), bool)
        new[:, _DAY], new[:, _N_KEYS:] = block.days, np.where(np.isfinite(values), values, np.nan)
        if len(block.keys):
            new[:, _TIME], new[:, _SYMBOL] = block.keys[:, TIME], block.keys[:, SYMBOL]
            is_first[1:] = (new[1:, _DAY:_SYMBOL] != new[:-1, _DAY:_SYMBOL]).any(axis=1)
        new[:, _STEP] = is_first.cumsum() + (self.state[-1, _STEP] if len(self.state) else 0)
        return np.concatenate([self.state, new])

    def trailing(self, rows: np.ndarray) -> np.ndarray:
        """Those of the rows that a later step may be shown."""
        order = np.argsort(rows[:, _SYMBOL], kind="stable")
        symbols, n_later = rows[order, _SYMBOL], np.empty(len(rows), np.int64)
        n_later[order] = np.searchsorted(symbols, symbols, "right") - np.arange(1, len(rows) + 1)
        return rows[n_later < self._history]

    def values(self, rows: np.ndarray) -> np.ndarray:
        """The function's outputs for all of these rows, in their order."""
        result, outputs = self.result(rows), self._names["outputs"]
        missing = [name for name in outputs if name not in result.columns]
        if missing:
            raise self._error(f"did not return {some_of(missing)}")
        try:
            return np.column_stack([_numbers(result[name]) for name in outputs])
        except Exception as error:
            raise self._error(f"must return numbers ({error})") from None

    def result(self, rows: np.ndarray) -> Any:
        keys = zip(self._names["keys"], rows[:, _DAY:_N_KEYS].T.astype(np.int64))
        columns = {name: values for name, values in keys if name}
        given = {**columns, **dict(zip(self._names["columns"], rows[:, _N_KEYS:].T.copy()))}
        is_polars = self._library.__name__ == "polars"
        frame = self._library.DataFrame(given, **({"nan_to_null": True} if is_polars else {}))
        try:
            result = self._function(frame)
            result = result.collect() if type(result).__name__ == "LazyFrame" else result
        except Exception as error:
            raise self._error(
                f"failed on a {self._library.__name__} frame of {some_of([*given])} that ends on "
                f"day {rows[-1, _DAY]:.0f}: {type(error).__name__}: {error}"
            ) from error
        if not hasattr(result, "columns") or len(result) != len(rows):
            raise self._error(f"must return a frame with a row for each of the {len(rows)} it gets")
        if hasattr(result, "index") and result.index.nlevels == 1 and result.index.is_unique:
            result = result.sort_index()
        for name, values in columns.items():
            if name in result.columns and (np.asarray(result[name]) != values).any():
                raise self._error("must return its rows in the order in which it gets them")
        return result

    def _error(self, cause: str) -> NextrowError:
        return NextrowError(f"your function {self._name!r} {cause}")


def _numbers(column: Any) -> np.ndarray:
    if hasattr(column, "cast"):
        return column.cast(float).to_numpy()
    return column.to_numpy(float, na_value=np.nan)
