"""One fold's model. This is what a worker process imports."""

from typing import NamedTuple

import numpy as np

from nextrow.model_selection.folds import Span
from nextrow.models.learner import Examples, Training
from nextrow.models.trees.boosters import LightGBM
from nextrow.progress import Report, ignore
from nextrow.studies.book.bar_file import BarFile
from nextrow.studies.book.labels import CLASSES, MILD, Fold
from nextrow.studies.book.settings import StudySettings


class Dataset(NamedTuple):
    """Where the inputs are, and each bar's return and class, which are NaN if it has no label."""

    file: BarFile
    names: list[str]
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
    dataset: Dataset,
    fold: Fold,
    settings: StudySettings,
    n_threads: int = 1,
    report: Report = ignore,
) -> FoldForecast:
    file, names, returns, classes = dataset

    def labelled(span: Span) -> np.ndarray:
        return span.first + np.flatnonzero(~np.isnan(classes[span.first : span.last + 1]))

    fit, stop = labelled(fold.fit), labelled(fold.stop)
    known = np.concatenate([fit, stop])
    counts = np.bincount(classes[known].astype(int), minlength=len(CLASSES))
    means = np.bincount(classes[known].astype(int), returns[known], len(CLASSES)) / counts.clip(1)
    shares = counts / len(known) if len(known) else np.eye(len(CLASSES))[MILD]
    tested = np.arange(fold.test.first, fold.test.last + 1)
    fit, stop = fit[:: settings.stride], stop[:: settings.stride]
    # Boosting would never stop on a class that the stopping part lacks, so that keeps its share.
    present = np.intersect1d(classes[fit], classes[stop]).astype(int)
    chances = np.tile(shares, (len(tested), 1))
    if len(present) < 2:
        return FoldForecast(chances, means, shares, np.zeros(len(names)), 0)

    def examples(rows: np.ndarray) -> Examples:
        targets = (classes[rows, None] == present).astype(np.float32)
        inputs = np.concatenate(list(file.matrices(names, rows)))
        return Examples(inputs, targets, np.ones(len(rows), "f4"), rows, returns[rows])

    # One booster for each class against the rest, so each stops when its own loss does.
    training = Training(
        examples(fit), examples(stop), seed=settings.seed, n_threads=n_threads, report=report
    )
    fitted = LightGBM(**settings.model.model_dump()).fit(training)
    assert fitted.split_gains
    chances[:, present] = np.concatenate([fitted.predict(m) for m in file.matrices(names, tested)])
    chances /= chances.sum(axis=1, keepdims=True)
    return FoldForecast(chances, means, shares, fitted.split_gains(), fitted.rounds)
