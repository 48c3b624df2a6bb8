"""The order in which formulas meet the rows of a table that is in any order."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl

from nextrow.datasets.keys import KeyReader
from nextrow.datasets.roles import USUAL_DAYS, USUAL_SYMBOLS
from nextrow.datasets.schema import DataOptions, Schema
from nextrow.engine.columns import TIME_ID, column_key
from nextrow.io.table import Table

_MICROSECONDS_A_DAY = 86_400_000_000
_MOST_DAY_NUMBER = 20_000  # larger numbers may be dates or times in disguise


class KeyNames(NamedTuple):
    day: str | None
    time: str | None
    symbol: str | None

    @classmethod
    def find(cls, table: Table, options: DataOptions) -> "KeyNames":
        """Those that were given, or else the columns with the names that a run would guess."""
        given = [
            name and table.require([name])[0]
            for name in (options.day, options.time, options.symbol)
        ]
        for role, usual in enumerate((USUAL_DAYS, (TIME_ID, "time"), USUAL_SYMBOLS)):
            taken = {*map(column_key, given)}
            given[role] = given[role] or table.find(*(name for name in usual if name not in taken))
        day, time, symbol = given
        return cls(day, time, symbol) if day else cls(time, None, symbol)

    @property
    def present(self) -> list[str]:
        return [name for name in self if name]


@dataclass
class Timeline:
    """Each row's keys as whole numbers. `order` gives its row in the table, unless it is empty."""

    days: np.ndarray
    times: np.ndarray
    slots: np.ndarray
    order: np.ndarray

    @cached_property
    def step_starts(self) -> np.ndarray:
        return _starts((self.days[1:] != self.days[:-1]) | (self.times[1:] != self.times[:-1]))

    @cached_property
    def day_starts(self) -> np.ndarray:
        return _starts(self.days[1:] != self.days[:-1])

    def table_rows(self, rows: slice) -> np.ndarray:
        return self.order[rows] if len(self.order) else np.arange(rows.start, rows.stop)

    def first_repeat(self) -> int | None:
        """The table's row at which a symbol first comes twice in one step."""
        sizes, n_slots = np.diff(self.step_starts), self.slots.max() + 1
        cells = np.repeat(np.arange(len(sizes)) * n_slots, sizes) + self.slots
        if len(sizes) * n_slots <= 8 * len(cells):
            is_seen = np.zeros(len(sizes) * n_slots, bool)
            is_seen[cells] = True
            if np.count_nonzero(is_seen) == len(cells):
                return None
        repeats = self.table_rows(slice(0, len(cells)))[pd.Index(cells).duplicated()]
        return int(repeats.min()) if len(repeats) else None


def read_timeline(
    table: Table, names: KeyNames, keys: pd.DataFrame, lines: np.ndarray, options: DataOptions,
    needs_steps: bool,
) -> Timeline:  # fmt: skip
    """Without `needs_steps`, rows stay where they are if each symbol's own are in order."""
    days, times = _days_and_times(table, names, keys, lines, options)
    slots = _slots(table, keys[names.symbol], lines) if names.symbol else np.zeros_like(days)
    goes_back = days[1:] < days[:-1]
    if has_times := bool(times.any()):
        goes_back |= (days[1:] == days[:-1]) & (times[1:] < times[:-1])
    if goes_back.any() and not needs_steps:
        is_new = slots[1:] != slots[:-1]
        goes_back &= ~is_new if np.count_nonzero(is_new) == slots.max() else True
    if not goes_back.any():
        return Timeline(days, times, slots, np.zeros(0, np.int64))
    steps = _ranks(days)
    if has_times:
        steps = _ranks(steps * np.int64(len(times)) + _ranks(times))
    order = np.argsort(steps, kind="stable")
    return Timeline(days[order], times[order] if has_times else times, slots[order], order)


def codes_of(values: pd.Series) -> np.ndarray:
    """A whole number for each distinct value, or -1 for a missing one. Spaces do not count."""
    codes, distinct = pd.factorize(values)
    texts = pd.Series(distinct.astype(str)).str.strip()
    merged = np.append(pd.factorize(texts.mask(texts == ""))[0], -1)
    return codes if (merged[:-1] == np.arange(len(texts))).all() else merged[codes]


def _slots(table: Table, symbols: pd.Series, lines: np.ndarray) -> np.ndarray:
    slots = codes_of(symbols)
    table.refuse(slots < 0, lines, str(symbols.name), "the value is missing")
    return slots.astype(np.int64, copy=False)


def _days_and_times(
    table: Table, names: KeyNames, keys: pd.DataFrame, lines: np.ndarray, options: DataOptions
) -> tuple[np.ndarray, np.ndarray]:
    if not names.day:
        return np.arange(len(keys)), np.zeros(len(keys), np.int64)
    columns = [keys[name] for name in names[:2] if name]
    if (plain := _plain_keys(*columns)) is not None:
        return plain
    reader = KeyReader(table, Schema(features=(), day=names.day, time=names.time))
    reader.add(pl.DataFrame([pl.from_pandas(_typed(column)) for column in columns]))
    read = reader.finish(lines, options.date_order, is_settled=False)
    return np.array(read.date, np.int64), np.array(read.time, np.int64)


def _typed(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    return column.astype("string") if column.dtype == object else column


def _plain_keys(
    day: pd.Series, time: pd.Series | None = None
) -> tuple[np.ndarray, np.ndarray] | None:
    """The keys, if they need no parsing: day numbers or timestamps, and a whole-number time."""
    if not isinstance(day.dtype, np.dtype) or day.dtype.kind not in "iuM":
        return None
    values = day.to_numpy()
    if values.dtype.kind == "M":
        moments = values.astype("M8[us]", copy=False).view(np.int64)
        days = moments // _MICROSECONDS_A_DAY
        times, is_plain = moments - days * _MICROSECONDS_A_DAY, not np.isnat(values).any()
    else:
        days, times = values.astype(np.int64), np.zeros(len(values), np.int64)
        is_plain = days.max() < _MOST_DAY_NUMBER or (
            days.min() < _MOST_DAY_NUMBER and days.max() < 10**8
        )
    if time is not None:
        if not isinstance(time.dtype, np.dtype) or time.dtype.kind not in "iu":
            return None
        times = time.to_numpy().astype(np.int64)
    return (days, times) if is_plain else None


def _ranks(values: np.ndarray) -> np.ndarray:
    """Dense ranks, in the smallest type, as numpy sorts 16 bits in linear time."""
    codes, distinct = pd.factorize(values)
    return distinct.argsort().argsort().astype(np.min_scalar_type(len(distinct)))[codes]


def _starts(is_new: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.flatnonzero(is_new) + 1, [len(is_new) + 1]])
