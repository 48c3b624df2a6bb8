"""A competition's files: the table that the user named, and those that lie beside it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from nextrow.datasets.schema import DataOptions
from nextrow.engine.errors import DataError
from nextrow.io.sources import open_table
from nextrow.io.table import Table

# The file that marks a stand-in's folder.
SYNTHETIC = "SYNTHETIC.txt"


class Files:
    """What a competition's `read` and `frames` functions may read.

    Attributes
    ----------
    source : path, data frame or None
        The table that was named. None if only its day store is at hand.
    folder : Path or None
    """

    def __init__(self, source: Any = None, options: DataOptions | None = None) -> None:
        self.source, self._options = source, options or DataOptions()
        self.folder = Path(source).parent if isinstance(source, str | os.PathLike) else None
        self._frames: dict[tuple[object, ...], pl.DataFrame] = {}

    def has(self, name: str) -> bool:
        return self.folder is not None and (self.folder / name).is_file()

    def path(self, name: str) -> Path:
        if self.folder is None:
            raise DataError(
                f"{name} is needed too, so give the competition's folder as the data or --history"
            )
        if not self.has(name):
            raise DataError(f"{self.folder / name}: no such file; it comes with the competition")
        return self.folder / name

    def table(self, name: str | None = None) -> Table:
        source = self.source if name is None else self.path(name)
        if source is None:
            raise DataError("the original files are needed, so give the competition's folder")
        return open_table(source, self._options.decimal, self._options.encoding)

    def read(
        self, name: str | None = None, whole: Sequence[str] = (), text: Sequence[str] = ()
    ) -> pl.DataFrame:
        """A whole table, by default the main one. Columns are floats, but for those named here."""
        if (key := (name, tuple(whole), tuple(text))) not in self._frames:
            table = self.table(name)
            spelt = dict(zip(table.require([*whole, *text]), [*whole, *text], strict=True))
            frame, lines, *_ = table.read(
                {c: None if c in spelt else pl.Float64 for c in table.columns}
            )
            frame = frame.rename(spelt)
            self._frames[key] = frame.with_columns(
                *(pl.Series(c, table.whole_numbers(frame[c], lines)) for c in whole),
                pl.col(text).cast(pl.String).str.strip_chars(),
            )
        return self._frames[key]

    def as_written(self, name: str) -> pl.DataFrame:
        """A CSV file with the types that its values suggest, as Kaggle's modules read it."""
        if (name,) not in self._frames:
            self._frames[name,] = pl.read_csv(self.path(name), infer_schema_length=None)
        return self._frames[name,]
