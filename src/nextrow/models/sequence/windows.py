"""Cut rows into batches in which each symbol goes on from where the batch before left it.

Rows stay a flat table, with no padding. A `Window` tells a recurrent layer which row comes before
which, and tells attention which rows share a time step.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nextrow.engine.lanes import Lanes, run_starts
from nextrow.models.learner import RowKeys

# The order is worked out for so many rows at a time, and they fit the system's cache of a file.
_PART_ROWS = 1 << 20


class Reach(NamedTuple):
    """What a net's answer for a row depends on, beside that row."""

    along: bool
    across: bool
    restarts: bool


class Memory:
    """The states that recurrent layers leave, for each lane: a symbol, or one day of a symbol."""

    def __init__(self, n_lanes: int) -> None:
        self._n_lanes = n_lanes
        self._tables: dict[int, np.ndarray] = {}

    def table(self, layer: int, d_state: int) -> np.ndarray:
        if layer not in self._tables:
            self._tables[layer] = np.zeros((self._n_lanes, d_state), np.float32)
        return self._tables[layer]


@dataclass(frozen=True)
class Window:
    """The rows of one batch. Each lane's are in time order, and each step's lie side by side."""

    rows: np.ndarray
    lane: np.ndarray
    step: np.ndarray
    memory: Memory

    @cached_property
    def lanes(self) -> Lanes:
        return Lanes(self.lane)

    @cached_property
    def packing(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As Torch packs sequences: the rows' order, the lanes' order, and each position's size."""
        lanes = self.lanes
        longest_first = np.argsort(-lanes.lengths, kind="stable")
        rank = np.repeat(np.argsort(longest_first), lanes.lengths)
        position = _places_in_runs(lanes.lengths)
        return lanes.rows[np.lexsort((rank, position))], longest_first, np.bincount(position)

    def recall(self, layer: int, d_state: int) -> np.ndarray:
        """The state that each lane starts this batch in. Layers are numbered as they are called."""
        return self.memory.table(layer, d_state)[self.lanes.names]

    def remember(self, layer: int, states: np.ndarray) -> None:
        self.memory.table(layer, states.shape[1])[self.lanes.names] = states


def grid_window(n_symbols: int, n_steps: int) -> Window:
    """All symbols at every step, step after step, with nothing before them."""
    step, symbol = np.divmod(rows := np.arange(n_symbols * n_steps), n_symbols)
    return Window(rows, symbol, step, Memory(n_symbols))


def windows(
    keys: RowKeys, reach: Reach, n_rows: int, n_steps: int, rng: np.random.Generator
) -> Iterator[Window]:
    """Every row once, in batches of about `n_rows` that go `n_steps` along each lane.

    What must stay together is a *run*: a lane, or with attention all lanes of the same days. Runs
    are shuffled and laid end to end on a few tracks, and each batch takes the next piece of each.
    """
    carries = reach.along and not reach.restarts
    symbols = np.unique(keys.symbol)
    memory = Memory(len(symbols))
    for rows in _parts(keys.day, None if carries else rng):
        step, lane = keys.step[rows], np.searchsorted(symbols, keys.symbol[rows])
        stretch = np.zeros(len(rows), np.int64)
        if not carries:
            stretch = _numbered(keys.day[rows] if reach.along else step)
            lane = np.unique(stretch * len(symbols) + lane, return_inverse=True)[1]
            memory = Memory(lane.max() + 1)
        if reach.across:
            run, position = stretch, _numbered(step)
            position -= position[run_starts(run)][run]
        else:
            run = np.unique(lane, return_inverse=True)[1]
            position = np.empty(len(rows), np.int64)
            position[np.argsort(run, kind="stable")] = _places_in_runs(np.bincount(run))
        lengths = np.zeros(run.max() + 1, np.int64)
        np.maximum.at(lengths, run, position + 1)
        n_tracks = max(1, round(n_rows / n_steps * lengths.sum() / len(rows)))
        wave = _starts_on_tracks(lengths, n_tracks, rng)[run] + position
        order = np.argsort(wave, kind="stable")
        for batch in np.split(order, run_starts(wave[order] // n_steps)[1:]):
            yield Window(rows[batch], lane[batch], step[batch], memory)


def _parts(day: np.ndarray, rng: np.random.Generator | None) -> Iterator[np.ndarray]:
    """The rows of some whole days, in time order. With `rng`, the days come from all over."""
    starts = run_starts(day)
    sizes = np.diff(starts, append=len(day))
    order = rng.permutation(len(starts)) if rng else np.arange(len(starts))
    n_parts = -(-len(day) // _PART_ROWS)
    part = (sizes[order].cumsum() - sizes[order]) * n_parts // len(day)
    for days in map(np.sort, np.split(order, run_starts(part)[1:])):
        yield np.repeat(starts[days], sizes[days]) + _places_in_runs(sizes[days])


def _starts_on_tracks(lengths: np.ndarray, n_tracks: int, rng: np.random.Generator) -> np.ndarray:
    order, starts = rng.permutation(len(lengths)), np.empty_like(lengths)
    before = lengths[order].cumsum() - lengths[order]
    track = _numbered((2 * before + lengths[order]) * n_tracks // (2 * lengths.sum()))
    starts[order] = before - before[run_starts(track)][track]
    return starts


def _numbered(values: np.ndarray) -> np.ndarray:
    """For each value, the number of its run of equal ones."""
    return np.append(0, values[1:] != values[:-1]).cumsum()


def _places_in_runs(lengths: np.ndarray) -> np.ndarray:
    return np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
