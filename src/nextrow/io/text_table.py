"""CSV and its relatives. Polars parses them a block at a time, which bounds the memory."""

import csv
import io
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import polars as pl

from nextrow.io.table import Batch, Table, Wanted
from nextrow.io.text_file import TextFile
from nextrow.io.text_layout import Layout

# The allocator reuses the memory of blocks this small, and would map larger ones afresh.
_BLOCK_BYTES, _BLOCKS_AHEAD = 4 << 20, 3


class TextTable(Table):
    unit = "line"

    def __init__(self, file: TextFile, layout: Layout) -> None:
        self._file, self._layout, self.decimal = file, layout, layout.decimal
        super().__init__(file.name, layout.header)

    def _raw_batches(self, wanted: Wanted) -> Iterator[Batch]:
        line, running = 1, deque[Future[Batch]]()
        with ThreadPoolExecutor(_BLOCKS_AHEAD) as threads:
            for block, share_done in self._file.blocks(_BLOCK_BYTES * (1 + len(wanted) // 2000)):
                if (n_skipped := self._layout.n_header_lines + 1 - line) > 0:
                    parts = block.split(b"\n", n_skipped)
                    block, line = b"".join(parts[n_skipped:]), line + len(parts) - 1
                n_lines = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
                if block and not block.isspace():
                    task = self._parse, block, wanted, line, n_lines, share_done
                    running.append(threads.submit(*task))
                line += n_lines
                if len(running) > _BLOCKS_AHEAD:
                    yield running.popleft().result()
            yield from (future.result() for future in running)

    def _parse(self, block: bytes, wanted: Wanted, line: int, n_lines: int, share: float) -> Batch:
        separator, width = self._layout.separator, len(self.columns)
        is_quoted = b'"' in block
        # Cells that are no plain numbers are read as text. So are all under decimal commas, where
        # Polars would also take the point in 1.234 for a decimal mark.
        attempts = [wanted] * (self.decimal == "." or b"." not in block) + [{}]
        # Polars would make a whole row of each blank line, and leave the quotes in `1, "2"`.
        for types in attempts[: 2 - is_quoted] if n_lines * width <= len(block) else []:
            with suppress(pl.exceptions.PolarsError):
                frame = pl.read_csv(
                    block,
                    has_header=False,
                    schema={column: types.get(column) or pl.String for column in self.columns},
                    separator=separator,
                    decimal_comma=self.decimal == ",",
                )
                # It also pads a short row with nulls, which would hide a truncated file.
                n_marks = len(frame) * (width - 1)
                if frame[:, -1].has_nulls() and (
                    is_quoted or block.count(ord(separator)) != n_marks
                ):
                    break
                return _filled(Batch(frame, line + np.arange(len(frame)), share), wanted)
        rows = dict(self._checked_rows(block, line))
        frame = pl.DataFrame([*rows.values()], dict.fromkeys(self.columns, pl.String), orient="row")
        return _filled(Batch(frame, np.array([*rows], int), share), wanted)

    def _checked_rows(self, block: bytes, first_line: int) -> Iterator[tuple[int, list[str]]]:
        """The slow way, which knows the line of each row and of each fault."""
        width, text = len(self.columns), io.StringIO(self._file.text(block, first_line), newline="")
        rows = csv.reader(
            text, delimiter=self._layout.separator, skipinitialspace=True, strict=True
        )
        try:
            for cells in filter(any, rows):
                line = first_line + rows.line_num - 1
                if len(cells) >= width and not "".join(cells[width:]).strip():
                    yield line, cells[:width]
                elif "".join(cells).strip():
                    hint = "; is the file cut short?" if len(cells) < width else ""
                    cause = f"it has {len(cells)} fields, and the header has {width}{hint}"
                    raise self.error(cause, line)
        except csv.Error as error:
            line = first_line + rows.line_num - 1
            raise self.error(f"a quotation mark is out of place ({error})", line) from None


def _filled(batch: Batch, wanted: Wanted) -> Batch:
    """The wanted columns of the rows that have anything in them."""
    is_blank = pl.all_horizontal(pl.all().cast(pl.String).str.strip_chars().fill_null("") == "")
    frame, lines = batch.frame, batch.lines
    suspects = frame[:, :1].select(is_blank).to_series().arg_true()
    if len(suspects) and len(
        empty := suspects.filter(frame[suspects].select(is_blank).to_series())
    ):
        frame, lines = frame.filter(~np.isin(np.arange(len(lines)), empty)), np.delete(lines, empty)
    return Batch(frame[list(wanted)], lines, batch.share_done)
