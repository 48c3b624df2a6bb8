"""Nodes that Python runs, such as a model that stays in its own library.

The kernel stops at such a node, Python fills in its values for all the rows in hand, and the
kernel goes on. A program with no such node never leaves the kernel.
"""

from __future__ import annotations

from typing import Any, ClassVar, NamedTuple

import numpy as np


class Block(NamedTuple):
    """Rows in time order: one row, or whole time steps. The arrays are only lent for the call.

    Attributes
    ----------
    inputs : (n, d_in) float32 array
        The values of the node that is read. The rows are not next to each other in memory.
    rows : (n, n_features) float64 array
        The program's own input, with all its digits.
    days : (n,) float64 array
    keys : (n, 3) int64 array
        Each row's `TIME`, `SYMBOL` and `SLOT`. It is empty when the rows came without keys.
    """

    inputs: np.ndarray
    rows: np.ndarray
    days: np.ndarray
    keys: np.ndarray


class Call:
    """One kind of such a node, which `program.CALLS` lists under the name of its operation.

    Each machine makes its own instance, as `kind(d_in, **values)`, where `values` are the node's
    arrays and settings.

    Attributes
    ----------
    ARRAYS, SETTINGS : dict
        The type of each value that the node stores.
    is_stateful : bool
        Whether it must see every row, answered or not.
    needs_keys : bool
        Whether it must have each row's time and symbol.
    least_rows : int
        How many rows it wants in one call, where there are that many in hand.
    state : object
        All that it remembers. A machine that takes over from another gets a deep copy, and a
        kernel a snapshot, so it may nest only arrays, plain values and the engine's own objects.
    """

    ARRAYS: ClassVar[dict[str, Any]] = {}
    SETTINGS: ClassVar[dict[str, Any]] = {}
    is_stateful = needs_keys = False
    least_rows = 0
    state: Any = None

    def __init__(self, d_in: int, **values: Any) -> None:
        pass

    @staticmethod
    def width(d_in: int, values: dict[str, Any]) -> int:
        """The number of its outputs, or 0 if the values, which may come from a file, do not fit."""
        raise NotImplementedError

    @classmethod
    def remembers(cls, values: dict[str, Any]) -> bool:
        """`is_stateful`, for a node that holds these values."""
        return cls.is_stateful

    @classmethod
    def reads_keys(cls, values: dict[str, Any]) -> bool:
        """`needs_keys`, for such a node."""
        return cls.needs_keys

    @staticmethod
    def runs_code(values: dict[str, Any]) -> bool:
        """Whether the values hold a user's code or pickle, and so may be opened only on trust."""
        return False

    @staticmethod
    def cost(values: dict[str, Any]) -> int:
        """Its time a row, as the number of weights that a dense layer reads in that time."""
        return 0

    def __call__(self, block: Block) -> np.ndarray:
        """The (n, width) outputs."""
        raise NotImplementedError

    @property
    def reads_labels(self) -> bool:
        """Whether it is to be shown labels."""
        return False

    def show_labels(self, keys: np.ndarray, labels: np.ndarray) -> None:
        """Take the labels that have just been revealed, with their rows' lines of keys."""
