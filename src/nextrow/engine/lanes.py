"""How the rows of a flat table are linked: along a lane, and across a time step."""

from __future__ import annotations

import numpy as np


class Lanes:
    """A lane is the rows that one state runs along: a symbol's, or those of one of its days.

    Attributes
    ----------
    names, lengths, last_rows : (n_lanes,) arrays
    rows : (n_rows,) array
        Lane after lane, each in time order.
    previous : (n_rows,) array
        For each row, its lane's row before, or `~k` if it starts the k-th lane.
    """

    def __init__(self, lane: np.ndarray) -> None:
        self.rows = rows = np.argsort(lane, kind="stable")
        starts = run_starts(lane[rows])
        self.names, self.lengths = lane[rows[starts]], np.diff(starts, append=len(rows))
        self.last_rows = rows[starts + self.lengths - 1]
        self.previous = np.empty(len(rows), np.int64)
        self.previous[rows[1:]] = rows[:-1]
        self.previous[rows[starts]] = ~np.arange(len(starts))


def seats_of(step: np.ndarray) -> np.ndarray:
    """(n_steps, most rows of a step): whether a row sits there. The rows fill it in their order."""
    sizes = np.diff(run_starts(step), append=len(step))
    return np.arange(sizes.max()) < sizes[:, None]


def run_starts(values: np.ndarray) -> np.ndarray:
    """Where each run of equal values starts."""
    return np.flatnonzero(np.append(True, values[1:] != values[:-1]))
