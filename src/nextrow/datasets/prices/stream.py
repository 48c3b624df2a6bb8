"""Serve a bundle that was trained on daily prices, from each day's raw bars."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from nextrow.datasets.predicting import first_learning_day
from nextrow.datasets.prices.market import DayRows, PriceMarket, too_little_history
from nextrow.datasets.prices.reading import PriceGrid, read_prices
from nextrow.datasets.schema import DataOptions, Schema
from nextrow.engine.bundle import Bundle
from nextrow.engine.columns import Codes, some_of
from nextrow.engine.errors import NextrowError
from nextrow.io.sources import open_table
from nextrow.io.table import Table

if TYPE_CHECKING:
    import pandas as pd


class PriceStream:
    """Answers each day's bars as they come. `Bundle.price_stream` makes one.

    Bars may be a frame or a file, in any layout that `nextrow.run` reads. Its answers are those
    that `Bundle.predict` gives for a file of all the bars so far.
    """

    def __init__(self, bundle: Bundle, history: Any, options: dict[str, Any]) -> None:
        self._bundle, self._like = bundle, Schema.parse(bundle.schema, "the bundle's schema")
        if self._like.kind != "prices":
            raise NextrowError("this bundle was not trained on daily prices, so it takes no bars")
        self._options = DataOptions.parse(self._like.price_columns | options, "the data options")
        self._stream, self._codes = bundle.new_stream(), Codes(self._like.symbols, grows=True)
        self._slots: dict[str, int] = {}
        self._last_day, self._waiting = -1, (np.zeros(0, int), np.zeros(0), 0)

        table, grid = self._read(history)
        self._fields = set(grid.fields)
        self._market = PriceMarket(self._fields, self._options.splits, self._like)
        if missing := [name for name in bundle.features if name not in self._market.features]:
            raise table.error(f"it lacks the fields for the bundle's features {some_of(missing)}")
        self._places = [*map(self._market.features.index, bundle.features)]
        for _ in self._answers(grid):
            pass
        if self._market.n_days < self._market.n_days_needed:
            raise table.error(too_little_history(self._market.n_days, self._market.n_days_needed))

    def step(self, bars: Any) -> "pd.DataFrame":
        """Take the bars of the next day, or of several, and answer for each stock with a close.

        Returns
        -------
        pandas frame
            The day and the stock as `bars` has them, `prediction`, and for a bundle that decides,
            `action`. It is empty for a day on which fewer than two stocks have a new price.
        """
        table, grid = self._read(bars)
        if grid.days[0] <= self._last_day:
            raise table.error(f"day {grid.days[0]} is not after the last one, {self._last_day}")
        if odd := sorted(self._fields ^ set(grid.fields)):
            raise table.error(f"it and the history differ in the fields {some_of(odd)}")
        none = np.zeros(0, int), np.zeros(0, int), np.zeros(0), np.zeros(0)
        day, stock, score, weight = map(
            np.concatenate, zip(none, *self._answers(grid), strict=True)
        )
        answers = grid.keys(day, stock).with_columns(prediction=pl.Series(score))
        if self._bundle.decision.kind != "value":
            steps = np.unique(day, return_inverse=True)[1]
            actions = self._bundle.decision.answers(score, weight, steps)
            answers = answers.with_columns(action=pl.Series(actions))
        return answers[np.argsort(grid.input_places(day, stock))].to_pandas()

    def _read(self, bars: Any) -> tuple[Table, PriceGrid]:
        table = open_table(bars, self._options.decimal, self._options.encoding)
        return table, read_prices(table, self._options)

    def _answers(self, grid: PriceGrid) -> Iterator[tuple[np.ndarray, ...]]:
        """For each day that is answered: its rows' places in the grid, scores and weights."""
        slots = np.array([self._slots.setdefault(name, len(self._slots)) for name in grid.symbols])
        codes, stock_in = self._codes(grid.symbols).astype(int), np.zeros(len(self._slots), int)
        stock_in[slots] = np.arange(len(slots))
        for i, day in enumerate(map(int, grid.days)):
            fields = {field: np.full(len(self._slots), np.nan) for field in grid.fields}
            for field, values in fields.items():
                values[slots] = grid.fields[field][i]
            self._last_day, (_, rows) = day, self._market.step(day, fields)
            if rows and self._market.has_history:
                # A store has each day's stocks in the order of their names.
                order = np.argsort(stock_in[rows.stocks])
                rows = DayRows(
                    rows.stocks[order], rows.features[order], rows.weight[order], rows.shown
                )
                stocks = stock_in[rows.stocks]
                scores = self._scores(day, rows, codes[stocks])
                yield np.full(len(stocks), i), stocks, scores, rows.weight

    def _scores(self, day: int, rows: DayRows, codes: np.ndarray) -> np.ndarray:
        features = rows.features.take(self._places, axis=1)
        if not self._bundle.in_steps:
            return self._stream.scores(features, np.full(len(features), day))
        slots, earlier_codes, earlier_day = self._waiting
        self._stream.is_learning = day >= first_learning_day(self._bundle)
        self._stream.learn(0, earlier_codes, rows.shown[slots], earlier_day if len(slots) else None)
        self._waiting = rows.stocks, codes, day
        return self._stream.step(features, day, np.zeros(len(codes), int), codes, rows.weight)
