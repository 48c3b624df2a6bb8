"""Adversarial selection: keep the training rows that could pass for the tournament's."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from nextrow.features.column_scaler import ColumnScaler
from nextrow.progress import Report, ignore
from nextrow.studies.eras.calendar import HIDDEN_ERA
from nextrow.studies.eras.panel import chunks, sample

LEAST_KEPT_SHARE = 0.1

_N_FOLDS = 5
# Distances in hundreds of dimensions are mostly noise, and slow.
_MOST_FEATURES = 32
# The rows of each class that vote are as many as this many distances allow, within these limits.
_DISTANCES, _VOTERS = 1_000_000_000, (1000, 5000)
_MEASURED_ROWS = 5000


class Likeness(NamedTuple):
    """The tournament's share of each row's neighbours, out of fold.

    `train` has a score for each training row, and `tournament` for a sample of the others.
    """

    train: np.ndarray
    tournament: np.ndarray

    def kept(self, above: float) -> np.ndarray:
        """Which training rows score above this; but never fewer than the best tenth."""
        floor = np.quantile(self.train, 1 - LEAST_KEPT_SHARE, method="lower")
        return (self.train > above) | (self.train >= floor)


def likeness(
    features: np.ndarray,
    era: np.ndarray,
    train: np.ndarray,
    tournament: np.ndarray,
    n_neighbours: int = 100,
    seed: int = 0,
    report: Report = ignore,
) -> Likeness:
    """Score rows by their nearest neighbours among equally many of each class.

    No row is scored by its own era, whose rows would vouch for it.
    """
    rows = np.concatenate([train, sample(tournament, _MEASURED_ROWS, seed)])
    fold = np.zeros(len(era), np.int8)
    for side in (train, tournament):
        fold[side] = _folds(era[side])
    n_voters, scores = int(np.clip(_DISTANCES // (2 * len(rows)), *_VOTERS)), np.empty(len(rows))
    for k in range(_N_FOLDS):
        sides = [side[fold[side] != k] for side in (train, tournament)]
        n_each = min(n_voters, *map(len, sides))
        voters = features[np.concatenate([sample(side, n_each, seed + k) for side in sides])]
        places = np.flatnonzero(fold[rows] == k)
        for chunk, shares in _votes(features, rows[places], voters, min(n_neighbours, n_each)):
            scores[places[chunk]] = shares
            report((k + chunk.start / len(places)) / _N_FOLDS)
    return Likeness(scores[: len(train)], scores[len(train) :])


def _votes(
    features: np.ndarray, rows: np.ndarray, voters: np.ndarray, n_nearest: int
) -> Iterator[tuple[slice, np.ndarray]]:
    """Chunks of `rows`, each with the share of its neighbours among the second half of `voters`."""
    columns = _most_shifted(voters)
    scaler = ColumnScaler.fit(voters[:, columns], np.float32)
    voters = scaler(voters[:, columns])
    # A row's own length is the same to all voters, so it is left out of the distances.
    directions, lengths = -2 * voters.T, (voters**2).sum(axis=1)

    def vote(chunk: slice) -> tuple[slice, np.ndarray]:
        distances = scaler(features[rows[chunk]][:, columns]) @ directions
        distances += lengths
        return chunk, _share_of_second_half(distances, n_nearest)

    # Finding the nearest takes longer than the products, so each core takes whole chunks.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(cpu_count()) as threads:
        yield from threads.map(vote, chunks(len(rows), 8 * len(voters)))


def _folds(era: np.ndarray) -> np.ndarray:
    """Whole eras take turns. Rows do, where eras are hidden or too few."""
    numbers, position = np.unique(era, return_inverse=True)
    by_row = (era == HIDDEN_ERA) | (len(numbers) < _N_FOLDS)
    return np.where(by_row, np.arange(len(era)), position) % _N_FOLDS


def _most_shifted(voters: np.ndarray) -> np.ndarray:
    """The features whose mean or spread differs most between the halves."""
    halves = np.split(ColumnScaler.fit(voters, np.float32)(voters), 2)
    first, second = (np.array([half.mean(axis=0), half.std(axis=0)]) for half in halves)
    return np.sort(np.argsort(-np.hypot(*(first - second)), kind="stable")[:_MOST_FEATURES])


def _share_of_second_half(distances: np.ndarray, n_nearest: int) -> np.ndarray:
    """All that tie for the last place count, so that the order of voters favours no class."""
    is_near = distances <= np.partition(distances, n_nearest - 1, axis=1)[:, [n_nearest - 1]]
    counts = is_near.reshape(len(distances), 2, -1).sum(axis=2, dtype=np.uint16)
    return counts[:, 1] / counts.sum(axis=1)
