"""Choosing a decision's settings on out-of-fold scores."""

from itertools import product

import numpy as np

from nextrow.engine.decision import Decision
from nextrow.metrics.metric import Metric
from nextrow.metrics.scored import Scored

_N_CANDIDATES = 41
_SMOOTHING = 0.2  # of the scores' standard deviation
# A position's standard deviation and its mean's distance from the middle, in half its range.
_SWINGS, _OFFSETS = (0, 0.1, 0.25, 0.5, 1), (0, -0.2, 0.2, -0.4, 0.4)


def plain_decision(metric: Metric, task: str | None) -> Decision:
    """The metric's decision, with nothing chosen. A classifier trades at even odds."""
    return metric.decision._replace(threshold=0.5 if task == "classification" else 0.0)


def fitted_decision(metric: Metric, decision: Decision, rows: Scored) -> Decision:
    """The threshold of a trade, or the size of a position, that suits these rows."""
    if decision.kind == "trade":
        threshold = best_threshold(rows.weight, rows.label, rows.score, decision.threshold)
        return decision._replace(threshold=threshold)
    if decision.kind == "position" and len(rows) and rows.score.std() > 0:
        return _best_position(metric, decision, rows)
    return decision


def _best_position(metric: Metric, decision: Decision, rows: Scored) -> Decision:
    """From a coarse grid, which a few hundred days cannot fit too closely."""
    middle, reach = (decision.high + decision.low) / 2, (decision.high - decision.low) / 2
    tried = []
    for swing, offset in product(_SWINGS, _OFFSETS):
        scale = float(swing * reach / rows.score.std())
        centre = float(middle + offset * reach - scale * rows.score.mean())
        tried.append(decision._replace(centre=centre, scale=scale))

    def merit(option: Decision) -> float:
        value = metric.value(rows.answering(rows.score, option.answers(rows.score)))
        # Sizes that differ only by rounding count as equal, and then the plainest wins.
        return float(f"{np.nan_to_num(metric.sign * value, nan=-np.inf):.9g}")

    return max(tried, key=merit)


def best_threshold(
    weight: np.ndarray, resp: np.ndarray, score: np.ndarray, default: float
) -> float:
    """The threshold with the most profit, among the middle 80% of the scores.

    Profit is taken with a soft edge, or one lucky heavy row would decide the place.
    """
    gain, score = (weight * resp)[weight > 0], score[weight > 0]
    if len(score) == 0 or score.std() == 0:
        return default
    candidates = np.quantile(score, np.linspace(0.1, 0.9, _N_CANDIDATES))
    profits = [gain @ np.tanh((score - c) / (_SMOOTHING * score.std())) for c in candidates]
    return float(candidates[np.argmax(profits)])
