"""Replay a bundle through the engine, and hold it against the frameworks' predictions."""

import time
from typing import Any, NamedTuple

import numpy as np

from nextrow.datasets.store import DayStore
from nextrow.engine.bundle import Bundle
from nextrow.engine.errors import NextrowError
from nextrow.features.targets import Task
from nextrow.kaggle.replay import serve_batches, warmed_stream
from nextrow.progress import progress

PARITY_TOLERANCE = 1e-4
_CHUNK_ROWS = 8192


class Served(NamedTuple):
    """What the engine did, row by row. `seconds` is for the rows of positive weight.

    For batches, `seconds` is for each time step, and `score` is frozen as the frameworks' is.
    `updated` then holds the predictions of a bundle with updates.
    """

    score: np.ndarray
    action: np.ndarray
    seconds: np.ndarray
    updated: np.ndarray | None = None


def serve(bundle: Bundle, store: DayStore, rows: slice) -> Served:
    """Two passes: one as a kernel runs, timed, and one for the scores that it can do without."""
    if bundle.is_batched:
        forecast: Any = serve_batches(bundle, store, rows, None)
        action = ((forecast.frozen >= bundle.threshold) & (store.weight[rows] > 0)).astype(np.int8)
        updated = forecast.prediction if bundle.updates else None
        return Served(forecast.frozen, action, forecast.seconds, updated)
    acting, clock = warmed_stream(bundle, store, rows.start), time.perf_counter
    scoring = bundle.stream(after=acting)
    features, dates, weights = store.features[rows], store.date[rows], store.weight[rows]
    n_rows = len(dates)
    score, action, seconds = np.empty(n_rows), np.empty(n_rows, np.int8), np.empty(n_rows)
    with progress("Replaying row by row") as report:
        for start in range(0, n_rows, _CHUNK_ROWS):
            chunk = range(start, min(start + _CHUNK_ROWS, n_rows))
            for i in chunk:
                row, date, weight, began = features[i], dates[i], weights[i], clock()
                action[i] = acting.step(row, date, weight)
                seconds[i] = clock() - began
            score[chunk] = [scoring.score(features[i], dates[i]) for i in chunk]
            report(start / n_rows)
    return Served(score, action, seconds[weights > 0] if weights.any() else seconds)


def batch_scores(bundle: Bundle, store: DayStore) -> np.ndarray:
    stream, scores = bundle.stream(), np.empty(len(store))
    with progress("Scoring all days") as report:
        for start in range(0, len(store), _CHUNK_ROWS):
            part = slice(start, start + _CHUNK_ROWS)
            scores[part] = stream.scores(store.features[part], store.date[part])
            report(start / len(store))
    return scores


def check_parity(
    served: Served,
    reference: np.ndarray,
    threshold: float,
    store: DayStore,
    rows: slice,
    task: Task = "classification",
) -> dict[str, Any]:
    """Raise unless the engine served what the frameworks predict."""
    # A regressor answers in its label's unit, and float32 cannot hold 1e-4 of a large one.
    size = np.sqrt(np.mean(store.resp[rows] ** 2)) if task == "regression" else 1.0
    tolerance = PARITY_TOLERANCE * max(1.0, float(size))
    difference = np.nan_to_num(np.abs(served.score - reference), nan=np.inf)
    wanted = (reference >= threshold) & (store.weight[rows] > 0)
    clear = np.abs(reference - threshold) > tolerance
    n_mismatches, worst = int(((served.action != wanted) & clear).sum()), int(difference.argmax())
    if n_mismatches or difference[worst] > tolerance:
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
        "tolerance": tolerance,
    }
