"""Answered rows, kept until their labels arrive."""

from __future__ import annotations

from collections import deque
from typing import Any, Iterator

import numpy as np

_BLOCK_ROWS = 2048
_DATE, _TIME, _SYMBOL, _WEIGHT = range(4)


class _Block:
    def __init__(self, width: int) -> None:
        self.facts = np.empty((_BLOCK_ROWS, 4))
        self.values = np.empty((_BLOCK_ROWS, width), np.float32)
        self.start = self.stop = 0


class WaitingRows:
    """A queue in time order. Blocks are used again: fresh memory would cost a third of a step."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._blocks: deque[_Block] = deque()
        self._spare: list[_Block] = []

    def add(self, date: float, time: Any, symbol: Any, weight: Any, values: np.ndarray) -> None:
        facts = np.empty((len(values), 4))
        facts[:, _DATE], facts[:, _TIME] = date, time
        facts[:, _SYMBOL], facts[:, _WEIGHT] = symbol, weight
        while len(facts):
            if not self._blocks or self._blocks[-1].stop == _BLOCK_ROWS:
                self._blocks.append(self._spare.pop() if self._spare else _Block(self._width))
            block = self._blocks[-1]
            n = min(len(facts), _BLOCK_ROWS - block.stop)
            free = slice(block.stop, block.stop + n)
            block.facts[free], block.values[free], block.stop = facts[:n], values[:n], free.stop
            facts, values = facts[n:], values[n:]

    def labelled(
        self, date: float, time: np.ndarray, symbol: np.ndarray, label: np.ndarray, until: float
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Take out all rows up to time `until` of this day, and give those of the day itself.

        Yields (facts, values, label) a block at a time. A row's facts are its day, time, symbol and
        weight, and one that got no label has NaN. The arrays are valid until the next row is added.
        """
        # Complex numbers sort by their real part first, so each is a key of two parts.
        keys = time + 1j * symbol
        order = np.argsort(keys, kind="stable")
        for facts, values in self._take(date, until):
            first = np.searchsorted(facts[:, _DATE], date)
            facts, values = facts[first:], values[first:]
            if len(facts):
                wanted = facts[:, _TIME] + 1j * facts[:, _SYMBOL]
                found = order[np.searchsorted(keys, wanted, sorter=order).clip(max=len(keys) - 1)]
                known = np.where(keys[found] == wanted, label[found], np.nan)
                yield facts, values, known

    @property
    def first_date(self) -> float:
        """The day of the row that has waited longest, or infinity."""
        blocks = self._blocks
        return blocks[0].facts[blocks[0].start, _DATE] if blocks else np.inf

    def forget_before(self, date: float) -> None:
        for _ in self._take(date, -np.inf):
            pass

    def _take(self, date: float, until: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        while self._blocks:
            block = self._blocks[0]
            dates, times = block.facts[block.start : block.stop, : _TIME + 1].T
            n = int(np.count_nonzero((dates < date) | ((dates == date) & (times <= until))))
            taken = slice(block.start, block.start + n)
            block.start += n
            yield block.facts[taken], block.values[taken]
            if block.start < block.stop:
                return
            block.start = block.stop = 0
            self._spare.append(self._blocks.popleft())
