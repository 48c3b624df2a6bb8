"""Metrics of trading some rows and passing on the others."""

import numpy as np

from nextrow.engine.decision import Decision
from nextrow.metrics.metric import Metric
from nextrow.metrics.scored import Scored
from nextrow.metrics.utility import utility_of_totals


class Profit(Metric):
    """The sum of weight x return over the trades."""

    name = title = "profit"
    form = ",.2f"
    decision = Decision("trade")
    loss = "log"
    chance = "random trading"
    merit_title: str | None = "profit a day"

    def daily(self, rows: Scored) -> np.ndarray:
        profit = self.merits(rows)
        return np.column_stack([profit, profit**2, np.ones(len(profit))])

    def combine(self, totals: np.ndarray) -> np.ndarray:
        return totals[0]

    def merits(self, rows: Scored) -> np.ndarray:
        return rows.by_day(rows.weight * rows.label * rows.answer)[:, 0]

    def baseline(self, rows: Scored) -> Scored:
        """Trade the same share of the weight at random, so that a rising market does not count."""
        rate = np.average(rows.answer, weights=rows.weight) if rows.weight.any() else 0.0
        return rows.answering(rate)

    @property
    def steadier(self) -> Metric:
        return AUC()


class Utility(Profit):
    """Jane Street's score of 2020; see `nextrow.utility`."""

    name = title = "utility"

    def combine(self, totals: np.ndarray) -> np.ndarray:
        return utility_of_totals(*totals)


class AUC(Metric):
    """The chance that a row with a gain scores above a row without one. Rows weigh the same."""

    name, title = "auc", "AUC"
    decision = Decision("trade")
    loss = "log"
    chance = "guessing"

    def daily(self, rows: Scored) -> np.ndarray:
        """DeLong's placements: the share of the other class that each row is rightly beyond."""
        is_up, place = rows.label > 0, np.unique(rows.score, return_inverse=True)[1]
        # A row with neither weight nor return, such as a stale close, has no outcome to foresee.
        is_down = ~is_up & ((rows.weight > 0) | (rows.label < 0))
        ups, downs = np.bincount(place, is_up), np.bincount(place, is_down)
        with np.errstate(all="ignore"):
            beats = is_up * ((downs.cumsum() - downs / 2) / downs.sum())[place]
            trails = is_down * (1 - (ups.cumsum() - ups / 2) / ups.sum())[place]
            return rows.by_day(beats, is_up, trails, is_down, beats.sum() / ups.sum(), 1)

    def combine(self, totals: np.ndarray) -> np.ndarray:
        # Over all days the three are equal. Without one, it has moved through both classes.
        return totals[0] / totals[1] + totals[2] / totals[3] - totals[4] / totals[5]
