"""Choose the reader for a file or a frame, and fingerprint its content."""

import os
from pathlib import Path
from typing import Any

import xxhash

from nextrow.engine.errors import DataError
from nextrow.io.arrow_table import (
    ArrowTable,
    frame_as_arrow,
    memory_table,
    open_feather,
    open_parquet,
)
from nextrow.io.files import digest, digest_of_text
from nextrow.io.folder_table import FolderTable, table_files
from nextrow.io.table import PARQUET_SUFFIXES, Decimal, Table
from nextrow.io.text_file import TextFile
from nextrow.io.text_layout import find_layout
from nextrow.io.text_table import TextTable

_FEATHER_SUFFIXES = (".feather", ".ftr", ".arrow", ".ipc")
_UNREAD_SUFFIXES = (".xls", ".ods", ".pkl", ".pickle")
BINARY_SUFFIXES = (*PARQUET_SUFFIXES, *_FEATHER_SUFFIXES, *_UNREAD_SUFFIXES)


def open_table(source: Any, decimal: Decimal | None = None, encoding: str | None = None) -> Table:
    """Open a CSV, xlsx, parquet or feather file, a folder of them, or a data frame."""
    if not isinstance(source, str | os.PathLike):
        if not hasattr(source, "columns"):
            raise DataError(f"expected a file name or a data frame, got {type(source).__name__}")
        return memory_table("the data frame", frame_as_arrow(source))
    path, suffix = Path(source), Path(source).suffix.lower()
    if path.is_dir():
        return FolderTable(path, lambda file: open_table(file, decimal, encoding))
    if not path.is_file() or path.stat().st_size == 0:
        raise DataError(f"{path}: {'the file is empty' if path.is_file() else 'no such file'}")
    if suffix in _UNREAD_SUFFIXES:
        raise DataError(f"{path}: {suffix} files are not read; save it as CSV, xlsx or parquet")
    if suffix in BINARY_SUFFIXES:
        opener = open_parquet if suffix in PARQUET_SUFFIXES else open_feather
        return ArrowTable(str(path), lambda: opener(path))
    file = TextFile(path, encoding)
    return TextTable(file, find_layout(file, decimal))


def path_digest(path: Path) -> str:
    if not path.is_dir():
        return digest(path)

    files = table_files(path)
    return digest_of_text(digest(*files), *(file.relative_to(path).as_posix() for file in files))


def content_digest(source: Any, table: Table) -> str:
    if isinstance(source, str | os.PathLike):
        return path_digest(Path(source))
    hasher = xxhash.xxh3_128(repr(table.columns).encode())
    for batch in table.batches(dict.fromkeys(table.columns)):
        hasher.update(
            str(batch.frame.schema).encode() + batch.frame.hash_rows().to_numpy().tobytes()
        )
    return hasher.hexdigest()
