"""Text files of events that have no header: rows of numbers, or a message a line."""

from collections.abc import Iterator

from nextrow.io.text_file import TextFile

_LINES_BYTES = 1 << 21


def first_lines(file: TextFile) -> list[str]:
    return file.start[: 1 << 16].splitlines()


def blocks_of_lines(file: TextFile) -> Iterator[tuple[int, list[str], float]]:
    """The number of a block's first line, its lines, and the share of the file that is read."""
    first = 1
    for block, share_done in file.blocks(_LINES_BYTES):
        lines = file.text(block, first).splitlines()
        yield first, lines, share_done
        first += len(lines)
