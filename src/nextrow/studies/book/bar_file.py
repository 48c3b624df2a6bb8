"""A study's bars lie in a scratch file, from which each process reads a few thousand at a time."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from nextrow.io.writing import write_table


class BarFile(NamedTuple):
    path: Path

    @classmethod
    def write(cls, folder: Path, frames: Iterable[pl.DataFrame]) -> "BarFile":
        # The format allows a column only one list of categories.
        as_text = pl.selectors.categorical().cast(pl.String)
        write_table(path := folder / "bars.feather", (f.with_columns(as_text) for f in frames))
        return cls(path)

    @property
    def schema(self) -> pl.Schema:
        return pl.Schema(self._reader().schema)

    def frames(self, names: list[str] | None = None) -> Iterator[tuple[int, pl.DataFrame]]:
        """The position of each batch's first bar, and these columns of it."""
        for first, batch in self._batches():
            yield first, pl.DataFrame(batch.select(names) if names else batch)

    def matrices(self, names: list[str], rows: np.ndarray) -> Iterator[np.ndarray]:
        """These columns of these bars, whose positions are in order, as float32."""
        for first, batch in self._batches():
            low, high = rows.searchsorted([first, first + len(batch)])
            if low < high:
                chosen = pl.DataFrame(batch.select(names).take(rows[low:high] - first))
                yield chosen.cast(pl.Float32).to_numpy(order="c")

    def _batches(self) -> Iterator[tuple[int, pa.RecordBatch]]:
        first = 0
        for number in range(self._reader().num_record_batches):
            # Each gets a mapping of its own, so that its pages leave memory with it.
            batch = self._reader().get_batch(number)
            yield first, batch
            first += len(batch)

    def _reader(self) -> pa.ipc.RecordBatchFileReader:
        return pa.ipc.open_file(pa.memory_map(str(self.path)))
