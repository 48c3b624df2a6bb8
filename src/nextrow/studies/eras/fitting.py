"""One fit of the method. This is what a worker process imports."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextrow.engine.errors import DivergedError
from nextrow.engine.program import Program
from nextrow.features.transform import Column
from nextrow.models.learner import Examples, Learner, Training
from nextrow.models.nets import NetLearner
from nextrow.models.on_arrays import equal_examples
from nextrow.models.recipes import fit_recipe
from nextrow.progress import Report
from nextrow.studies.eras.design import Design, Term, term_name

_BATCHES_AN_EPOCH, _LEAST_BATCH = 100, 100
_LEAST_PREDICTION, _DECIMALS = 1e-6, 8


class EraFit(NamedTuple):
    """What to learn from which rows, and which to answer.

    With `stop` rows it chooses its number of rounds. With `export` it also gives its program.
    """

    model: Learner
    rows: np.ndarray
    terms: Sequence[Term]
    asked: np.ndarray
    rounds: int | None = None
    stop: np.ndarray | None = None
    export: bool = False


class EraAnswers(NamedTuple):
    n_inputs: int
    rounds: int
    answers: np.ndarray
    program: Program | None


def fit_rows(
    features: np.ndarray,
    names: list[str],
    target: np.ndarray,
    fit: EraFit,
    seed: int,
    n_threads: int,
    report: Report,
) -> EraAnswers:
    design = Design(features, fit.rows, fit.terms)

    def examples(rows: np.ndarray) -> Examples:
        return equal_examples(design(rows), target[rows])

    columns = [*map(Column, names + [term_name(term, names) for term in fit.terms])]
    train, stop = examples(fit.rows), None if fit.stop is None else examples(fit.stop)
    training = Training(train, stop, fit.rounds, "classification", seed, n_threads, report, columns)
    fitted = fit_recipe(_with_batch_size(fit.model, len(fit.rows)), training)
    answers = design.through(fitted.predict, fit.asked)[:, 0].astype(np.float64)
    if not np.isfinite(answers).all():
        raise DivergedError("its predictions are not finite; try a lower learning_rate")
    # Rounded as in the file, so that a check of the file gives the same figures.
    answers = answers.clip(_LEAST_PREDICTION, 1 - _LEAST_PREDICTION).round(_DECIMALS)
    program = design.before(fitted.export()) if fit.export else None
    return EraAnswers(design.width, fitted.rounds, answers, program)


def _with_batch_size(model: Learner, n_rows: int) -> Learner:
    """A hundred updates an epoch, within limits, so that few rows and many both train well."""
    if not isinstance(model, NetLearner) or "batch_size" in model.model_fields_set:
        return model
    size = min(max(n_rows // _BATCHES_AN_EPOCH, _LEAST_BATCH), model.batch_size)
    return model.model_copy(update={"batch_size": size})
