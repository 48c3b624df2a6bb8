"""Tables that arrive typed: parquet, feather and data frames.

PyArrow reads the files, since Polars holds a parquet file's whole row group in memory.
"""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from nextrow.io.table import Batch, Table, Wanted

_BATCH_CELLS = 4_000_000
_DAMAGE = (pa.ArrowException, OSError, pl.exceptions.PolarsError)

# The column names, the number of rows, and a function from columns and a size to record batches.
Opened = tuple[list[str], int, Callable[[list[str], int], Iterable[Any]]]


class ArrowTable(Table):
    def __init__(self, name: str, open_source: Callable[[], Opened]) -> None:
        self.name = name
        try:
            header, self._n_rows, self._read = open_source()
        except _DAMAGE as error:
            raise self.damaged(error) from None
        super().__init__(name, header)
        self._stored_names = dict(zip(self.columns, header, strict=True))

    def _raw_batches(self, wanted: Wanted) -> Iterator[Batch]:
        stored, size = [self._stored_names[c] for c in wanted], _BATCH_CELLS // len(wanted)
        n_done = 0
        try:
            for part in self._read(stored, size):
                for start in range(0, len(part), size):
                    piece = part.select(stored).slice(start, size)
                    lines, n_done = np.arange(len(piece)) + n_done + 1, n_done + len(piece)
                    # A frame made in one go keeps all its columns alive while any one is kept.
                    frame = pl.DataFrame([*map(pl.Series, wanted, piece.columns)])
                    yield Batch(frame, lines, n_done / self._n_rows)
                # Arrow's allocator would otherwise keep about twice the table for good.
                pa.default_memory_pool().release_unused()
        except _DAMAGE as error:
            raise self.damaged(error) from None


def open_parquet(path: Path) -> Opened:
    def read(columns: list[str], size: int) -> Iterator[Any]:
        # The file is open only while it is read, as a folder may hold thousands.
        with pq.ParquetFile(path, buffer_size=1 << 18, pre_buffer=False) as file:
            yield from file.iter_batches(size, columns=columns)

    with pq.ParquetFile(path) as file:
        return file.schema_arrow.names, file.metadata.num_rows, read


def open_feather(path: Path) -> Opened:
    file = pa.ipc.open_file(pa.OSFile(str(path)))
    n_rows = pl.scan_ipc(path, glob=False).select(pl.len()).collect().item()
    return file.schema.names, n_rows, lambda *_: map(file.get_batch, range(file.num_record_batches))


def memory_table(name: str, table: Any) -> Table:
    return ArrowTable(name, lambda: (table.column_names, len(table), lambda *_: [table]))


def frame_as_arrow(frame: Any) -> Any:
    """A pandas or Polars frame as an Arrow table. An index of dates or names becomes columns."""
    if isinstance(frame, pl.DataFrame):
        return frame.to_arrow()
    columns = [(str(name), values) for name, values in frame.items()]
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if name not in frame.columns and (name is not None or values.dtype.kind not in "iu"):
            columns.insert(level, (str(name or ""), values))
    return pa.table([_as_arrow(values) for _, values in columns], [name for name, _ in columns])


def _as_arrow(values: Any) -> Any:
    if hasattr(values.dtype, "freq"):
        return pa.array(values.array.to_timestamp())
    values = np.asarray(values) if hasattr(values.dtype, "fill_value") else values
    # A column of objects may mix numbers with text, which is then found by row.
    return pa.array(values.astype("string") if values.dtype == object else values)
