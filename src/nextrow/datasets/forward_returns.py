"""Labels that are made from a price column, such as `forward_return(close, 5)`.

They look ahead, so they are no function of the formulas. They exist only as labels, and no
feature can name one.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nextrow.datasets.keys import KeyReader
from nextrow.datasets.roles import find_roles
from nextrow.datasets.schema import NEVER, DataOptions, Schema
from nextrow.engine.errors import SettingsError
from nextrow.io.table import Batch, Table, Wanted

_NOW, _LATER = pl.col("now"), pl.col("later")
_RATIO = pl.when((_NOW > 0) & (_LATER > 0)).then(_LATER / _NOW)
_KINDS = {
    "forward_return": _RATIO - 1,
    "forward_log_return": _RATIO.log(),
    "forward_excess_return": _RATIO - _RATIO.mean().over("step"),
    "forward_change": _LATER - _NOW,
}


class _Label(NamedTuple):
    kind: str
    column: str
    n_steps: int


def with_forward_returns(table: Table, options: DataOptions, like: Schema | None) -> Table:
    """The table, with a column for each label that is to be made."""
    names = options.labels or (like.returns if like else ())
    made = {name: _parse(name, table) for name in names if "(" in name and not table.find(name)}
    return ForwardReturns(table, made, options, like) if made else table


def _parse(name: str, table: Table) -> _Label:
    match = re.fullmatch(r"(\w+)\(\s*(.+?)\s*,\s*([1-9]\d{0,5})\s*\)", name)
    if not match or match[1] not in _KINDS:
        raise SettingsError(
            f"{table.name}: it has no column {name!r}; to make a label, write one of "
            f"{', '.join(_KINDS)} with a column and a number of steps, as in "
            "forward_return(close, 5)"
        )
    return _Label(match[1], table.require([match[2].strip("'\"")])[0], int(match[3]))


class ForwardReturns(Table):
    """A label compares a row with its symbol's row `n_steps` of the table's time steps later.

    It is missing if there is no such row, or no price in either.
    """

    def __init__(
        self, table: Table, labels: dict[str, _Label], options: DataOptions, like: Schema | None
    ) -> None:
        super().__init__(table.name, [*table.columns, *labels])
        self.unit, self.decimal = table.unit, table.decimal
        self._table, self._labels, self._options, self._like = table, labels, options, like

    def place(self, line: int) -> str:
        return self._table.place(line)

    def _raw_batches(self, wanted: Wanted) -> Iterator[Batch]:
        real = {name: kind for name, kind in wanted.items() if name not in self._labels}
        made, start = [name for name in wanted if name in self._labels], 0
        for batch in self._table._raw_batches(real or {self.columns[0]: None}):
            labels: Any = self._rows[made].slice(start, len(batch.lines)) if made else []
            start += len(batch.lines)
            yield batch._replace(frame=batch.frame.with_columns(labels) if real else labels)

    def timed_options(self) -> DataOptions:
        """The options, with the horizon that these labels have. A reveal must not come sooner."""
        options, n = self._options, max(label.n_steps for label in self._labels.values())
        days = self._rows.unique("step").sort("step")["day"].rank("dense").to_numpy().astype(int)
        horizon = int(np.max(days[n:] - days[:-n], initial=0))
        reveal = self._like.reveal if self._like else options.reveal
        if reveal and reveal != NEVER:
            soonest = n if reveal.unit == "steps" else horizon + (days[-1] < len(days))
            if reveal.n < soonest:
                raise self.error(
                    f"its labels look {n} steps ahead, and would be seen early if revealed "
                    f"{reveal} later; they need {soonest} {reveal.unit}"
                )
        if len(options.labels) > len(self._labels) and options.horizon is None:
            raise SettingsError(
                "with labels of the table beside ones that are made, give --horizon, the days that "
                "the table's own look ahead, or 0 if they end within their day"
            )
        return options.model_copy(update={"horizon": max(horizon, options.horizon or 0)})

    @cached_property
    def _rows(self) -> pl.DataFrame:
        """Each row's day, step and labels, in the table's order."""
        table, options = self._table, self._options
        schema = find_roles(self, options, self._like).schema
        reader, prices = KeyReader(table, schema), [label.column for label in self._labels.values()]
        wanted: Wanted = dict.fromkeys(reader.columns.values()) | dict.fromkeys(prices, pl.Float64)
        frame, lines, *_ = table.read(wanted)
        reader.add(frame)
        keys = reader.finish(lines, options.date_order, is_settled=False)
        if repeat := keys.first_repeat(keys.time_order()):
            line, earlier = lines[list(repeat)]
            lacking = "--time" if schema.symbol else "--symbol"
            cause = f"{table.place(earlier)} has the same day, time and symbol, so a later price"
            raise table.error(
                f"{cause} is ambiguous; name what tells them apart with {lacking}", line
            )
        symbol = 0 if keys.symbol is None else keys.symbol
        rows = pl.DataFrame({"day": keys.date, "time": keys.time, "symbol": symbol})
        rows = rows.with_columns(step=pl.struct("day", "time").rank("dense").cast(pl.Int64))
        for name, (kind, column, n_steps) in self._labels.items():
            price = (
                frame[column].fill_nan(None).set(frame[column].is_infinite().fill_null(False), None)
            )
            now = rows.select("step", "symbol", now=price)
            later = now.select(pl.col("step") - n_steps, "symbol", later=_NOW)
            pairs = now.join(later, on=["step", "symbol"], how="left", maintain_order="left")
            rows = rows.with_columns(pairs.select(_KINDS[kind].alias(name)))
        return rows
