"""The simulator: a day store as the steps that a model meets, and the labels revealed to it.

Training, warming, replay, predictions and updates all walk a store through here, so they agree
on what is known when. A single row is a step of one.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from nextrow.datasets.store import DayStore, release
from nextrow.engine.columns import column_key
from nextrow.engine.reveal import Reveal

_RUN_ROWS = 1 << 14


class Calendar(Protocol):
    """Rows in time order, such as a day store's: where steps and days start, and then the end."""

    @property
    def step_starts(self) -> np.ndarray: ...

    @property
    def day_starts(self) -> np.ndarray: ...


class Step(NamedTuple):
    """Rows to answer, and the earlier rows whose labels are revealed just before them.

    `revealed` is None where no labels are due, and empty where the store has none that old.
    """

    rows: slice
    revealed: slice | None


class Labels(NamedTuple):
    """One reveal, as the arguments of `BatchStream.learn`. `date` is the day of its rows."""

    time: np.ndarray
    symbol: np.ndarray
    values: np.ndarray
    date: int | None


def each_step(store: DayStore, rows: slice) -> Iterator[Step]:
    """Every step that these rows touch, whole."""
    if not store.schema.in_steps:
        return (Step(slice(row, row + 1), None) for row in range(rows.start, rows.stop))
    return with_reveals(store, store.schema.reveal, _touched(store.step_starts, rows))


def each_run(store: DayStore, rows: slice, labelled: bool = True) -> Iterator[Step]:
    """The same steps, joined into runs that no reveal and no day's end cuts.

    Single rows come in chunks. Without `labelled`, nothing is revealed, so runs are longer.
    """
    reveal = store.schema.reveal if labelled else None
    if not store.schema.in_steps:
        starts = [*range(rows.start, rows.stop, _RUN_ROWS), rows.stop]
    elif reveal and reveal.unit == "steps":
        starts = _touched(store.step_starts, rows)
    else:
        steps, days = _touched(store.step_starts, rows), _touched(store.day_starts, rows)
        starts = steps and [steps[0], *days[1:-1], steps[-1]]
    if reveal and store.schema.in_steps:
        return with_reveals(store, reveal, starts)
    return (Step(slice(*pair), None) for pair in pairwise(starts))


def labels_of(store: DayStore, revealed: slice, names: Sequence[str] = ()) -> Labels:
    """`names` picks the labels, by default all that are shown. One that the store lacks is NaN."""
    known = [*map(column_key, store.schema.labels)]
    shown = store.returns if store.shown is None else store.shown[:, None]
    values = np.full((revealed.stop - revealed.start, len(names or known)), np.nan)
    for j, name in enumerate(map(column_key, names or known)):
        if name in known:
            values[:, j] = shown[revealed, known.index(name)]
    release(shown[revealed])
    date = int(store.date[revealed.start]) if len(values) else None
    return Labels(*store.keys(revealed), values, date)


def _touched(starts: np.ndarray, rows: slice) -> list[int]:
    """The starts of the groups that these rows touch, and the end of the last."""
    if rows.start >= rows.stop:
        return []
    first, last = np.searchsorted(starts, [rows.start + 1, rows.stop])
    return starts[first - 1 : last + 1].tolist()


def with_reveals(rows: Calendar, reveal: Reveal | None, starts: list[int]) -> Iterator[Step]:
    """The runs from each of `starts` to the next, with the labels that are due before them."""
    units = rows.step_starts if reveal and reveal.unit == "steps" else rows.day_starts
    for (start, stop), place in zip(pairwise(starts), units.searchsorted(starts), strict=False):
        revealed = None
        if reveal and units[place] == start:
            due = place - reveal.n
            revealed = slice(*units[due : due + 2].tolist()) if due >= 0 else slice(0, 0)
        yield Step(slice(start, stop), revealed)
