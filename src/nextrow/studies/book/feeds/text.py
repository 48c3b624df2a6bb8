"""Text files of events: with a header, with none, or a message a line."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from nextrow.io.table import Decimal, Table, Wanted
from nextrow.io.text_table import TextTable

_PEEK_BYTES, _LINES_BYTES = 1 << 16, 1 << 21
# The allocator reuses the memory of blocks this small, and would map larger ones afresh.
_MOST_BYTES = 12 << 20


class EventText(TextTable):
    """A text table that tries the compiled parser first, once `cells` says what it holds."""

    cells: Mapping[str, Any] = {}

    def _blocks(self, size: int) -> Any:
        return super()._blocks(min(size, _MOST_BYTES))

    def _parse_plain(self, block: bytes, wanted: Wanted, matrix: Sequence[str]) -> Any:
        if not self.cells:
            return None
        from nextrow.io.plain_rows import split_rows

        # The words travel in the batch's `matrix`, for which events have no other use.
        return split_rows(block, self._separator, self.columns, self.cells)


class BareText(EventText):
    """A file with no header, to be read as lines, or as a table once its columns are named."""

    def __init__(self, path: Path) -> None:
        self._path, self.name = path, str(path)
        with closing(self._blocks(_PEEK_BYTES)) as blocks:
            sample, _ = next(blocks, (b"", 0))
        self.first_lines = self._text(sample, 1).splitlines()
        self._newline = "\n" if b"\n" in sample else "\r"

    def name_columns(
        self, names: Sequence[str], separator: str, decimal: Decimal, n_skipped: int
    ) -> None:
        self._separator, self.decimal, self._n_header_lines = separator, decimal, n_skipped
        Table.__init__(self, self.name, names)

    def lines(self) -> Iterator[tuple[int, list[str], float]]:
        """The number of a block's first line, its lines, and the share of the file that is read."""
        first = 1
        for block, share_done in self._blocks(_LINES_BYTES):
            lines = self._text(block, first).splitlines()
            yield first, lines, share_done
            first += len(lines)
