"""A user's own Polars or pandas function, as a transform."""

import json
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field

from nextrow.datasets.store import DayStore
from nextrow.engine.calls import Block
from nextrow.engine.columns import TIME_ID, column_key, some_of
from nextrow.engine.errors import SettingsError
from nextrow.engine.frame_function import FrameFunction
from nextrow.engine.program import INPUT, Program
from nextrow.features.sources import source_of
from nextrow.features.transform import Column, FittedTransform, Inputs, Transform

_MODULES = ("math", "numpy", "polars", "pandas")
# The audit looks at this many steps past twice the history, and stops at some of them.
_AUDITED_STEPS, _MOST_ROWS, _N_STOPS = 500, 300_000, 8
_TOLERANCE = 1e-6


class OwnFeatures(Transform):
    """Made by `own_features`. No TOML file can name it, so reading a config never runs code."""

    kind = "own_features"
    source: str
    name: str
    library: Literal["polars", "pandas"]
    columns: tuple[str, ...] = Field(min_length=1)
    history: int = Field(ge=0)

    @property
    def raw_inputs(self) -> Sequence[str]:
        return self.columns

    def fit(self, inputs: Inputs) -> FittedTransform:
        schema = inputs.schema
        places = inputs.store.feature_places([*self.columns])
        keys = [schema.day, None, None]
        if schema.in_steps:
            keys[1:] = schema.time or TIME_ID, schema.symbol
        names = {"keys": keys, "columns": self.columns, "outputs": []}
        values = self.model_dump(exclude={"columns"}) | {"places": np.array(places), "raw": True}
        del values["kind"]

        def node_values() -> dict[str, Any]:
            return values | {"names": json.dumps(names)}

        audit = _Audit(self, inputs.store, inputs.rows)
        returned = audit.columns_returned(FrameFunction(0, **node_values()))
        outputs = names["outputs"] = [n for n in returned if n not in (*keys, *self.columns)]
        taken = {column_key(column.name) for column in inputs.columns}
        if not outputs or any(not isinstance(n, str) or column_key(n) in taken for n in outputs):
            raise SettingsError(
                f"your function {self.name!r} must return columns with new names, and gave "
                f"{some_of(returned)}"
            )
        audit.check(FrameFunction(0, **node_values()), outputs)
        program = Program(len(inputs.columns))
        added = program.add("frame_function", INPUT, **node_values())
        program.add("concat", INPUT, program.activation(added, "finite"))
        return FittedTransform(program, [*inputs.columns, *map(Column, outputs)])


def own_features(
    function: Callable[[Any], Any],
    *,
    columns: Sequence[str],
    history: int,
    library: Literal["polars", "pandas"] | None = None,
) -> OwnFeatures:
    """Turn a Polars or pandas function into features, for what formulas cannot say.

    Give the result among a run's `formulas`, or a model's `transforms`. Before training, the
    function is audited: it must not look ahead, nor need more than `history`. Its source goes into
    the bundle, which then opens only with `trust_code`, and serves it on that much history.

    Parameters
    ----------
    function : callable
        From a frame in time order to a frame with the same rows. The frame holds the day, time
        and symbol as whole numbers, and `columns`. Each new column that comes back is a feature.
        It may use polars, pandas, numpy, math, plain constants and other such functions.
    columns : names
        The data's own columns that it reads.
    history : int
        How many earlier rows of a symbol it needs. It is also given that many whole steps.
    library : {"polars", "pandas"}, optional
        Which frame it takes. By default Polars if it uses that module, and otherwise pandas.

    Examples
    --------
    >>> def skew(frame):
    ...     windows = frame.groupby("symbol")["close"].rolling(20)
    ...     return windows.skew().droplevel(0).to_frame("skew")
    >>> own_features(skew, columns=["close"], history=19).library
    'pandas'
    """
    source = source_of(function, _MODULES)
    library = library or ("polars" if "import polars as " in source else "pandas")
    values = {"source": source, "library": library, "columns": columns, "history": history}
    return OwnFeatures.parse(
        values | {"name": function.__name__}, f"the function {function.__name__!r}"
    )


class _Audit:
    """Holds what the function gives on a stretch of training days against what it would serve."""

    def __init__(self, features: OwnFeatures, store: DayStore, rows: np.ndarray) -> None:
        end = rows[-1] + 1
        starts = np.arange(end + 1)
        if store.schema.in_steps:
            starts = store.step_starts[: store.step_starts.searchsorted(end) + 1]
        n_affordable = len(starts) - starts.searchsorted(starts[-1] - _MOST_ROWS)
        n_steps = 2 * features.history + max(min(_AUDITED_STEPS, n_affordable), _N_STOPS)
        starts = starts[-n_steps - 1 :]
        span, self._starts = slice(starts[0], starts[-1]), starts - starts[0]
        keys = np.column_stack(store.keys(span)) if store.schema.in_steps else np.zeros((0, 2))
        values = store.features[span]
        self._block = Block(values, values, store.date[span], keys)
        self._features, self._store, self._first = features, store, span.start

    def columns_returned(self, call: FrameFunction) -> list[Any]:
        return list(call.result(call.with_history(self._block)).columns)

    def check(self, call: FrameFunction, outputs: list[str]) -> None:
        rows, (values, _, days, keys) = call.with_history(self._block), self._block
        whole = call.values(rows)
        known = np.where(np.isfinite(whole), whole, np.nan)
        size = np.fmax.reduce(known, 0, initial=-np.inf) - np.fmin.reduce(known, 0, initial=np.inf)

        def require_same(found: np.ndarray, first: int, fault: str) -> None:
            wanted, found = (
                known[first : first + len(found)],
                np.where(np.isinf(found), np.nan, found),
            )
            is_off = np.abs(found - wanted) > _TOLERANCE * (np.abs(wanted) + 1e-3 * size)
            for row, column in np.argwhere(is_off | (np.isnan(found) != np.isnan(wanted)))[-1:]:
                place = self._store.key_frame(np.array([self._first + first + row])).row(
                    0, named=True
                )
                raise SettingsError(
                    f"your function {self._features.name!r} {fault}: at "
                    f"{', '.join(f'{name} {value}' for name, value in place.items())}, "
                    f"{outputs[column]!r} is {wanted[row, column]:.7g} on the whole table, and "
                    f"would be served as {found[row, column]:.7g}"
                )

        stops = [slice(*self._starts[step : step + 2]) for step in self._stops(rows)]
        for step in stops:
            require_same(call.values(rows[: step.stop]), 0, "looks ahead")
        for step in stops:
            call.state = call.trailing(rows[: step.start]) if step.start else rows[:0]
            served = call(Block(values[step], values[step], days[step], keys[step]))
            require_same(served, step.start, f"needs more history than {self._features.history}")

    def _stops(self, rows: np.ndarray) -> np.ndarray:
        """Steps from all over, and those where faults hide: missing values, and days' edges."""
        rng, starts, days = np.random.default_rng(0), self._starts[:-1], self._block.days
        has_gap = np.logical_or.reduceat(np.isnan(rows).any(axis=1), starts)
        is_new_day = np.append(True, np.diff(days[starts]) != 0)
        grows = np.append(False, np.diff(self._starts, 2) > 0)
        kinds = (np.ones(len(starts), bool), has_gap, is_new_day, np.roll(is_new_day, -1), grows)
        counts = (_N_STOPS, 4, 2, 2, 4)
        chosen = [
            rng.permutation(np.flatnonzero(k))[:n] for k, n in zip(kinds, counts, strict=True)
        ]
        return np.unique(np.concatenate([*chosen, [len(starts) - 1]]))
