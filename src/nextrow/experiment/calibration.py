"""Fit the size of predictions to their labels, on out-of-fold rows."""

import numpy as np

from nextrow.metrics.scored import Scored
from nextrow.metrics.skill import MIN_DAYS

# How far from right a trained blend's size is expected to be, and the most that it is changed.
_USUAL_ERROR, _LIMITS = 0.15, (0.25, 2.0)


def fitted_scale(rows: Scored) -> float:
    """The least-squares factor, drawn back towards 1 as far as the days leave it in doubt."""
    if not len(rows) or len(rows.days) < MIN_DAYS or not rows.weight @ rows.score**2 > 0:
        return 1.0
    both, own = rows.by_day(rows.weight * rows.score * rows.label, rows.weight * rows.score**2).T
    slope, n_days = both.sum() / own.sum(), len(own)
    variance = np.sum((both - slope * own) ** 2) / own.sum() ** 2 * n_days / (n_days - 1)
    trust = _USUAL_ERROR**2 / (_USUAL_ERROR**2 + variance)
    return float(np.clip(1 + trust * (slope - 1), *_LIMITS))
