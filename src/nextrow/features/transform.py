"""The transform contract.

A transform is fitted to a small engine program. That program is its only implementation: the
same kernel prepares the training rows and serves the live ones.
"""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from nextrow.datasets.schema import Schema
from nextrow.datasets.store import DayStore
from nextrow.engine.columns import column_key, some_of
from nextrow.engine.errors import NextrowError
from nextrow.engine.program import INPUT, Program
from nextrow.settings import Kinded


class Column(NamedTuple):
    """An input of a model. With `n_codes`, it holds whole numbers below that, for an embedding."""

    name: str
    n_codes: int = 0


class FittedTransform(NamedTuple):
    """A fitted transform, and its outputs."""

    program: Program
    columns: list[Column]


def places_of(names: Sequence[str], columns: Sequence[Column]) -> list[int]:
    keys = [column_key(column.name) for column in columns]
    if missing := [name for name in names if column_key(name) not in keys]:
        raise NextrowError(f"the config names {some_of(missing)}, which the data lacks")
    return [keys.index(column_key(name)) for name in names]


@dataclass
class Inputs:
    """All that a transform may be fitted on: a sample of the training rows."""

    columns: list[Column]
    _compute_values: Callable[[], np.ndarray]
    store: DayStore
    rows: np.ndarray  # the training rows; no others may be looked at but earlier ones
    n_own: int  # how many of the first columns are the data's features, or formulas of them
    is_raw: bool = False  # whether no transform has come before

    @property
    def schema(self) -> Schema:
        return self.store.schema

    @cached_property
    def values(self) -> np.ndarray:
        """(n, n_columns), as the earlier transforms left them."""
        return self._compute_values()

    def places(self, names: Sequence[str] | None = None) -> list[int]:
        """Where these columns are. None stands for all that do not hold codes.

        A name with `*`, `?` or `[` that no column has is a pattern for those that match it.
        """
        if names is None:
            return [j for j, column in enumerate(self.columns) if not column.n_codes]
        keys, places = [column_key(column.name) for column in self.columns], []
        for name in names:
            key = column_key(name)
            matches = [j for j in self.places() if key not in keys and fnmatchcase(keys[j], key)]
            places += matches or places_of([name], self.columns)
        return places

    def quantiles(self, shares: Sequence[float] | np.ndarray, places: list[int]) -> np.ndarray:
        """(n_shares, n_places), of the known values. One sort is far quicker than nanquantile."""
        ordered = np.sort(np.ascontiguousarray(self.values[:, places].T), axis=1)
        last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=1) - 1, 0)
        exact, columns = np.outer(shares, last), np.arange(len(places))
        low, high = (ordered[columns, pick(exact).astype(int)] for pick in (np.floor, np.ceil))
        return np.nan_to_num(low + (high.astype(np.float64) - low) * (exact % 1))

    def statistic(self, function: Callable[..., np.ndarray], places: list[int]) -> np.ndarray:
        """A function such as `np.nanmean` down each column. A column with no values gives 0."""
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            return np.nan_to_num(function(self.values[:, places].astype(np.float64), axis=0))


class Transform(Kinded):
    needs_batches: ClassVar[bool] = False

    @property
    def raw_inputs(self) -> Sequence[str]:
        """Names or patterns of the table's columns that it reads, whether features or not."""
        return ()

    @abstractmethod
    def fit(self, inputs: Inputs) -> FittedTransform: ...


class ColumnTransform(Transform):
    """A transform that maps each of `columns`, by default all, to one new value.

    With `append` the new values are added to the row; otherwise they replace the old.
    """

    columns: tuple[str, ...] | None = None
    append: bool = False

    @abstractmethod
    def _map(self, program: Program, source: int, inputs: Inputs, places: list[int]) -> int:
        """Add the nodes that map `source`, which holds the columns at `places`."""

    def fit(self, inputs: Inputs) -> FittedTransform:
        d_in, places = len(inputs.columns), self._places(inputs)
        program, is_all = Program(d_in), places == list(range(d_in))
        if not places:  # every column holds codes
            return FittedTransform(program, inputs.columns)
        mapped = self._map(program, INPUT if is_all else program.take(places), inputs, places)
        if self.append:
            program.add("concat", INPUT, mapped)
            added = [Column(f"{self._label}({inputs.columns[j].name})") for j in places]
            return FittedTransform(program, inputs.columns + added)
        if not is_all:
            order = np.arange(d_in)
            order[places] = d_in + np.arange(len(places))
            program.take(order, program.add("concat", INPUT, mapped))
        return FittedTransform(program, inputs.columns)

    def _places(self, inputs: Inputs) -> list[int]:
        return inputs.places(self.columns)

    @property
    def _label(self) -> str:
        return self.kind
