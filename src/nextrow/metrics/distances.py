"""Metrics of how far predictions are from their labels."""

from typing import Any

import numpy as np

from nextrow.engine.errors import DataError
from nextrow.metrics.metric import Metric
from nextrow.metrics.scored import Scored
from nextrow.metrics.utility import finite_columns


class R2(Metric):
    """1 - Σw(y - p)² / Σwy². Skill must also beat the labels' mean, which may not be zero."""

    name, title = "r2", "weighted R²"

    def daily(self, rows: Scored) -> np.ndarray:
        w, y, p = rows.weight, rows.label, rows.answer
        return rows.by_day(w * p * (2 * y - p), w * y**2)


class RMSE(Metric):
    name, title, form = "rmse", "RMSE", ".5g"
    higher_is_better = False

    def daily(self, rows: Scored) -> np.ndarray:
        return rows.by_day(rows.weight * (rows.label - rows.answer) ** 2, rows.weight)

    def combine(self, totals: np.ndarray) -> np.ndarray:
        return np.sqrt(totals[0] / totals[1])


class MAE(Metric):
    name, title, form = "mae", "MAE", ".5g"
    higher_is_better = False
    loss = "absolute"

    def daily(self, rows: Scored) -> np.ndarray:
        return rows.by_day(rows.weight * np.abs(rows.label - rows.answer), rows.weight)

    def baseline(self, rows: Scored) -> Scored:
        weights = rows.weight if rows.weight.any() else None
        return rows.answering(np.quantile(rows.label, 0.5, method="inverted_cdf", weights=weights))


def weighted_r2(weight: Any, label: Any, prediction: Any) -> float:
    """1 - Σw(y - p)² / Σwy². It is measured against predicting zero, and not the mean.

    Parameters
    ----------
    weight, label, prediction : (n,) array-like
        One number may stand for all weights.

    Examples
    --------
    >>> weighted_r2(weight=[1, 3], label=[2, -2], prediction=[0, -1])
    0.5625
    """
    w, y, p = finite_columns(len(label), weight=weight, label=label, prediction=prediction)
    if not (w * y**2).sum() > 0:
        raise DataError("R² is undefined when every weighted label is zero")
    return R2().value(Scored.of(np.zeros(len(y), int), w, y, p))
