"""Metrics of how well predictions order their labels, whatever their scale."""

import numpy as np
import polars as pl

from nextrow.metrics.metric import Metric
from nextrow.metrics.scored import Scored

_TRADING_DAYS = 252


def ranks_in_steps(rows: Scored, values: np.ndarray) -> np.ndarray:
    """From 1 in each step. Ties share their mean rank."""
    frame = pl.DataFrame([pl.Series("step", rows.step).set_sorted(), pl.Series("value", values)])
    return frame.select(pl.col("value").rank().over("step")).to_series().to_numpy()


def centred_in_steps(rows: Scored, values: np.ndarray) -> np.ndarray:
    """Less their step's weighted mean. Equal values give exact zeros."""
    shifted = values - values[rows.step_starts][rows.step]
    total, weight = rows.by_step(rows.weight * shifted, rows.weight).T
    return shifted - (total / np.where(weight > 0, weight, 1))[rows.step]


def step_correlations(rows: Scored, answer: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Weighted, for each step. It is 0 for equal answers, and NaN for equal labels."""
    p, y, w = centred_in_steps(rows, answer), centred_in_steps(rows, label), rows.weight
    both, answers, labels = rows.by_step(w * p * y, w * p * p, w * y * y).T
    return both / np.sqrt(np.where(answers > 0, answers, 1) * np.where(labels > 0, labels, np.nan))


def mean_over_std(totals: np.ndarray, ddof: int = 1) -> np.ndarray:
    """From the totals of x, x² and 1. Values that never vary give 0."""
    total, squares, count = totals
    variance = (squares - total**2 / count) / (count - ddof)
    return total / count / np.sqrt(np.where(variance > 1e-14 * squares / count, variance, np.inf))


class IC(Metric):
    """The mean over the steps of Pearson's correlation within each."""

    name, title = "ic", "IC"
    stops_on_score = is_relative = True

    def by_step(self, rows: Scored) -> np.ndarray:
        return step_correlations(rows, rows.answer, rows.label)

    def daily(self, rows: Scored) -> np.ndarray:
        values = self.by_step(rows)
        return rows.steps_by_day(np.nan_to_num(values), ~np.isnan(values))

    def unfit_for(self, rows: Scored) -> str | None:
        if rows.step[-1] + 1 < len(rows):
            return None
        return "it compares the rows of a step, and no step has more than one; try pearson or r2"


class RankIC(IC):
    """The same for Spearman's correlation."""

    name, title = "rank_ic", "rank IC"
    # A few huge labels would rule the squared loss, and count for no more than others here.
    loss = "huber"

    def by_step(self, rows: Scored) -> np.ndarray:
        label = rows.once("label ranks", lambda: ranks_in_steps(rows, rows.label))
        return step_correlations(rows, ranks_in_steps(rows, rows.answer), label)


class Pearson(Metric):
    """One weighted correlation over all rows."""

    name, title = "pearson", "correlation"
    stops_on_score = True

    def daily(self, rows: Scored) -> np.ndarray:
        w, p, y = rows.weight, rows.answer - rows.answer[0], rows.label - rows.label[0]
        return rows.by_day(w, w * p, w * y, w * p * p, w * y * y, w * p * y)

    def combine(self, totals: np.ndarray) -> np.ndarray:
        p, y, pp, yy, py = totals[1:] / totals[0]
        return (py - p * y) / np.sqrt(np.where(pp > p * p, pp - p * p, np.inf) * (yy - y * y))


class Sharpe(Metric):
    """Of daily returns before costs, times √252.

    Each step holds one unit in all, long and short in proportion to weight x (prediction less the
    step's mean). A step of one row is long or short by its prediction's sign.
    """

    name, title, form = "sharpe", "Sharpe ratio", ".2f"
    loss = "huber"
    is_relative = True
    chance = "a constant position"

    def daily(self, rows: Scored) -> np.ndarray:
        is_alone = np.bincount(rows.step)[rows.step] == 1
        held = rows.weight * np.where(is_alone, rows.answer, centred_in_steps(rows, rows.answer))
        earned, size = rows.by_step(held * rows.label, np.abs(held)).T
        (returns,) = rows.steps_by_day(earned / np.where(size > 0, size, 1)).T
        return np.column_stack([returns, returns**2, np.ones(len(returns))])

    def combine(self, totals: np.ndarray) -> np.ndarray:
        return np.sqrt(_TRADING_DAYS) * mean_over_std(totals)
