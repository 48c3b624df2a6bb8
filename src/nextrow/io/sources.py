"""Choose the reader for a file or a frame, and fingerprint its content."""

import os
from pathlib import Path
from typing import Any

import xxhash

from nextrow.engine.errors import DataError
from nextrow.io.files import digest, digest_of_text
from nextrow.io.table import PARQUET_SUFFIXES, Decimal, Table

_FEATHER_SUFFIXES = (".feather", ".ftr", ".arrow", ".ipc")
_UNREAD_SUFFIXES = (".xls", ".xlsx", ".ods", ".pkl", ".pickle")
BINARY_SUFFIXES = (*PARQUET_SUFFIXES, *_FEATHER_SUFFIXES, *_UNREAD_SUFFIXES)


def open_table(source: Any, decimal: Decimal | None = None, encoding: str | None = None) -> Table:
    """Open a CSV, parquet or feather file, a folder of parquet files, or a data frame."""
    if not isinstance(source, str | os.PathLike):
        if not hasattr(source, "columns"):
            raise DataError(f"expected a file name or a data frame, got {type(source).__name__}")
        from nextrow.io.arrow_table import frame_as_arrow, memory_table

        return memory_table("the data frame", frame_as_arrow(source))
    path = Path(source)
    if path.is_dir():
        from nextrow.io.partitions import PartitionedTable

        return PartitionedTable(path)
    if not path.is_file():
        raise DataError(f"{path}: no such file")
    if path.stat().st_size == 0:
        raise DataError(f"{path}: the file is empty")
    suffix = path.suffix.lower()
    if suffix in _UNREAD_SUFFIXES:
        raise DataError(f"{path}: {suffix} files are not read; save the table as CSV or parquet")
    if suffix in PARQUET_SUFFIXES:
        from nextrow.io.arrow_table import parquet_table

        return parquet_table(path)
    if suffix in _FEATHER_SUFFIXES:
        from nextrow.io.arrow_table import feather_table

        return feather_table(path)
    from nextrow.io.text_table import TextTable

    return TextTable(path, decimal, encoding)


def path_digest(path: Path) -> str:
    if not path.is_dir():
        return digest(path)
    from nextrow.io.partitions import partition_files

    files = partition_files(path)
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
