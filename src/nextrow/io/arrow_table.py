"""Tables that arrive typed: parquet, feather and data frames."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from nextrow.engine.errors import DataError
from nextrow.io.table import Batch, Table, Wanted

_BATCH_CELLS = 4_000_000


class ArrowTable(Table):
    def __init__(
        self,
        name: str,
        header: list[str],
        n_rows: int,
        read: Callable[[list[str], int], Iterable[Any]],
    ) -> None:
        """`read(columns, batch_size)` gives Arrow record batches."""
        super().__init__(name, header)
        self._stored_names = dict(zip(self.columns, header, strict=True))
        self.n_rows, self._read = n_rows, read

    def _raw_batches(self, wanted: Wanted, matrix: Sequence[str]) -> Iterator[Batch]:
        stored, size = [self._stored_names[c] for c in wanted], _BATCH_CELLS // len(wanted)
        n_done = 0
        try:
            for part in self._read(stored, size):
                for start in range(0, len(part), size):
                    piece = part.select(stored).slice(start, size)
                    lines = np.arange(len(piece)) + n_done + 1
                    n_done += len(piece)
                    # A frame made in one go keeps all its columns alive while any one is kept.
                    frame = pl.DataFrame([*map(pl.Series, wanted, piece.columns)])
                    yield Batch(frame, lines, n_done / self.n_rows)
                # Arrow's allocator would otherwise keep about twice the table for good.
                pa.default_memory_pool().release_unused()
        except (pa.ArrowException, OSError) as error:
            raise _damaged(self.name, error) from None


def parquet_table(path: Path) -> ArrowTable:
    def read(columns: list[str], size: int) -> Iterator[Any]:
        # The file is open only while it is read, as a folder may hold thousands.
        with pq.ParquetFile(path, buffer_size=1 << 18, pre_buffer=False) as file:
            yield from file.iter_batches(size, columns=columns)

    try:
        with pq.ParquetFile(path) as file:
            return ArrowTable(str(path), file.schema_arrow.names, file.metadata.num_rows, read)
    except (pa.ArrowException, OSError) as error:
        raise _damaged(str(path), error) from None


def feather_table(path: Path) -> Table:
    try:
        file = pa.ipc.open_file(pa.OSFile(str(path)))
        n_rows = pl.scan_ipc(path).select(pl.len()).collect().item()
    except (pa.ArrowException, OSError, pl.exceptions.PolarsError) as error:
        raise _damaged(str(path), error) from None
    return ArrowTable(
        str(path),
        file.schema.names,
        n_rows,
        lambda columns, size: map(file.get_batch, range(file.num_record_batches)),
    )


def frame_as_arrow(frame: Any) -> Any:
    """A pandas or polars frame as an Arrow table. An index of dates or names becomes columns."""
    if isinstance(frame, pl.DataFrame):
        return frame.to_arrow()
    columns = [(str(name), values) for name, values in frame.items()]
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if name not in frame.columns and (name is not None or values.dtype.kind not in "iu"):
            columns.insert(level, (str(name or ""), values))

    def as_arrow(values: Any) -> Any:
        if hasattr(values.dtype, "freq"):
            values = values.array.to_timestamp()
        elif hasattr(values.dtype, "fill_value"):
            values = np.asarray(values)
        # A column of objects may mix numbers with text, which is then found by row.
        return pa.array(values.astype("string") if values.dtype == object else values)

    return pa.table([as_arrow(values) for _, values in columns], [name for name, _ in columns])


def memory_table(name: str, table: Any) -> Table:
    return ArrowTable(name, table.column_names, len(table), lambda columns, size: [table])


def _damaged(name: str, error: Exception) -> DataError:
    return DataError(f"{name}: the file is damaged or cut short ({error})")
