"""Parse a CSV block of short rows straight into columns of numbers and of repeated words.

An event log has a hundred million narrow rows, and a general reader takes several times as long
over them as all later work. Numbers come out exactly as the general reader gives them. On a cell
that is not plain, the kernel gives up, and the general reader takes over.

The cells of a few hundred rows are found first. They are then parsed a column at a time, eight
bytes at a time, in loops with no branches, which the compiler spreads over vector registers.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import polars as pl
from numba.cpython.unsafe.numbers import leading_zeros

from nextrow.engine.jit import kernel
from nextrow.io.plain_cells import (
    cell_span,
    cells_kernel,
    count_lines,
    eight_bytes,
    eight_digits,
    find_cells,
    plain_text,
    room_for_ends,
)

Cell = Literal["number", "whole", "word"]

_SKIP, _NUMBER, _WHOLE, _WORD = range(4)
_MINUS = ord("-")
_TENS = 10.0 ** np.arange(19)
_N_PIECES, _WORD_BITS, _ROWS_AT_ONCE = 3, 15, 256
_MAX_WORDS = 1 << _WORD_BITS
# The rows of the kernel's scratch array, which has a column for each row of the table.
_STOP, _LENGTH, _IS_NEGATIVE, _TOTAL, _N_DECIMALS, _N_POINTS, _PIECES = range(7)
_U = np.uint64
_ZEROS, _POINTS, _LOW_BITS = (_U(byte * 0x0101010101010101) for byte in b"0.\x7f")


def split_rows(
    block: bytes, separator: str, columns: Sequence[str], cells: Mapping[str, Cell]
) -> tuple[pl.DataFrame, dict[str, list[str]]] | None:
    """The columns named in `cells`, and the words of those with words. None if it is not plain.

    A number is a Float64, or NaN if empty. A whole is an Int64. A word is its place in its
    column's list, which is in order of first appearance.
    """
    if (text := plain_text(block)) is None:
        return None
    kinds = np.array([("", "number", "whole", "word").index(cells.get(c, "")) for c in columns])
    worded = [c for c in columns if cells.get(c) == "word"]
    numbered = [c for c in columns if c in cells and c not in worded]
    values = np.empty((len(numbered), count_lines(text)), np.int64)
    codes = np.empty((len(worded), values.shape[1]), np.uint32)
    words = np.empty((len(worded), _MAX_WORDS + 1, _N_PIECES), np.uint64)
    slots = np.zeros((len(worded), 2 * _MAX_WORDS), np.uint16)
    n_words = np.zeros(len(worded), np.int64)
    ends = room_for_ends(_ROWS_AT_ONCE, len(columns))
    scratch = np.empty((_PIECES + _N_PIECES, _ROWS_AT_ONCE + 8), np.uint64)
    arrays = values, values.view("f8"), codes, words, slots, n_words, ends, scratch
    if not _split(text, ord(separator), kinds, *arrays):
        return None
    series = {
        name: pl.Series(column.view("f8") if cells[name] == "number" else column)
        for name, column in zip(numbered, values, strict=True)
    }
    series |= {name: pl.Series(column) for name, column in zip(worded, codes, strict=True)}
    try:
        spelt = {
            c: _spellings(known[:n]) for c, known, n in zip(worded, words, n_words, strict=True)
        }
    except UnicodeDecodeError:
        return None
    return pl.DataFrame(series), spelt


def _spellings(words: np.ndarray) -> list[str]:
    padded = words[:, ::-1].copy().view(f"V{8 * _N_PIECES}").ravel().tolist()
    return [word.lstrip(b"\0").decode() for word in padded]


@cells_kernel
def _split(
    text: np.ndarray,
    separator: int,
    kinds: np.ndarray,
    values: np.ndarray,
    numbers: np.ndarray,
    codes: np.ndarray,
    words: np.ndarray,
    slots: np.ndarray,
    n_words: np.ndarray,
    ends: np.ndarray,
    scratch: np.ndarray,
) -> bool:
    """Whether the block was plain. `numbers` is `values`, seen as floats."""
    width = len(kinds)
    for first in range(0, values.shape[1], _ROWS_AT_ONCE):
        n, i, j = min(_ROWS_AT_ONCE, values.shape[1] - first), 0, 0
        if not find_cells(text, separator, n, width, ends):
            return False
        for column, kind in enumerate(kinds):
            if kind == _SKIP:
                continue
            longest = _load_cells(text, ends, n, column, width, kind == _NUMBER, scratch)
            if longest > 8 * _N_PIECES:
                return False
            if kind == _WORD:
                n_words[j] = _number_words(
                    scratch, n, words[j], slots[j], n_words[j], codes[j, first:]
                )
                is_plain, j = n_words[j] <= _MAX_WORDS, j + 1
            else:
                is_plain = longest <= 19 and _read_digits(scratch, n, (longest + 7) // 8)
                if is_plain and kind == _WHOLE:
                    is_plain = _store_wholes(scratch, n, values[i, first:])
                elif is_plain:
                    is_plain = _store_numbers(scratch, n, numbers[i, first:])
                i += 1
            if not is_plain:
                return False
        ends[0] = ends[n * width]
    return True


@kernel
def _load_cells(
    text: np.ndarray,
    ends: np.ndarray,
    n: int,
    column: int,
    width: int,
    is_signed: bool,
    scratch: np.ndarray,
) -> int:
    """Load a column's cells in pieces, from their ends, with zeros before their starts."""
    stops, lengths, longest = scratch[_STOP], scratch[_LENGTH], 0
    for row in range(n):
        at, stop = cell_span(text, ends, row * width + column, column == width - 1)
        if is_signed:
            scratch[_IS_NEGATIVE, row] = is_negative = text[_U(at)] == _MINUS
            at += is_negative
        stops[row], lengths[row], longest = stop, stop - at, max(longest, stop - at)
    for k in range(_N_PIECES):
        piece = scratch[_PIECES + k]
        if 8 * k >= longest:
            for row in range(n):
                piece[row] = 0
            continue
        is_near_start = ends[0] < 8 * _N_PIECES
        for row in range(n):
            start = np.int64(stops[row]) - 8 * (k + 1)
            if is_near_start and start < 0:
                piece[row] = eight_bytes(text, _U(0)) << _U(-8 * start & 63)
            else:
                piece[row] = eight_bytes(text, _U(start))
        for row in range(n):
            piece[row] &= _in_cell(lengths[row], k)
    return longest


@kernel
def _in_cell(length: Any, k: int) -> Any:
    """The bits of a cell's k-th piece from the end that belong to the cell."""
    n_left: Any = np.int64(length) - 8 * k
    half = _U(4 * min(max(n_left, 0), 8))
    return ~(~_U(0) >> half >> half)


@kernel
def _read_digits(scratch: np.ndarray, n: int, n_pieces: int) -> bool:
    """Each cell's digits as one number, and how many of them follow a point."""
    totals, n_decimals, n_points = scratch[_TOTAL], scratch[_N_DECIMALS], scratch[_N_POINTS]
    lengths, others = scratch[_LENGTH], _U(0)
    for row in range(n):
        totals[row] = n_decimals[row] = n_points[row] = 0
    for k in range(_N_PIECES - 1, -1, -1):  # with a bound that varies, the inner loop stays scalar
        if k >= n_pieces:
            continue
        piece = scratch[_PIECES + k]
        for row in range(n):
            word = piece[row] | _ZEROS & ~_in_cell(lengths[row], k)
            unlike = word ^ _POINTS
            point = ~((unlike & _LOW_BITS) + _LOW_BITS | unlike | _LOW_BITS)  # its byte's top bit
            has_point = _U(point != 0)
            # The digits before the point move up a byte, over it. A second point stays, and fails.
            through = (point ^ (point - _U(1))) * has_point
            word = word & ~through | (word << _U(8) | _U(48)) & through
            value, more = eight_digits(word, _U(8))
            totals[row] = totals[row] * _U(10**7 if point else 10**8) + _U(value)
            n_decimals[row] += _U(8 * k) + (_U(leading_zeros(point)) >> _U(3)) if point else _U(0)
            n_points[row] += has_point
            others |= more
    return others == 0


@kernel
def _store_wholes(scratch: np.ndarray, n: int, out: np.ndarray) -> bool:
    totals, lengths, n_points, faults = scratch[_TOTAL], scratch[_LENGTH], scratch[_N_POINTS], _U(0)
    for row in range(n):
        out[row] = totals[row]
        faults |= n_points[row] | _U(lengths[row] == 0) | totals[row] >> _U(63)
    return faults == 0


@kernel
def _store_numbers(scratch: np.ndarray, n: int, out: np.ndarray) -> bool:
    """Digits that a float holds, divided by a power of ten that it holds, round correctly."""
    totals, lengths, n_points = scratch[_TOTAL], scratch[_LENGTH], scratch[_N_POINTS]
    n_decimals, is_negative, faults = scratch[_N_DECIMALS], scratch[_IS_NEGATIVE], _U(0)
    for row in range(n):
        out[row] = _TENS[min(n_decimals[row], _U(18))]
    for row in range(n):
        value, is_empty = np.int64(totals[row]) / out[row], lengths[row] == n_points[row]
        out[row] = np.nan if is_empty else -value if is_negative[row] else value
        faults |= totals[row] >> _U(53) | n_points[row] >> _U(1)
        faults |= _U(is_empty) & (n_points[row] | is_negative[row])
    return faults == 0


@kernel
def _number_words(
    scratch: np.ndarray, n: int, words: np.ndarray, slots: np.ndarray, n_words: int, out: np.ndarray
) -> int:
    """Give each cell its word's number, through a hash table. Return the number of words."""
    last, middle, first = scratch[_PIECES], scratch[_PIECES + 1], scratch[_PIECES + 2]
    differences = _U(0)
    for row in range(n):
        differences |= last[row] ^ last[0] | middle[row] ^ middle[0] | first[row] ^ first[0]
    for row in range(n if differences else 1):
        a, b, c = last[row], middle[row], first[row]
        slot = (a ^ a >> _U(29) ^ b * _U(31) ^ c) * _U(0x9E3779B97F4A7C15) >> _U(63 - _WORD_BITS)
        while True:
            if not slots[slot]:
                if n_words == _MAX_WORDS:
                    return n_words + 1
                words[n_words, 0], words[n_words, 1], words[n_words, 2] = a, b, c
                n_words = slots[slot] = n_words + 1
            code = _U(slots[slot] - 1)
            if (words[code, 0] ^ a) | (words[code, 1] ^ b) | (words[code, 2] ^ c) == 0:
                break
            slot = (slot + _U(1)) & _U(len(slots) - 1)
        out[row] = code
    for row in range(0 if differences else n):
        out[row] = code
    return n_words
