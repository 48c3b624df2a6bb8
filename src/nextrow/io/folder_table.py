"""A folder of files, read as one table: parquet partitions, or a file for each stock."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from nextrow.engine.columns import column_key, natural_order, some_of
from nextrow.engine.errors import DataError
from nextrow.io.table import Batch, Table, Wanted

_PARTITION = re.compile(r"(\w+)=(.+)")
# Only the first kind that a folder has is read, so that notes may lie beside the data.
_KINDS = ("parquet|pq|parq", "csv|tsv", "feather|ftr|arrow|ipc", "xlsx|xlsm", "txt")
_ENDINGS = [re.compile(rf"(?i)\.({kind})(\.(gz|bz2|xz|zst|zip))?$") for kind in _KINDS]
_LINE_BITS = 40  # a row's place holds its file's number above these


def table_files(folder: Path) -> list[Path]:
    """In order, with 10 after 9. In a competition's whole folder, `train` is the data."""
    root = next((p for p in (folder / "train.parquet", folder / "train.csv") if p.exists()), folder)
    files = [root] if root.is_file() else []
    for parent, folders, names in os.walk(root, followlinks=True):
        folders[:], names = ([n for n in each if n[0] not in "._~"] for each in (folders, names))
        found = [Path(parent, name) for name in names if any(e.search(name) for e in _ENDINGS)]
        if not found and not folders and _PARTITION.fullmatch(Path(parent).name):
            raise DataError(f"{parent}: a partition with no parquet file; is it fully copied?")
        for name in folders:
            next(Path(parent, name).iterdir(), None)  # the walk would pass over an unreadable one
        files += found
    for ending in _ENDINGS:
        if chosen := [file for file in files if ending.search(file.name)]:
            return sorted(chosen, key=lambda file: natural_order(str(file)))
    raise DataError(f"{folder}: a folder with no parquet or CSV files, and not a table")


class FolderTable(Table):
    """A folder such as `date_id=3` stands for a column, in the files that lack it."""

    def __init__(self, folder: Path, open_file: Callable[[Path], Table]) -> None:
        self._files = table_files(folder)
        self._parts, self._constants = [*map(open_file, self._files)], []
        for file, part in zip(self._files, self._parts, strict=True):
            pairs = filter(None, map(_PARTITION.fullmatch, file.relative_to(folder).parts[:-1]))
            self._constants.append({column_key(m[1]): m[2] for m in pairs if not part.find(m[1])})
            first = [*self._parts[0].columns, *self._constants[0]]
            keys = {*map(column_key, part.columns), *self._constants[-1]}
            if odd := some_of(sorted(keys ^ set(map(column_key, first)))):
                cause = f"it and {self._files[0]} differ in the columns {odd}"
                raise part.error(f"{cause}; a folder must hold the parts of one table")
        self.decimal = min(part.decimal for part in self._parts)  # a comma, if any part has them
        self.unit = self._parts[0].unit
        super().__init__(str(folder), first)

    def file_names(self, lines: np.ndarray) -> pl.Series:
        """The name of each row's file, without its ending."""
        ending = next(ending for ending in _ENDINGS if ending.search(self._files[0].name))
        return pl.Series([ending.sub("", f.name) for f in self._files]).gather(lines >> _LINE_BITS)

    def place(self, line: int) -> str:
        part = self._parts[line >> _LINE_BITS]
        return f"{part.name}, {part.place(line % (1 << _LINE_BITS))}"

    def _where(self, line: int | None) -> str:
        return self.place(line) if line else self.name

    def _raw_batches(self, wanted: Wanted) -> Iterator[Batch]:
        for i, (part, given) in enumerate(zip(self._parts, self._constants, strict=True)):
            names = {found: column for column in wanted if (found := part.find(column))}
            texts = {
                column: given[column_key(column)] for column in wanted if not part.find(column)
            }
            constants = {c: pl.lit(int(t) if t.isdecimal() else t) for c, t in texts.items()}
            for frame, lines, share, _ in part.parsed({c: wanted[names[c]] for c in names}):
                frame = frame.rename(names).with_columns(**constants)
                yield Batch(frame, lines + (i << _LINE_BITS), (i + share) / len(self._parts))
