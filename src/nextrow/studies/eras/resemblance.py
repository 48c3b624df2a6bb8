"""The two criteria that need no target: originality and concordance."""

from itertools import combinations
from typing import Any

import numpy as np
from scipy.stats import ks_2samp
from sklearn.cluster import MiniBatchKMeans

from nextrow.features.column_scaler import ColumnScaler
from nextrow.studies.eras.panel import TRAIN, EraTable, chunks, sample

MOST_CORRELATION, LEAST_DISTANCE = 0.95, 0.03
MOST_DISCORD = 0.12

_N_CLUSTERS = 5
_CLUSTERED_CELLS = 10_000_000


def originality(predictions: np.ndarray, other: np.ndarray) -> dict[str, Any]:
    """Compare two submissions on the ids that both answer. A constant one has no correlation."""
    both = ~np.isnan(predictions) & ~np.isnan(other)
    ours, theirs = predictions[both], other[both]
    correlation = float(np.corrcoef(ours, theirs)[0, 1]) if np.ptp(ours) * np.ptp(theirs) else None
    distance = _distance(ours, theirs)
    return {
        "n_ids": len(ours),
        "correlation": correlation,
        "ks": distance,
        "passed": abs(correlation or 0) <= MOST_CORRELATION and distance > LEAST_DISTANCE,
    }


def concordance(panel: EraTable, predictions: np.ndarray) -> dict[str, Any] | None:
    """Do validation, test and live predictions look like one model's? None without two of them.

    `by_chance` is the score with the rows dealt to the parts at random. Few rows make it large.
    """
    rows = np.flatnonzero((panel.part != TRAIN) & ~np.isnan(predictions))
    part, values = panel.part[rows], predictions[rows]
    if len(np.unique(part)) < 2 or len(panel) < _N_CLUSTERS:
        return None
    cluster = _clusters(panel.features, rows)
    distances = cluster_distances(values, part, cluster)
    if not distances:
        return None
    dealt = cluster_distances(values, np.random.default_rng(0).permutation(part), cluster)
    score = float(np.mean(distances))
    return {
        "score": score,
        "clusters": distances,
        "by_chance": float(np.mean(dealt)) if dealt else None,
        "passed": score < MOST_DISCORD,
    }


def cluster_distances(values: np.ndarray, part: np.ndarray, cluster: np.ndarray) -> list[float]:
    """In each cluster that has rows of two parts or more, the largest KS statistic among them."""
    distances = []
    for inside in (cluster == number for number in np.unique(cluster)):
        groups = [values[inside & (part == code)] for code in np.unique(part[inside])]
        if len(groups) > 1:
            distances.append(max(_distance(*pair) for pair in combinations(groups, 2)))
    return distances


def _clusters(features: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Fitted on a sample of all rows, the training ones too, and applied to `rows`."""
    width = features.shape[1]
    some = features[sample(np.arange(len(features)), _CLUSTERED_CELLS // width)]
    centre = ColumnScaler.fit(some, np.float32).mean
    means = MiniBatchKMeans(_N_CLUSTERS, n_init=3, compute_labels=False, random_state=0)
    means.fit(np.nan_to_num(some - centre))
    parts = (np.nan_to_num(features[rows[chunk]] - centre) for chunk in chunks(len(rows), width))
    return np.concatenate([means.predict(values) for values in parts])


def _distance(first: np.ndarray, second: np.ndarray) -> float:
    # Only the p-value, which is not used, divides by zero on single rows.
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(ks_2samp(first, second, method="asymp").statistic)
