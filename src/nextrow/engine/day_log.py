"""A day's rows, kept until their labels arrive."""

from __future__ import annotations

from typing import Any, Iterator

import numpy as np

_BLOCK_ROWS = 2048


class DayLog:
    """Its blocks are used again each day: fresh memory would cost a third of a step's time."""

    def __init__(self, width: int) -> None:
        self._width, self._n_rows = width, 0
        self._blocks: list[tuple[np.ndarray, np.ndarray]] = []

    def add(self, time: Any, symbol: Any, weight: Any, outputs: np.ndarray) -> None:
        facts = np.empty((len(outputs), 3))
        facts[:, 0], facts[:, 1], facts[:, 2] = time, symbol, weight
        while len(facts):
            block, first = divmod(self._n_rows, _BLOCK_ROWS)
            if block == len(self._blocks):
                empty = np.empty((_BLOCK_ROWS, 3)), np.empty((_BLOCK_ROWS, self._width), np.float32)
                self._blocks.append(empty)
            n = min(len(facts), _BLOCK_ROWS - first)
            kept_facts, kept_outputs = self._blocks[block]
            kept_facts[first : first + n], kept_outputs[first : first + n] = facts[:n], outputs[:n]
            facts, outputs, self._n_rows = facts[n:], outputs[n:], self._n_rows + n

    def parts(self) -> Iterator[tuple[np.ndarray, ...]]:
        """(time, symbol, weight, outputs), a block at a time."""
        for start, (facts, outputs) in zip(range(0, self._n_rows, _BLOCK_ROWS), self._blocks):
            n = self._n_rows - start
            yield (*facts[:n].T, outputs[:n])

    def clear(self) -> None:
        self._n_rows = 0
