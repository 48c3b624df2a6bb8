"""Work out how a text table is laid out, from its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from nextrow.io.table import Decimal, number_pattern
from nextrow.io.text_file import TextFile

# Commas come last: they also stand inside numbers, when something else parts the fields.
_SEPARATORS = "\t;|,"
_SAMPLE_ROWS, _SAMPLE_CELLS = 200, 3000
_is_number = re.compile(r"[-+(]?[$€£¥]?[.,]?\d[\d\s.,:/eET+%)-]*").fullmatch


class Layout(NamedTuple):
    separator: str
    header: list[str]
    n_header_lines: int
    decimal: Decimal


def find_layout(file: TextFile, decimal: Decimal | None) -> Layout:
    for separator in _SEPARATORS:
        reader, rows = csv.reader(io.StringIO(file.start, newline=""), delimiter=separator), {}
        # Under the wrong separator, a long line is one field, which the reader refuses.
        with suppress(csv.Error):
            for row in islice(reader, _SAMPLE_ROWS):
                if "".join(row).strip() and not row[0].lower().startswith("sep="):
                    rows[reader.line_num] = [cell.strip() for cell in row]
        cells = list(rows.values())
        if (start := _header_place(cells)) is not None:
            header, n_rows = _header(cells[start : start + 3])
            decimal = decimal or _decimal_mark(file, separator, chain(*cells[start + n_rows :]))
            return Layout(separator, header, list(rows)[start + n_rows - 1], decimal)
    needs = "a line of column names, parted by commas, semicolons, tabs or bars"
    cause = f"found no header; the table needs {needs}"
    raise file.error(cause if file.start.strip() else "the file is empty")


def _header_place(rows: list[list[str]]) -> int | None:
    """The first row that is about as wide and as full as the table; titles above it are not."""
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    if not widths or (2 * widths.total() < len(rows) and len(rows[-1]) == 1):
        return None
    width = max(widths, key=lambda n: (widths[n], n))
    fullest = max(sum(map(bool, cells)) for cells in rows if len(cells) == width)
    for place, cells in enumerate(rows):
        if sum(map(bool, cells)) >= max(2, 0.6 * fullest):
            # Some exchanges number their stocks, so only the first name has to be a word.
            first = next(cell for cell in cells if cell)
            return None if _is_number(first) else place
    return None


def _header(rows: list[list[str]]) -> tuple[list[str], int]:
    """Column names, and how many rows they take.

    yfinance saves three: one of fields, one of stocks, and one that names only the date column.
    Such a column is called "('Close', 'AAPL')", as it is in a parquet file.
    """
    if len(rows) == 3 and len(rows[0]) == len(rows[1]):
        (_, *upper), (label, *lower), (date, *blanks) = rows
        if date and all(lower) and not any([*blanks, _is_number(label), _is_number(date)]):
            is_one_stock = len(set(lower)) == 1 < len(lower)
            return [date, *(upper if is_one_stock else map(str, zip(upper, lower, strict=True)))], 3
    return rows[0], 1


def _decimal_mark(file: TextFile, separator: str, cells: Iterable[str]) -> Decimal:
    as_point, as_comma = re.compile(number_pattern(".")), re.compile(number_pattern(","))
    sample = islice((cell for cell in cells if "," in cell or "." in cell), _SAMPLE_CELLS)
    marked = [" ".join(cell.strip("$€£¥% ").lower().split()) for cell in sample]
    readings = Counter((bool(as_point.match(c)), bool(as_comma.match(c))) for c in marked)
    if readings[False, True] > readings[True, False]:
        return ","
    if readings[True, True] and not readings[True, False] and separator != ",":
        example = next(cell for cell in marked if as_point.match(cell) and as_comma.match(cell))
        remedy = "give the decimal mark with --decimal . or --decimal ,"
        raise file.error(f"{example!r} could have decimals or thousands; {remedy}")
    return "."
