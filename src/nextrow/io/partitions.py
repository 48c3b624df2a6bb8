"""A folder of parquet files, read as one table."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from nextrow.engine.columns import column_key, some_of
from nextrow.engine.errors import DataError
from nextrow.io.arrow_table import parquet_table
from nextrow.io.table import PARQUET_SUFFIXES, Batch, Table, Wanted, natural_order

_PARTITION = r"(\w+)=(.+)"


def partition_files(folder: Path) -> list[Path]:
    """In order, with 10 after 9. In a competition's whole folder, train.parquet is the data."""
    root, files = folder / "train.parquet" if (folder / "train.parquet").exists() else folder, []
    if root.is_file():
        return [root]
    for parent, folders, names in os.walk(root, onerror=_raise, followlinks=True):
        folders[:] = filter(_is_data, folders)
        paths = (Path(parent, name) for name in filter(_is_data, names))
        found = [path for path in paths if path.suffix.lower() in PARQUET_SUFFIXES]
        if not found and not folders and re.fullmatch(_PARTITION, Path(parent).name):
            raise DataError(f"{parent}: a partition with no parquet file; is it fully copied?")
        files += found
    if not files:
        raise DataError(f"{folder}: a folder with no parquet files, and not a table")
    return sorted(files, key=lambda file: natural_order(str(file)))


def _is_data(name: str) -> bool:
    return not name.startswith((".", "_"))


def _raise(error: OSError) -> None:
    raise error


class PartitionedTable(Table):
    """A folder such as `date_id=3` stands for a column, in the files that lack it."""

    def __init__(self, folder: Path) -> None:
        files = partition_files(folder)
        self._parts = [parquet_table(file) for file in files]
        self._ends = np.cumsum([part.n_rows for part in self._parts])
        self._folder_values = [
            {
                match[1]: match[2]
                for name in file.relative_to(folder).parts[:-1]
                if (match := re.fullmatch(_PARTITION, name)) and not part.find(match[1])
            }
            for file, part in zip(files, self._parts, strict=True)
        ]
        first, *others = (
            [*part.columns, *values]
            for part, values in zip(self._parts, self._folder_values, strict=True)
        )
        for part, columns in zip(self._parts[1:], others, strict=True):
            if odd := sorted(set(map(column_key, first)) ^ set(map(column_key, columns))):
                raise part.error(
                    f"it and {files[0]} differ in the columns {some_of(odd)}; a folder must hold "
                    "the parts of one table"
                )
        super().__init__(str(folder), first)

    def error(self, cause: str, line: int | None = None, column: str = "") -> DataError:
        if not line:
            return super().error(cause, line, column)
        part, row = self._locate(line)
        return part.error(cause, row, column)

    def place(self, line: int) -> str:
        part, row = self._locate(line)
        return f"{part.name}, row {row}"

    def _locate(self, line: int) -> tuple[Table, int]:
        i = int(np.searchsorted(self._ends, line))
        return self._parts[i], int(line - self._ends[i] + self._parts[i].n_rows)

    def _raw_batches(self, wanted: Wanted, matrix: Sequence[str]) -> Iterator[Batch]:
        for part, values, end in zip(self._parts, self._folder_values, self._ends, strict=True):
            spellings = {found: column for column in wanted if (found := part.find(column))}
            given = {column_key(name): value for name, value in values.items()}
            constants = [
                pl.lit(int(value) if value.isdecimal() else value).alias(column)
                for column in wanted
                if (value := given.get(column_key(column)))
            ]
            for frame, lines, *_ in part._raw_batches(dict.fromkeys(spellings), ()):
                lines = lines + end - part.n_rows
                frame = frame.rename(spellings).with_columns(constants)
                yield Batch(frame, lines, lines[-1] / self._ends[-1])
