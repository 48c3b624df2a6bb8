"""Features that hold text, and so are categories."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from nextrow.engine.errors import DataError
from nextrow.io.table import MISSING_WORDS, Table

# "names" are texts that hardly repeat, such as ids. "other" holds dates, times, lists and the like.
Kind = Literal["category", "names", "other"]

_MOMENT = r"^(\d{1,4}[-/.]\w{1,3}[-/.]\d{2,4}|\d\d?:\d\d)"
_ENOUGH_VALUES = 50


def find_text(table: Table, columns: Sequence[str]) -> dict[str, Kind]:
    """Those of the columns that are not numbers. A few stray words do not make a category."""
    kinds: dict[str, Kind] = {}
    open_columns = set(columns)
    for frame, lines, *_ in table.batches(dict.fromkeys(columns)):
        for column in sorted(open_columns):
            try:
                is_settled = table.numbers(frame[column], lines).count() > 0
            except DataError:
                is_settled = True
                if kind := _kind_of(frame[column]):
                    kinds[column] = kind
            if is_settled:
                open_columns.remove(column)
        if not open_columns:
            break
    return kinds


def cleaned(values: pl.Series) -> pl.Series:
    """As text, with null for each way to say that it is missing."""
    text = values.cast(pl.String).str.strip_chars()
    return text.set(text.str.to_lowercase().is_in(MISSING_WORDS).fill_null(False), None)


def coded(text: pl.Series, known: Sequence[str] | None) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each value's place among the `known` texts, by default all of its own; else NaN."""
    texts = tuple(text.drop_nulls().unique().sort() if known is None else known)
    return text.cast(pl.Enum(texts), strict=False).to_physical().cast(pl.Float64).to_numpy(), texts


def _kind_of(values: pl.Series) -> Kind | None:
    if values.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return "other"
    text = cleaned(values).drop_nulls()
    distinct = text.unique()
    is_word = distinct.str.contains(r"\p{L}") & distinct.cast(pl.Float64, strict=False).is_null()
    if 2 * distinct.str.contains(_MOMENT).sum() > len(distinct):
        return "other"
    if values.dtype == pl.String and 2 * is_word.sum() <= len(distinct):
        return None
    return "names" if len(distinct) > max(_ENOUGH_VALUES, len(text) / 2) else "category"
