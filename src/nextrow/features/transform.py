"""The transform contract.

A transform is fitted to a small engine program. That program is its only implementation: the
same kernel prepares the training rows and serves the live ones.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nextrow.engine.columns import column_key, some_of
from nextrow.engine.errors import NextrowError
from nextrow.engine.program import Program
from nextrow.settings import Kinded


class Step(NamedTuple):
    """A fitted transform, and the names of its outputs."""

    program: Program
    names: list[str]


@dataclass
class Inputs:
    """All that a transform may be fitted on: a sample of the training rows."""

    names: list[str]
    resp: np.ndarray
    _compute_values: Callable[[], np.ndarray]

    @cached_property
    def values(self) -> np.ndarray:
        """(n, n_inputs), as the earlier transforms left them."""
        return self._compute_values()

    def has(self, names: Sequence[str]) -> bool:
        return set(map(column_key, names)) <= set(map(column_key, self.names))

    def places(self, names: Sequence[str] | None) -> list[int]:
        """Where these columns are. None stands for all."""
        keys = [column_key(name) for name in self.names]
        if missing := [name for name in names or () if column_key(name) not in keys]:
            raise NextrowError(f"a transform needs {some_of(missing)}, which the data lacks")
        return (
            list(range(len(keys))) if names is None else [keys.index(column_key(n)) for n in names]
        )


class Transform(Kinded):
    @abstractmethod
    def fit(self, inputs: Inputs) -> Step: ...
