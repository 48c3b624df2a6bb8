"""What an API may show of some steps. A competition's `frames` function gives it its shape."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from nextrow.competitions.files import Files
from nextrow.datasets.schema import EQUAL_WEIGHTS
from nextrow.datasets.steps import labels_of
from nextrow.datasets.store import DayStore


@dataclass(frozen=True)
class Shown:
    """A run of steps, and the labels that are revealed just before the first of them.

    Attributes
    ----------
    store : DayStore
    rows, revealed : slice
        The steps' rows, and those whose labels are revealed. The second is None if none are due.
    first_row : int
        Where the replay began, for an API whose ids start from 0.
    is_scored : bool
        False on the days that only warm a script up.
    """

    store: DayStore
    rows: slice
    revealed: slice | None
    first_row: int
    is_scored: bool
    files: Files

    def table(self) -> pl.DataFrame:
        """The steps' keys, weight and features, under the data's own names."""
        store, table = self.store, self.store.key_frame(self.rows)
        if store.schema.weight != EQUAL_WEIGHTS:
            table = table.with_columns(
                pl.Series(store.schema.weight, store.weight[self.rows].copy())
            )
        return table.with_columns(self.features())

    def features(self) -> list[pl.Series]:
        """They are copies, so that no frame leads back to the store and its labels."""
        schema, columns = self.store.schema, self.store.features[self.rows].T.copy()
        pairs = zip(schema.features, columns, strict=True)
        numbers = [pl.Series(*pair, nan_to_null=True) for pair in pairs]
        return [
            pl.Series(s.name, texts).gather(s.cast(pl.UInt32))
            if (texts := schema.categories.get(s.name))
            else s
            for s in numbers
        ]

    def labels(self, names: Sequence[str]) -> pl.DataFrame:
        """The keys and these labels of the revealed rows. It is empty if there are none."""
        rows = self.revealed or slice(0, 0)
        pairs = zip(names, labels_of(self.store, rows, names).values.T, strict=True)
        labels = (pl.Series(*pair, nan_to_null=True) for pair in pairs)
        return self.store.key_frame(rows).with_columns(labels)

    def each_step(self, *frames: Any) -> Iterator[tuple[Any, ...]]:
        """Cut frames that have a line for each of the rows into those of each step."""
        starts = np.arange(self.rows.start, self.rows.stop + 1)
        if self.store.schema.in_steps:
            first, last = self.store.step_starts.searchsorted([self.rows.start, self.rows.stop])
            starts = self.store.step_starts[first : last + 1]
        for start, stop in pairwise((starts - self.rows.start).tolist()):
            yield tuple(
                frame.slice(start, stop - start)
                if isinstance(frame, pl.DataFrame)
                else frame.iloc[start:stop].reset_index(drop=True)
                for frame in frames
            )
