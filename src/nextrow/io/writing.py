"""Write a table in the format that its file name asks for."""

import bz2
import gzip
import lzma
import zipfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from nextrow.engine.errors import NextrowError

_TEXT_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".csv": lambda path: path.open("wb"),
    ".gz": lambda path: gzip.GzipFile(path, "wb", compresslevel=1, mtime=0),
    ".bz2": lambda path: bz2.BZ2File(path, "wb"),
    ".xz": partial(lzma.LZMAFile, mode="wb", preset=0),
}
_SUFFIXES = (*_TEXT_OPENERS, ".zip", ".parquet", ".feather")


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise NextrowError(f"{path}: the name must end in one of {', '.join(_SUFFIXES)}")


def is_formula(text: pl.Series) -> pl.Series:
    """Which cells a spreadsheet would run. A signed number is only a number.

    >>> is_formula(pl.Series(["=1+1", " @a", "-2+3", "-2.5", "a=b", None])).to_list()
    [True, True, True, False, False, False]
    """
    text = text.cast(pl.String)
    runs = text.str.contains(r"^\s*[=+\-@]") & text.cast(pl.Float64, strict=False).is_null()
    return runs.fill_null(False)


def _kept_as_text(frame: pl.DataFrame) -> pl.DataFrame:
    def marked(text: pl.Series) -> pl.Series:
        return ("'" + text).zip_with(is_formula(text), text).alias(text.name)

    texts = [c.cast(pl.String) for c in frame if c.dtype in (pl.String, pl.Categorical, pl.Enum)]
    frame = frame.with_columns(map(marked, texts))
    return frame.rename(dict(zip(frame.columns, marked(pl.Series(frame.columns)), strict=True)))


def write_table(path: Path, frames: Iterable[pl.DataFrame]) -> None:
    """Write the frames one after another, holding one at a time.

    In a CSV file, text that a spreadsheet would run as a formula gets an apostrophe before it.
    Where text must stay as it is, refuse it first with `is_formula`.
    """
    suffix, frames = path.suffix.lower(), iter(frames)
    first = next(frames)
    with ExitStack() as stack:
        if suffix in (".parquet", ".feather"):
            schema = first.to_arrow(compat_level=pl.CompatLevel.oldest()).schema
            if suffix == ".parquet":
                # Parquet spends four bytes on an int8, unless it is in a dictionary.
                small = [field.name for field in schema if field.type == pa.int8()]
                writer = pq.ParquetWriter(path, schema, use_dictionary=small)
            else:
                writer = pa.ipc.new_file(path, schema)
            stack.enter_context(writer)
            for frame in chain([first], frames):
                writer.write_table(frame.to_arrow(compat_level=pl.CompatLevel.oldest()))
            return
        if suffix == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, True, 1))
            member = f"{path.stem.removesuffix('.csv')}.csv"
            stream = stack.enter_context(archive.open(member, "w", force_zip64=True))
        else:
            stream = stack.enter_context(_TEXT_OPENERS[suffix](path))
        for frame in chain([first], frames):
            stream.write(_kept_as_text(frame).write_csv(include_header=frame is first).encode())
