"""Fit the families' weights in the blend, and trust the fit only as far as it has earned."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.special import ndtri

from nextrow.engine.decision import Decision
from nextrow.experiment.scoring import Scorer
from nextrow.model_selection.choosing import walk_forward

_N_PARTS, _N_BLOCKS = 8, 6
# However clear the past was, a family that did badly in it keeps a little.
_MOST_TRUST = 0.9


def fitted_weights(
    scorer: Scorer, decision: Decision, rows: np.ndarray, scores: Mapping[str, np.ndarray]
) -> dict[str, float]:
    """From each family's out-of-fold scores for these rows. The weights add up to 1.

    The best weights for the metric are shrunk towards equal ones, by how well choosing on earlier
    days did on later days. With no sign that it helps, the weights are equal.
    """
    scorer, n_families = replace(scorer, metric=scorer.metric.steadier), len(scores)
    table, equal = np.column_stack([*scores.values()]), np.full(n_families, 1 / n_families)

    @cache
    def merits(*parts: float) -> np.ndarray:
        answers = scorer.answers(rows, table @ np.divide(parts, sum(parts)), decision)
        return np.nan_to_num(scorer.metric.merits(scorer.scored(answers)))

    def best(days: slice) -> np.ndarray:
        """Hand out the parts one at a time, each to the family that it helps most with."""
        parts = np.zeros(n_families)
        for _ in range(_N_PARTS):
            parts = max(parts + np.eye(n_families), key=lambda more: merits(*more)[days].sum())
        return parts / _N_PARTS

    weights = equal
    if n_families > 1 and (scorer.store.weight[rows] > 0).any():
        plain = merits(*equal)
        test = walk_forward(
            lambda days: merits(*best(days)) - plain, len(plain), scorer.horizon, _N_BLOCKS
        )
        if test is not None and (z := -ndtri(test.p_value)) > 1:
            # James and Stein's factor: the share of a gain that is not expected to be noise.
            weights = equal + min(1 - 1 / z**2, _MOST_TRUST) * (best(slice(None)) - equal)
    return dict(zip(scores, weights.tolist(), strict=True))
