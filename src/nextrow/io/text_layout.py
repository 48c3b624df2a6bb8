"""Work out how a text table is laid out, from its first lines."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

from nextrow.engine.errors import DataError
from nextrow.io.table import Decimal, number_pattern

# Commas come last: they also stand inside numbers, when something else parts the fields.
_SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 200
_STARTS_AS_NUMBER = re.compile(r"[-+(]?[$€£¥]?[.,]?\d[\d\s.,:/eET+%)-]*$")


class Layout(NamedTuple):
    separator: str
    header: list[str]
    n_header_lines: int
    decimal: Decimal


def find_layout(name: str, text: str, decimal: Decimal | None) -> Layout:
    for separator in _SEPARATORS:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        rows = [
            (reader.line_num, [cell.strip() for cell in row])
            for row in islice(reader, _SAMPLE_ROWS)
            if "".join(row).strip() and not row[0].lower().startswith("sep=")
        ]
        start = _header_place([cells for _, cells in rows])
        if start is not None:
            header, n_rows = _header([cells for _, cells in rows[start : start + 3]])
            body = [cell for _, cells in rows[start + n_rows :] for cell in cells]
            decimal = decimal or _decimal_mark(name, separator, body)
            return Layout(separator, header, rows[start + n_rows - 1][0], decimal)
    if not text.strip():
        raise DataError(f"{name}: the file is empty")
    raise DataError(
        f"{name}: found no header; the table needs a line of column names, parted by commas, "
        "semicolons, tabs or bars"
    )


def _is_number(cell: str) -> bool:
    return bool(_STARTS_AS_NUMBER.match(cell))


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
        if (
            date
            and all(lower)
            and not any(blanks)
            and not _is_number(label)
            and not _is_number(date)
        ):
            return [date, *map(str, zip(upper, lower, strict=True))], 3
    return rows[0], 1


def _decimal_mark(name: str, separator: str, cells: list[str]) -> Decimal:
    as_point, as_comma = re.compile(number_pattern(".")), re.compile(number_pattern(","))
    marked = [" ".join(c.strip("$€£¥% ").lower().split()) for c in cells if "," in c or "." in c]
    readings = Counter((bool(as_point.match(c)), bool(as_comma.match(c))) for c in marked)
    if readings[False, True] > readings[True, False]:
        return ","
    if readings[True, True] and not readings[True, False] and separator != ",":
        example = next(cell for cell in marked if as_point.match(cell) and as_comma.match(cell))
        raise DataError(
            f"{name}: {example!r} could have decimals or thousands; "
            "give the decimal mark with --decimal . or --decimal ,"
        )
    return "."
