"""A day store's rows as a metric takes them."""

import numpy as np

from nextrow.datasets.store import DayStore
from nextrow.metrics.scored import Scored


def scored_rows(
    store: DayStore,
    rows: np.ndarray,
    score: np.ndarray | float = 0.0,
    answer: np.ndarray | None = None,
) -> Scored:
    """Those of the rows that have a label. By default, the answers are the scores."""
    label, *others = store.returns[rows].T
    named = dict(zip(store.schema.returns[1:], others, strict=True))
    time = None if store.time is None else store.time[rows]
    known = store.date[rows], store.weight[rows], label
    return Scored.of(*known, score, answer, time=time, others=named)
