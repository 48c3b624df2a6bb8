"""One fold's model. This is what a worker process imports."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nextrow.engine.errors import DivergedError
from nextrow.features.column_scaler import ColumnScaler
from nextrow.features.transform import Column
from nextrow.model_selection.folds import Span
from nextrow.models.learner import Examples, Learner, Training
from nextrow.models.on_arrays import equal_examples
from nextrow.models.recipes import fit_recipe
from nextrow.models.trees.boosters import TreeLearner
from nextrow.progress import Report
from nextrow.studies.book.bar_file import BarFile
from nextrow.studies.book.labels import CLASSES, MILD, BarFold

_MOST_DEVIATIONS, _SCALED_ROWS = 5, 20_000


class BarLabels(NamedTuple):
    """Each bar's return and class, which are NaN if it has no label."""

    returns: np.ndarray
    classes: np.ndarray


class FoldForecast(NamedTuple):
    """A fold's answers for its test bars.

    Attributes
    ----------
    chances : (n, 3) array
    class_returns, class_shares : (3,) arrays
        Each class's mean return and frequency in training.
    gains : (n_inputs,) array
        Zeros, if the learner does not tell what its splits gained.
    rounds : int
        0 for a fold that had nothing to tell apart, and answers with the class shares.
    """

    chances: np.ndarray
    class_returns: np.ndarray
    class_shares: np.ndarray
    gains: np.ndarray
    rounds: int

    @property
    def expected_returns(self) -> np.ndarray:
        """Less any upward drift of the training time, which is no reason to expect more."""
        drift = self.class_shares @ self.class_returns
        return self.chances @ self.class_returns - max(drift, 0.0)


def fit_fold(
    path: Path,
    names: list[str],
    labels: BarLabels,
    fold: BarFold,
    stride: int,
    learner: Learner,
    seed: int,
    n_threads: int,
    report: Report,
) -> FoldForecast:
    file, (returns, classes) = BarFile(path), labels

    def labelled(span: Span) -> np.ndarray:
        return span.first + np.flatnonzero(~np.isnan(classes[span.first : span.last + 1]))

    fit, stop = labelled(fold.fit), labelled(fold.stop)
    known = np.concatenate([fit, stop])
    counts = np.bincount(classes[known].astype(int), minlength=len(CLASSES))
    means = np.bincount(classes[known].astype(int), returns[known], len(CLASSES)) / counts.clip(1)
    shares = counts / len(known) if len(known) else np.eye(len(CLASSES))[MILD]
    tested = np.arange(fold.test.first, fold.test.last + 1)
    fit, stop = fit[::stride], stop[::stride]
    # Boosting would never stop on a class that the stopping part lacks, so that keeps its share.
    present = np.intersect1d(classes[fit], classes[stop]).astype(int)
    chances, gains = np.tile(shares, (len(tested), 1)), np.zeros(len(names))
    if len(present) < 2:
        return FoldForecast(chances, means, shares, gains, 0)
    sample = np.concatenate([*file.matrices(names, fit[:: 1 + len(fit) // _SCALED_ROWS])])
    scaler = None if isinstance(learner, TreeLearner) else ColumnScaler.fit(sample, np.float32)

    def inputs(rows: np.ndarray) -> Iterator[np.ndarray]:
        return (scaler(m, _MOST_DEVIATIONS) if scaler else m for m in file.matrices(names, rows))

    def examples(rows: np.ndarray) -> Examples:
        return equal_examples(np.concatenate([*inputs(rows)]), classes[rows, None] == present, rows)

    # Each class is a target against the rest, so each booster stops when its own loss does.
    training = Training(
        examples(fit), examples(stop), seed=seed, n_threads=n_threads, report=report,
        columns=[*map(Column, names)],
    )  # fmt: skip
    fitted = fit_recipe(learner, training)
    chances[:, present] = np.concatenate([*map(fitted.predict, inputs(tested))]).clip(1e-12, 1)
    if not np.isfinite(chances).all():
        raise DivergedError("its predictions are not finite; try a lower learning_rate")
    chances /= chances.sum(axis=1, keepdims=True)
    gains = fitted.split_gains() if fitted.split_gains else gains
    return FoldForecast(chances, means, shares, gains, fitted.rounds)
