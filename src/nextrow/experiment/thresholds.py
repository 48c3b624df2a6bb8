"""Choosing the threshold on out-of-fold scores."""

import numpy as np

_N_CANDIDATES = 41
_SMOOTHING = 0.2  # of the scores' standard deviation


def default_threshold(task: str) -> float:
    return 0.5 if task == "classification" else 0.0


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
