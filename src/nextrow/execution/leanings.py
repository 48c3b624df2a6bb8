"""Which of its inputs a model's predictions follow."""

from collections.abc import Sequence

import numpy as np

from nextrow.features.transform import Column

N_ROWS, _N_NAMED = 5000, 6


def leanings(
    features: np.ndarray, predictions: np.ndarray, columns: Sequence[Column]
) -> dict[str, float]:
    """The inputs with the largest correlations. Tails are cut, so that no one row decides."""
    found = {}
    for column, values in zip(columns, features.T, strict=True):
        known = np.isfinite(values)
        if not column.n_codes and known.sum() > 2 and np.ptp(predictions[known]):
            ordered = np.sort(values[known].astype(np.float64))
            tame = values[known].clip(ordered[len(ordered) // 100], ordered[~(len(ordered) // 100)])
            if np.ptp(tame):
                found[column.name] = round(float(np.corrcoef(tame, predictions[known])[0, 1]), 3)
    return dict(sorted(found.items(), key=lambda pair: -abs(pair[1]))[:_N_NAMED])
