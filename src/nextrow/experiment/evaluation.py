"""Blend stored predictions, replay the bundle beside them, and score both."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nextrow.data.store import DayStore
from nextrow.engine.blend import middle_mean
from nextrow.engine.bundle import Bundle
from nextrow.engine.errors import NextrowError
from nextrow.experiment.jobs import Job
from nextrow.kaggle.replay import warmed_stream
from nextrow.progress import progress

PARITY_TOLERANCE = 1e-4


class Served(NamedTuple):
    """What the engine did, row by row. `seconds` is for the rows of positive weight."""

    score: np.ndarray
    action: np.ndarray
    seconds: np.ndarray


def blend(jobs: Sequence[Job], part: str, keep: float) -> np.ndarray:
    """The two-stage blend of the frameworks' own predictions."""
    labels = [
        middle_mean([job.predictions(part) for job in jobs if job.family == family], keep, axis=0)
        for family in dict.fromkeys(job.family for job in jobs)
    ]
    return middle_mean(np.hstack(labels), keep)


def serve(bundle: Bundle, store: DayStore, rows: slice) -> Served:
    stream, clock = warmed_stream(bundle, store, rows.start), time.perf_counter
    features, dates, weights = store.features[rows], store.date[rows], store.weight[rows]
    score, action, seconds = (
        np.empty(len(dates)),
        np.zeros(len(dates), np.int8),
        np.zeros(len(dates)),
    )
    with progress("Replaying row by row") as report:
        for i, (row, date, weight) in enumerate(zip(features, dates, weights, strict=True)):
            if weight > 0:
                began = clock()
                action[i] = stream.step(row, date, weight)
                seconds[i], score[i] = clock() - began, stream.last_score
            else:
                score[i] = stream.score(row, date)
            if i % 4096 == 0:
                report(i / len(dates))
    return Served(score, action, seconds[weights > 0] if weights.any() else seconds)


def check_parity(
    served: Served, reference: np.ndarray, threshold: float, store: DayStore, rows: slice
) -> dict[str, Any]:
    """Raise unless the engine served what the frameworks predict."""
    difference = np.nan_to_num(np.abs(served.score - reference), nan=np.inf)
    wanted = (reference >= threshold) & (store.weight[rows] > 0)
    clear = np.abs(reference - threshold) > PARITY_TOLERANCE
    n_mismatches, worst = int(((served.action != wanted) & clear).sum()), int(difference.argmax())
    if n_mismatches or difference[worst] > PARITY_TOLERANCE:
        raise NextrowError(
            f"parity failed, so no bundle was written: {n_mismatches} actions differ, and at ts_id "
            f"{store.ts_id[rows][worst]} the engine scores {served.score[worst]:.6f} where the "
            f"frameworks score {reference[worst]:.6f}. Inputs far outside the training range can "
            "do this; give each net the standardize transform"
        )
    return {
        "max_score_diff": float(difference[worst]),
        "action_mismatches": n_mismatches,
        "n_rows": len(difference),
        "tolerance": PARITY_TOLERANCE,
    }
