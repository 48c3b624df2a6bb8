"""What every learner must do, as checks that a user can run on their own."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from nextrow.engine.errors import NextrowError
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.features.targets import Task
from nextrow.features.transform import Column
from nextrow.models.learner import Examples, Fitted, Learner, Training
from nextrow.models.recipes import fit_recipe

_N_FEATURES, _DAY_ROWS = 6, 50


def check_learner(
    learner: Learner, tasks: Iterable[Task] = ("classification", "regression")
) -> None:
    """Raise an error that says what is wrong, unless a learner keeps the contract.

    It is fitted a few times, in this process, on 1,000 easy rows of six features. It must learn
    each target, serve what it predicts, obey the rows' weights, learn nothing from the stopping
    rows, leave its inputs unchanged, and give the same model again for the same seed and rounds.

    Parameters
    ----------
    learner : Learner
        Give it settings that suit so few rows, such as a `batch_size` of 100. Its transforms are
        not run.
    tasks : list of "classification" and "regression"
        Those that it is meant for.

    Examples
    --------
    >>> import nextrow
    >>> nextrow.check_learner(nextrow.Ridge())
    """
    plain = learner.model_copy(update={"per_side": None, "neutralize": 0, "recency_days": None})
    for task in tasks:
        for check in _CHECKS:
            if fault := check(plain, task):
                raise NextrowError(f"{type(learner).__name__}, for {task}: {fault}")


def easy_examples(n_rows: int, task: Task, seed: int, first: int = 0) -> Examples:
    """Rows whose two targets follow the feature `first`, and the opposite of the next one."""
    features = np.random.default_rng(seed).normal(size=(n_rows, _N_FEATURES)).astype(np.float32)
    returns = features[:, first : first + 2] * np.array([0.01, -0.01], np.float32)
    targets = (returns > 0 if task == "classification" else returns).astype(np.float32)
    day = np.arange(n_rows) // _DAY_ROWS
    return Examples(features, targets, np.ones(n_rows, np.float32), day, returns[:, 0].copy())


def _training(task: Task, stop: Examples | None = None) -> Training:
    columns = [Column(f"feature_{j}") for j in range(_N_FEATURES)]
    return Training(easy_examples(1000, task, 0), stop, task=task, columns=columns)


def _error_share(fitted: Fitted, examples: Examples, rows: slice = slice(None)) -> np.ndarray:
    """Each target's squared error, as a share of what its mean would have."""
    errors = (fitted.predict(examples.features) - examples.targets)[rows]
    return (errors**2).mean(axis=0) / examples.targets.var(axis=0)


def _learns_and_serves(learner: Learner, task: Task) -> str | None:
    training, test = _training(task, easy_examples(300, task, 1)), easy_examples(200, task, 2)
    fitted = fit_recipe(learner, training)
    if not all(map(np.array_equal, training.train[:3], _training(task).train[:3])):
        return "fit changed the rows that it was given, which other models share"
    predictions = fitted.predict(test.features)
    if task == "classification" and not ((predictions >= 0) & (predictions <= 1)).all():
        return "predict must give probabilities, from 0 to 1"
    if not ((shares := _error_share(fitted, test)) < 0.5).all():
        return f"it left {shares.max():.0%} of an easy target's variance unexplained"
    machine = Machine(Tables(fitted.export()))
    served = np.vstack([machine.answer([x], [0], [i], [0]) for i, x in enumerate(test.features)])
    if not np.allclose(served, predictions, rtol=0, atol=2e-5 * np.abs(test.targets).max()):
        return "served a row at a time, it does not give what predict gives"
    return None


def _obeys_weights(learner: Learner, task: Task) -> str | None:
    training = _training(task)
    train, heavy = training.train, slice(None, None, 2)
    train.targets[heavy] = (task == "classification") - train.targets[heavy]
    train.weights[heavy], train.weights[1::2] = 1.95, 0.05
    if not (_error_share(fit_recipe(learner, training), train, heavy) < 0.7).all():
        return "where rows disagree, it did not follow those with more of training.train.weights"
    return None


def _only_watches_stopping_rows(learner: Learner, task: Task) -> str | None:
    stop = easy_examples(1000, task, 1, first=2)
    # Only the stopping rows say anything of what happens so far from the others.
    stop.features[:, 4] += 3
    if not (_error_share(fit_recipe(learner, _training(task, stop)), stop) > 0.8).all():
        return "it learned from training.stop, which may only choose the number of rounds"
    return None


def _repeats(learner: Learner, task: Task) -> str | None:
    training = replace(_training(task), rounds=2, seed=1)
    first, again = (fit_recipe(learner, training).predict(training.train.features) for _ in "ab")
    if not np.array_equal(first, again):
        return "two fits differ; take all chance from training.seed"
    return None


_CHECKS: list[Callable[[Learner, Task], str | None]] = [
    _learns_and_serves,
    _obeys_weights,
    _only_watches_stopping_rows,
    _repeats,
]
