"""From each day's raw bars to that day's rows. Training and serving both go through here."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from nextrow.datasets.prices.features import COLUMNS, QUARTER, YEAR, price_formulas
from nextrow.datasets.prices.repairs import Fields, RepairedDay, Repairer
from nextrow.datasets.schema import Schema
from nextrow.engine.formula_parser import compile_formulas
from nextrow.engine.formula_runner import FormulaRunner


class DayRows(NamedTuple):
    """A row for each stock that has a close.

    Attributes
    ----------
    stocks : array
        Their places in the day's fields.
    features, weight : arrays
    shown : array
        Each stock's relative return since the market's last day, if it traded on both.
    """

    stocks: np.ndarray
    features: np.ndarray
    weight: np.ndarray
    shown: np.ndarray


class PriceMarket:
    """Remembers the stocks' pasts. `like` is the schema of the bundle that is to be served."""

    def __init__(self, fields: Collection[str], splits: str | None, like: Schema | None) -> None:
        # Bundles of formats 1 and 2 were trained on the bars as they came.
        self.is_raw = like is not None and like.price_days is None
        self._like, self._last_prices = like, np.zeros(0)
        self._repairer = Repairer(keeps_jumps=self.is_raw or splits == "keep")
        fields = {*fields, *["volume"] * ("adjusted_volume" in fields)}
        formulas = price_formulas(fields, 0) if self.is_raw else price_formulas(fields)
        self._formulas = FormulaRunner(compile_formulas(formulas, COLUMNS))
        self.features = tuple(self._formulas.plan.names[:-1])
        self.first_day, self.n_days = 0, 0

    def step(self, day: int, fields: Fields) -> tuple[RepairedDay, DayRows | None]:
        """There are no rows on a holiday, or where one stock alone has a new price."""
        repaired = self._repairer.step(fields)
        has_close = ~np.isnan(repaired.price)
        if self.is_raw:
            repaired = repaired._replace(is_fresh=has_close)
        if repaired.is_fresh.sum() < (1 if self.is_raw else 2):
            return repaired, None
        self.first_day, self.n_days = self.first_day if self.n_days else day, self.n_days + 1
        bars, places = self._bars(fields, repaired), np.arange(len(has_close))
        values = self._formulas.run(bars, day, 0, places, np.float64)[has_close]
        with np.errstate(over="ignore"):
            features = values[:, :-1].astype(np.float32)
        features[np.isinf(features)] = np.nan
        return repaired, DayRows(
            places[has_close], features, values[:, -1], self._shown(bars[:, 0])
        )

    @property
    def n_days_needed(self) -> int:
        """How many earlier days a row needs, to have the features that training would give it."""
        if self._like is None or self._like.price_days is None:
            return 0
        first_day, n_days = self._like.price_days
        if self.first_day <= first_day:
            return 0
        return YEAR if n_days > YEAR else min(QUARTER, n_days - 1)

    @property
    def has_history(self) -> bool:
        """Whether the latest day has that many before it."""
        return self.n_days > self.n_days_needed

    def _bars(self, fields: Fields, repaired: RepairedDay) -> np.ndarray:
        bars = np.full((len(repaired.price), len(COLUMNS)), np.nan)
        given = {**fields, "price": repaired.price}
        given |= {} if self.is_raw else {"volume": repaired.volume}
        for j, name in enumerate(COLUMNS):
            bars[:, j] = given.get(name, np.nan)
        if not self.is_raw:
            bars[~repaired.is_fresh] = np.nan
        if repaired.removed.any():
            # A misprinted close cannot be compared with the rest of its bar.
            is_far = np.abs(np.log(bars[:, 1:4] / bars[:, 4:5])) > np.log(1.4)
            bars[:, 1:4][is_far & (repaired.removed != 0)[:, None]] = np.nan
        return bars

    def _shown(self, prices: np.ndarray) -> np.ndarray:
        moves = prices[: len(self._last_prices)] / self._last_prices
        self._last_prices, known = prices, moves[~np.isnan(moves)]
        return moves - known.mean() if len(known) else moves


def too_little_history(n_days: int, n_needed: int) -> str:
    return (
        f"it has {n_days} days of prices, and the bundle's features look {n_needed} days back; "
        f"give prices that start {n_needed} trading days before the first day to answer"
    )
