"""The one way in which a table is read: in batches, with columns found by name."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from nextrow.engine.columns import column_key, some_of
from nextrow.engine.errors import DataError
from nextrow.progress import progress

MAX_COLUMNS = 20_000
PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")

Decimal = Literal[".", ","]
# The type that each wanted column is read as. None leaves it as the file has it.
Wanted = Mapping[str, type[pl.DataType] | None]

MISSING_WORDS = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "--"]
MISSING_WORDS += ["#div/0!", "#num!", "#value!"]


class Batch(NamedTuple):
    frame: pl.DataFrame
    lines: np.ndarray  # where each row stands in the file, counted from 1
    share_done: float
    matrix: np.ndarray | None = None  # float32, in C order, with infinities missing


def number_pattern(decimal: Decimal) -> str:
    """A number as spreadsheets show it, with or without separators between thousands."""
    grouping = "[, ']" if decimal == "." else "[. ']"
    return rf"^[+-]?(?:\d+|[1-9]\d{{0,2}}(?:{grouping}\d{{3}})+)?(?:\{decimal}\d*)?(?:e[+-]?\d+)?$"


def is_saved_index(column: str) -> bool:
    """Whether it is the name that an unnamed index gets in a CSV or a parquet file."""
    return column.startswith(("Unnamed: ", "__index"))


class Source:
    """Something that is read, and can say where a fault lies."""

    name: str
    unit = "row"

    def place(self, line: int) -> str:
        return f"{self.unit} {line}"

    def error(self, cause: str, line: int | None = None, column: str = "") -> DataError:
        column = f", column {column!r}" if column else ""
        return DataError(f"{self._where(line)}{column}: {cause}")

    def damaged(self, error: Exception) -> DataError:
        return self.error(f"the file is damaged or cut short ({error})")

    def _where(self, line: int | None) -> str:
        return f"{self.name}, {self.place(line)}" if line else self.name


class Table(Source, ABC):
    """A source of rows. Subclasses supply raw batches; this class checks and converts them."""

    decimal: Decimal = "."

    def __init__(self, name: str, header: Sequence[str]) -> None:
        self.name = name
        if len(header) > MAX_COLUMNS:
            raise self.error(f"it has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}")
        self.columns = [text.strip() or f"Unnamed: {i}" for i, text in enumerate(header)]
        self._by_key = {column_key(column): column for column in self.columns}
        counts = Counter(map(column_key, self.columns))
        if repeated := [self._by_key[key] for key, count in counts.items() if count > 1]:
            raise self.error(f"the header has {some_of(repeated)} more than once")

    @abstractmethod
    def _raw_batches(self, wanted: Wanted) -> Iterator[Batch]:
        """Batches with the wanted columns, each of the wanted type if that comes cheaply."""

    def refuse(self, bad: np.ndarray, lines: np.ndarray, column: str, cause: str) -> None:
        """Raise for the first row where `bad` holds."""
        if bad.any():
            raise self.error(cause, int(lines[bad.argmax()]), column)

    def find(self, *names: str) -> str | None:
        """The file's spelling of the first of these columns that it has."""
        return next((self._by_key[k] for k in map(column_key, names) if k in self._by_key), None)

    def require(self, names: Sequence[str], remedy: str = "") -> list[str]:
        """The file's spelling of each of these columns."""
        if missing := [name for name in names if not self.find(name)]:
            near = [c for c in get_close_matches(missing[0], self.columns, 1) if c not in names]
            has = f"did you mean {near[0]!r}?" if near else f"it has {some_of(self.columns)}"
            raise self.error(f"no column {some_of(missing)} ({has}){remedy}")
        return [self._by_key[column_key(name)] for name in names]

    def parsed(self, wanted: Wanted) -> Iterator[Batch]:
        """The wanted columns, with numbers parsed."""
        for frame, lines, share_done, _ in self._raw_batches(wanted):
            numbers = [
                self.numbers(frame[column], lines).cast(kind)
                for column, found in frame.schema.items()
                if (kind := wanted[column]) is not None and found != kind
            ]
            if len(lines):
                yield Batch(frame.with_columns(numbers) if numbers else frame, lines, share_done)

    def batches(self, wanted: Wanted, matrix: Sequence[str] = ()) -> Iterator[Batch]:
        """`parsed`, with progress shown, and the `matrix` columns as one array too."""
        batch = values = None
        with progress(f"Reading {self.name}") as report:
            for batch in self.parsed({**wanted, **dict.fromkeys(matrix, pl.Float32)}):
                if matrix:
                    values = batch.frame[list(matrix)].to_numpy(order="c", writable=True)
                    values[np.isinf(values)] = np.nan
                yield batch._replace(matrix=values)
                report(batch.share_done)
        if batch is None:
            raise self.error("it has a header but no rows")

    def read(self, wanted: Wanted) -> Batch:
        """All rows at once."""
        frames, lines, *_ = zip(*self.batches(wanted), strict=True)
        return Batch(pl.concat(frames, how="vertical_relaxed"), np.concatenate(lines), 1.0)

    def whole_numbers(self, values: pl.Series, lines: np.ndarray) -> np.ndarray:
        """Integers, exact even past what a float holds."""
        if values.dtype == pl.String or values.dtype.is_integer():
            exact = values.cast(pl.Int64, strict=False)
            if not exact.has_nulls():
                return exact.to_numpy()
        numbers = self.numbers(values, lines).cast(pl.Float64).to_numpy()
        self.refuse(np.isnan(numbers), lines, values.name, "the value is missing")
        not_whole = (numbers != np.rint(numbers)) | (np.abs(numbers) > 2**53)
        self.refuse(not_whole, lines, values.name, "the value must be a whole number")
        return numbers.astype(np.int64)

    def numbers(self, values: pl.Series, lines: np.ndarray) -> pl.Series:
        if values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null):
            return values
        if values.dtype not in (pl.String, pl.Categorical, pl.Enum):
            raise self.error(f"it holds {values.dtype}, not numbers", column=values.name)
        values = values.cast(pl.String)
        if self.decimal == ".":
            plain = values.cast(pl.Float64, strict=False)
            if plain.null_count() == values.null_count():
                return plain
        text = pl.first().str.to_lowercase().str.replace_all(r"[\u00a0\u202f]", " ")
        text = text.str.replace_all("[$€£¥]", "").str.replace("\u2212", "-").str.strip_chars()
        text = text.str.replace(r"^\((.*)\)$", "-$1")
        text = text.replace({"true": "1", "false": "0"})
        body = pl.col("text").str.strip_suffix("%").str.strip_chars()
        digits = body.str.replace_all("[, ']" if self.decimal == "." else "[. ']", "")
        number = digits.str.replace(",", ".").cast(pl.Float64, strict=False)
        well_formed = body.str.contains(number_pattern(self.decimal) + "|^[+-]?inf(inity)?$")
        percent = pl.col("text").str.ends_with("%")
        parsed = values.to_frame().select(text=text)
        parsed = parsed.with_columns(
            number=pl.when(well_formed).then(pl.when(percent).then(number / 100).otherwise(number))
        )
        bad = parsed["number"].is_null() & ~parsed["text"].fill_null("").is_in(MISSING_WORDS)
        for row in bad.arg_true()[:1]:
            raise self.error(f"{values[row][:40]!r} is not a number", lines[row], values.name)
        return parsed["number"].alias(values.name)
