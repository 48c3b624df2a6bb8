"""What a machine remembers of each symbol."""

from __future__ import annotations

from typing import Any

import numpy as np

from .columns import N_SYMBOLS
from .errors import NextrowError
from .panel import SLOT, SYMBOL, TIME


class Symbols:
    """A line of state for each symbol, made when it first appears and kept while it is away.

    Rows that name no symbol all use the first line.
    """

    def __init__(self, first_state: np.ndarray) -> None:
        self._first_state, self._n_seen = first_state, 0
        self._slots = np.zeros(0, np.int64)
        self.states = first_state[None].copy()

    @property
    def any_seen(self) -> bool:
        return self._n_seen > 0

    def keys(self, time: Any, symbol: Any) -> np.ndarray:
        """The lines of keys that the kernel reads."""
        keys = np.empty((len(symbol), 3), np.int64)
        keys[:, TIME], keys[:, SYMBOL], keys[:, SLOT] = time, symbol, self._slots_of(symbol)
        return keys

    def show_labels(self, columns: slice, time: Any, symbol: Any, labels: np.ndarray) -> None:
        """Keep each symbol's mean labels of a day, then its last. Absent symbols have none."""
        slots, order = self._slots_of(symbol), np.asarray(time).argsort(kind="stable")
        table, n_labels = self.states[:, columns], labels.shape[1]
        # Kaggle's lags are float32, so training must not see more digits than that.
        labels = np.where(np.isfinite(labels), labels, np.nan).astype(np.float32)
        table[:] = np.nan
        for j, column in enumerate(labels.T):
            known = ~np.isnan(column)
            count = np.bincount(slots[known], minlength=len(table))
            total = np.bincount(slots[known], column[known], len(table))
            table[:, j] = total / np.where(count, count, np.nan)
        present, latest = np.unique(slots[order[::-1]], return_index=True)
        table[present, n_labels:] = labels[order[::-1][latest]]

    def _slots_of(self, symbol: Any) -> np.ndarray:
        if not len(self._slots):
            self._slots = np.full(N_SYMBOLS, -1, np.int64)
        ids = np.asarray(symbol)
        if ids.dtype.kind not in "iu" or (len(ids) and not 0 <= ids.min() <= ids.max() < N_SYMBOLS):
            for bad in ids[~((ids >= 0) & (ids < N_SYMBOLS) & (ids == np.floor(ids)))][:1]:
                raise NextrowError(
                    f"the symbol is {bad}; it must be a whole number from 0 to {N_SYMBOLS - 1}"
                )
            ids = ids.astype(np.int64)
        slots = self._slots[ids]
        if len(slots) == 0 or slots.min() >= 0:
            return slots
        new = np.unique(ids[slots < 0])
        self._slots[new] = self._n_seen + np.arange(len(new))
        self._n_seen += len(new)
        if self._n_seen > len(self.states):
            n_added = max(self._n_seen - len(self.states), len(self.states) // 4)
            self.states = np.concatenate([self.states, np.tile(self._first_state, (n_added, 1))])
        return self._slots[ids]
