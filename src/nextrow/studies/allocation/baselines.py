"""Simple forecasts to beat. Each gives a value for each of a panel's test rows."""

import numpy as np

from nextrow.models.learner import Learner
from nextrow.studies.allocation.features import WINDOW, standardise
from nextrow.studies.allocation.panel import EntityPanel, carry_forward
from nextrow.studies.allocation.pooled import fit_learner

_N_NEIGHBOURS = 5


def last_known(panel: EntityPanel) -> np.ndarray:
    return _or_mean(panel, carry_forward(panel.labels)[panel.test])


def interpolation(panel: EntityPanel) -> np.ndarray:
    """A straight line between the labels on either side, or else the nearest. It looks ahead."""
    filled, periods = panel.labels.copy(), np.arange(len(panel.labels))
    for path, known in zip(filled.T, panel.is_labelled.T, strict=True):
        if known.any():
            path[:] = np.interp(periods, periods[known], path[known])
    return _or_mean(panel, filled[panel.test])


def nearest_paths(panel: EntityPanel) -> np.ndarray:
    """The last label, plus the change since then of the five entities with the closest paths."""
    from sklearn.neighbors import NearestNeighbors

    filled, is_labelled = _or_mean(panel, carry_forward(panel.labels)), panel.is_labelled
    last_labelled = np.maximum.accumulate(is_labelled * np.arange(len(filled))[:, None])
    predicted, (periods, entities) = filled[panel.test], panel.test
    for period in np.unique(periods[periods > 0]):
        if not len(known := np.flatnonzero(is_labelled[period])):
            continue
        paths, asked = filled[max(period - WINDOW, 0) : period].T, entities[periods == period]
        search = NearestNeighbors(n_neighbors=min(_N_NEIGHBOURS, len(known))).fit(paths[known])
        distances, places = search.kneighbors(paths[asked])
        near, since = known[places], last_labelled[period, asked][:, None]
        changes = filled[period, near] - filled[since, near]
        predicted[periods == period] += np.average(changes, 1, 1 / distances.clip(1e-30))
    return predicted


def raw_columns(panel: EntityPanel, learner: Learner, seed: int) -> np.ndarray:
    """The learner on the period and the features, fitted on all labels. It looks ahead."""
    known, has_row = panel.is_labelled, panel.has_row
    if known.sum() < 2:
        return last_known(panel)
    rows = standardise(np.column_stack([np.nonzero(has_row)[0], panel.features[has_row]]))
    predicted = np.full(known.shape, np.nan)
    predicted[has_row] = fit_learner(learner, rows[known[has_row]], panel.labels[known], seed)(rows)
    return predicted[panel.test]


def _or_mean(panel: EntityPanel, values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values, nan=np.nanmean(panel.labels))
