"""The lines of a text file, plain, compressed or zipped, or of a workbook's sheet."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa

from nextrow.engine.columns import some_of
from nextrow.io.table import Source

_LINE_BYTES = 2 << 20
_DAMAGE = (EOFError, OSError, KeyError, SyntaxError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


class TextFile(Source):
    unit = "line"

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.name, self._path, self._encoding = str(path), path, encoding
        self.start = self.text(next(self.blocks(_LINE_BYTES), (b"", 0))[0], 1)
        if "\n" not in self.start:  # decoding also mends lines that end in a bare return
            self._encoding = encoding or "utf-8"

    def blocks(self, size: int) -> Iterator[tuple[bytes, float]]:
        """Whole lines in UTF-8, about `size` bytes at a time, and the share that has been read."""
        try:
            with self._path.open("rb") as raw, self._unpacked(raw) as data:
                stream = io.TextIOWrapper(data, self._encoding) if self._encoding else data
                while block := _lines(stream, size):
                    # A quoted cell may hold line breaks.
                    n_quotes, rest = b'"' in block and block.count(b'"'), bytearray()
                    while n_quotes % 2 and len(rest) < _LINE_BYTES and (line := _lines(stream, 0)):
                        n_quotes += line.count(b'"')
                        rest += line
                    yield block + rest if rest else block, raw.tell() / self._path.stat().st_size
        except _DAMAGE as error:
            raise self.damaged(error) from None
        except (LookupError, UnicodeError) as error:
            raise self.error(f"it needs another --encoding ({error})") from None

    def text(self, block: bytes, first_line: int) -> str:
        try:
            return block.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            cause = "it is not UTF-8 text; give --encoding, such as cp1252 or utf-16"
            raise self.error(cause, first_line + block.count(b"\n", 0, error.start)) from None

    def _unpacked(self, raw: IO[bytes]) -> Any:
        suffix = self._path.suffix.lower()
        if suffix == ".zst":
            return io.BufferedReader(pa.CompressedInputStream(raw, "zstd"))
        if suffix in (".xlsx", ".xlsm"):
            return io.BytesIO(self._sheet)
        if suffix != ".zip":
            module = {".gz": gzip, ".bz2": bz2, ".xz": lzma}.get(suffix)
            return module.open(raw) if module else raw
        archive = zipfile.ZipFile(raw)
        members = [PurePosixPath(name) for name in archive.namelist()]
        tables = [
            m for m in members if m.match("[!.]*") and m.suffix.lower() in (".csv", ".tsv", ".txt")
        ]
        # Kaggle's archive holds several tables, and train.csv is the data.
        chosen = [m for m in tables if m.stem.lower() == "train"] or tables or members
        if len(chosen) != 1:
            holds = some_of(archive.namelist()) or "nothing"
            raise self.error(f"expected one CSV file, or train.csv; it holds {holds}")
        return archive.open(str(chosen[0]))

    @cached_property
    def _sheet(self) -> bytes:
        """The workbook's table as CSV. Much smaller sheets beside it are taken for notes."""
        from openpyxl import load_workbook

        book, texts = load_workbook(io.BytesIO(self._path.read_bytes()), True, data_only=True), []
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # one stray format would make it a billion cells
            rows, text = list(sheet.values), io.StringIO()
            width = max(map(len, rows), default=0)
            csv.writer(text).writerows(row and [*row, *[None] * (width - len(row))] for row in rows)
            texts.append(text.getvalue())
        if sum(4 * len(text) > max(map(len, texts)) for text in texts) != 1:
            raise self.error(
                f"keep the table in just one of its sheets, {some_of(book.sheetnames)}"
            )
        return max(texts, key=len).encode(self._encoding or "utf-8")


def _lines(stream: Any, size: int) -> bytes:
    lines = stream.read(size) + stream.readline(_LINE_BYTES)
    return lines.encode() if isinstance(lines, str) else lines
