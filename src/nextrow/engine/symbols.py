"""What a machine remembers of each symbol."""

from __future__ import annotations

from typing import Any

import numpy as np

from .columns import MOST_SYMBOL
from .errors import NextrowError
from .panel import SLOT, SYMBOL, TIME


class Symbols:
    """A line of state for each symbol, made when it first appears and kept while it is away.

    Rows that name no symbol all use the first line.
    """

    def __init__(self, first_state: np.ndarray) -> None:
        self._first_state, self._n_seen = first_state, 0
        # The symbols seen, in order, and their lines. The last stands above every real symbol.
        self._ids, self._slots = np.array([np.iinfo(np.int64).max], np.int64), np.zeros(1, np.int64)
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
        """Keep each symbol's mean labels of one reveal, then its last. Absent symbols have none."""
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
        ids = np.asarray(symbol)
        places = self._ids[:-1].searchsorted(ids)
        if (self._ids[places] != ids).any():
            self._add(np.unique(ids[self._ids[places] != ids]))
            places = self._ids.searchsorted(ids)
        return self._slots[places]

    def _add(self, new: np.ndarray) -> None:
        for bad in new[~((new >= 0) & (new <= MOST_SYMBOL) & (new == np.floor(new)))][:1]:
            raise NextrowError(
                f"the symbol is {bad}; it must be text, or a whole number from 0 to {MOST_SYMBOL}"
            )
        places = self._ids.searchsorted(new)
        self._ids = np.insert(self._ids, places, new)
        self._slots = np.insert(self._slots, places, self._n_seen + np.arange(len(new)))
        self._n_seen += len(new)
        if self._n_seen > len(self.states):
            n_added = max(self._n_seen - len(self.states), len(self.states) // 4)
            self.states = np.concatenate([self.states, np.tile(self._first_state, (n_added, 1))])
