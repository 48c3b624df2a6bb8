"""CSV and its relatives, plain, compressed or zipped, read block by block."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np
import polars as pl
import pyarrow as pa

from nextrow.engine.columns import some_of
from nextrow.engine.errors import DataError
from nextrow.io.table import Batch, Decimal, Table, Wanted
from nextrow.io.text_layout import find_layout

_BLOCK_BYTES = 24 << 20
# A smaller block is not worth loading the compiled parser for.
_PLAIN_BYTES = 1 << 20
_SAMPLE_BYTES = 2 << 20
_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda raw: io.BufferedReader(pa.CompressedInputStream(raw, "zstd")),
}
_DAMAGE = (EOFError, OSError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


class TextTable(Table):
    unit = "line"

    _encoding: str | None = None

    def __init__(self, path: Path, decimal: Decimal | None, encoding: str | None = None) -> None:
        self._path, self.name, self._encoding = path, str(path), encoding
        with closing(self._blocks(_SAMPLE_BYTES)) as blocks:
            sample, _ = next(blocks, (b"", 0))
        try:
            layout = find_layout(self.name, self._text(sample, 1), decimal)
        except csv.Error as error:
            raise self.error(f"it is not a readable table ({error})") from None
        self._separator, self._n_header_lines = layout.separator, layout.n_header_lines
        self._newline = "\n" if b"\n" in sample else "\r"
        self.decimal = layout.decimal
        super().__init__(self.name, layout.header)

    def _raw_batches(self, wanted: Wanted, matrix: Sequence[str]) -> Iterator[Batch]:
        def with_plain_numbers(item: tuple[bytes, float]) -> tuple[bytes, float, Any]:
            may_be_plain = len(item[0]) >= _PLAIN_BYTES and self.decimal == "."
            return *item, self._parse_plain(item[0], wanted, matrix) if may_be_plain else None

        line = 1 + self._n_header_lines
        for block, share_done, plain in _in_threads(with_plain_numbers, self._body_blocks()):
            frame, values = plain or (self._parse(block, wanted, line), None)
            lines = np.arange(line, line + len(frame))
            line += len(frame)
            if not plain:
                frame, lines = _without_empty_rows(frame, lines, wanted)
            yield Batch(frame, lines, share_done, values)

    def _body_blocks(self) -> Iterator[tuple[bytes, float]]:
        n_skipped = self._n_header_lines
        for block, share_done in self._blocks(_BLOCK_BYTES):
            if n_skipped:
                block = b"".join(block.split(self._newline.encode(), n_skipped)[n_skipped:])
                n_skipped = 0
            if block:
                yield block, share_done

    def _parse_plain(
        self, block: bytes, wanted: Wanted, matrix: Sequence[str]
    ) -> tuple[pl.DataFrame, np.ndarray] | None:
        """The quick way, for a block whose matrix cells are all plain numbers or empty."""
        if not matrix:
            return None
        from nextrow.io.plain_numbers import split_block

        in_matrix = set(matrix)
        others = {
            c: wanted[c] or pl.String for c in self.columns if c in wanted and c not in in_matrix
        }
        parts = split_block(block, self._separator, self.columns, matrix, others)
        if parts is None:
            return None
        try:
            frame = pl.read_csv(
                parts[0], has_header=False, schema=others, separator=self._separator
            )
        except pl.exceptions.PolarsError:
            return None
        return None if any(column.has_nulls() for column in frame) else (frame, parts[1])

    def _parse(self, block: bytes, wanted: Wanted, first_line: int) -> pl.DataFrame:
        def read(types: Wanted) -> pl.DataFrame:
            return pl.read_csv(
                block,
                has_header=False,
                schema={column: types.get(column) or pl.String for column in self.columns},
                separator=self._separator,
                eol_char=self._newline,
                decimal_comma=self.decimal == ",",
            )

        try:
            # Under decimal commas, polars would also take the point in 1.234 for a decimal mark.
            frame = read({} if self.decimal == "," and b"." in block else wanted)
        except pl.exceptions.PolarsError:
            return self._parse_slowly(block, first_line)
        # polars pads a short row with nulls, which would hide a truncated file.
        if frame[self.columns[-1]].has_nulls():
            n_separators = len(frame) * (len(self.columns) - 1)
            if b'"' in block or block.count(self._separator.encode()) != n_separators:
                list(self._checked_rows(block, first_line))
        return frame

    def _parse_slowly(self, block: bytes, first_line: int) -> pl.DataFrame:
        """Read every cell as text, so that odd spellings are parsed and faults have a place."""
        rows = list(self._checked_rows(block, first_line))
        return pl.DataFrame(rows, schema=dict.fromkeys(self.columns, pl.String), orient="row")

    def _checked_rows(self, block: bytes, first_line: int) -> Iterator[list[str]]:
        width, text = len(self.columns), io.StringIO(self._text(block, first_line), newline="")
        reader = csv.reader(text, delimiter=self._separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                if len(cells) == width:
                    yield cells
                elif not "".join(cells[width if len(cells) > width else 0 :]).strip():
                    yield (cells + [""] * width)[:width]
                else:
                    hint = "; is the file cut short?" if len(cells) < width else ""
                    cause = f"it has {len(cells)} fields, and the header has {width}{hint}"
                    raise self.error(cause, first_line + reader.line_num - 1)
        except csv.Error as error:
            line = first_line + reader.line_num - 1
            raise self.error(f"a quotation mark is out of place ({error})", line) from None

    def _text(self, block: bytes, first_line: int) -> str:
        try:
            return block.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = first_line + block.count(b"\n", 0, error.start)
            cause = "it is not UTF-8 text; give --encoding, such as cp1252 or utf-16"
            raise self.error(cause, line) from None

    def _blocks(self, size: int) -> Any:
        """Whole lines, about `size` bytes at a time, with the share of the file that is read."""
        n_bytes = self._path.stat().st_size
        with self._path.open("rb") as raw, ExitStack() as stack:
            try:
                stream = stack.enter_context(self._unpacked(raw))
                if self._encoding:
                    recoded = pa.transcoding_input_stream(
                        pa.PythonFile(stream, "r"), self._encoding, "utf-8"
                    )
                    stream = io.BufferedReader(recoded)
                while block := _whole_lines(stream, size, can_seek=stream is raw):
                    if b'"' in block:
                        block += _rest_of_quote(stream, block.count(b'"'))
                    yield block, raw.tell() / n_bytes
            except (LookupError, UnicodeError) as error:
                raise self.error(f"it cannot be read with that --encoding ({error})") from None
            except _DAMAGE as error:
                raise self.error(f"the file is damaged or cut short ({error})") from None

    def _unpacked(self, raw: IO[bytes]) -> Any:
        suffix = self._path.suffix.lower()
        if suffix != ".zip":
            return _DECOMPRESSORS[suffix](raw) if suffix in _DECOMPRESSORS else raw
        archive = zipfile.ZipFile(raw)
        tables = [
            member
            for member in map(PurePosixPath, archive.namelist())
            if member.suffix.lower() in (".csv", ".tsv", ".txt") and not member.name.startswith(".")
        ]
        # Kaggle's archive holds several tables, and train.csv is the data.
        chosen = [member for member in tables if member.stem.lower() == "train"] or tables
        chosen = chosen or [PurePosixPath(name) for name in archive.namelist()]
        if len(chosen) != 1:
            holds = some_of(archive.namelist()) or "nothing"
            raise DataError(f"{self.name}: expected one CSV file, or train.csv; it holds {holds}")
        return archive.open(str(chosen[0]))


def _in_threads(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """`map`, in order, with only a few items in memory at a time."""
    n_threads = min(pl.thread_pool_size(), 8)
    with ThreadPoolExecutor(n_threads) as threads:
        running: deque[Future[Any]] = deque()
        for item in items:
            running.append(threads.submit(function, item))
            if len(running) > n_threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def _whole_lines(stream: IO[bytes], size: int, can_seek: bool) -> bytes:
    if not can_seek:
        return stream.read(size) + stream.readline(_SAMPLE_BYTES)
    # Finding the end first saves copying the whole block to add its last line.
    start = stream.tell()
    stream.seek(start + size)
    size += len(stream.readline(_SAMPLE_BYTES))
    stream.seek(start)
    return stream.read(size)


def _rest_of_quote(stream: IO[bytes], n_quotes: int) -> bytes:
    """The lines that finish a quoted cell with line breaks in it."""
    rest = b""
    while n_quotes % 2 and len(rest) < _SAMPLE_BYTES and (line := stream.readline(_SAMPLE_BYTES)):
        rest += line
        n_quotes += line.count(b'"')
    return rest


def _without_empty_rows(
    frame: pl.DataFrame, lines: np.ndarray, wanted: Wanted
) -> tuple[pl.DataFrame, np.ndarray]:
    def is_blank(column: str) -> pl.Expr:
        return pl.col(column).cast(pl.String).str.strip_chars().fill_null("") == ""

    suspects = frame.select(is_blank(frame.columns[0])).to_series().arg_true()
    if len(suspects):
        empty = frame[suspects].select(pl.all_horizontal(map(is_blank, frame.columns))).to_series()
        keep = np.ones(len(frame), bool)
        keep[suspects.filter(empty).to_numpy()] = False
        frame, lines = frame.filter(keep), lines[keep]
    return frame[list(wanted)], lines
