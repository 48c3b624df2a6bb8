"""The write-up's steps, each of which adds one idea to the step before."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nextrow.engine.errors import NextrowError
from nextrow.engine.program import Program
from nextrow.features.transform import Column
from nextrow.models.learner import Examples, Learner, Training
from nextrow.models.nets import NetLearner
from nextrow.models.recipes import fit_recipe
from nextrow.progress import Report
from nextrow.studies.eras.design import Design, Term, term_name
from nextrow.studies.eras.losses import log_loss
from nextrow.studies.eras.models import Logistic, model_name
from nextrow.studies.eras.panel import by_era
from nextrow.studies.eras.plan import Method, Plan

_BATCHES_AN_EPOCH, _LEAST_BATCH = 100, 100
_LEAST_PREDICTION, _DECIMALS = 1e-6, 8


class Step(NamedTuple):
    """`predictions` has a place for every row, and NaN where none was asked for."""

    name: str
    n_rows: int
    n_inputs: int
    rounds: int
    predictions: np.ndarray
    export: Callable[[], Program] | None
    added_eras: Sequence[int] = ()


@dataclass(frozen=True)
class Study:
    """All that the steps need but the features, which workers map from a file.

    Attributes
    ----------
    asked : array
        The rows to predict.
    terms, fold_terms : lists
        Mined from all training eras, and from those before the stopping eras.
    selected : array, optional
        The training rows that adversarial selection kept.
    """

    era: np.ndarray
    target: np.ndarray
    feature_names: list[str]
    asked: np.ndarray
    plan: Plan
    method: Method
    model: Learner
    terms: list[Term]
    fold_terms: list[Term]
    selected: np.ndarray | None
    uploaded: bool


def take_steps(
    features: np.ndarray, study: Study, n_threads: int, report: Report
) -> tuple[list[Step], Program | None]:
    """The last step's predictions are the submission. Its program is given if it is `uploaded`."""
    plan, model, rows = study.plan, study.model, study.plan.train
    is_logistic = isinstance(model, Logistic)
    baseline = model if is_logistic else Logistic()
    fitter = _Fitter(features, study, n_threads, report)
    steps = [fitter.step("logistic", baseline, rows, [])]
    if study.terms:
        steps.append(fitter.step("logistic, with mined terms", baseline, rows, study.terms))
    rounds = None
    if not is_logistic:
        if len(plan.stop):
            rounds = fitter.step("fold", model, plan.fit, study.fold_terms, stop=plan.stop).rounds
        steps.append(fitter.step(model_name(model), model, rows, study.terms, rounds))
    if study.selected is not None:
        rows = study.selected
        steps.append(fitter.step("with selected rows", model, rows, study.terms, rounds))
    if len(plan.addable):
        eras = by_era(study.era, plan.addable)
        losses = {n: log_loss(study.target[r], steps[-1].predictions[r]) for n, r in eras.items()}
        n_worst = study.method.worst_eras or math.ceil(len(eras) / 2)
        worst = sorted(sorted(losses, key=losses.__getitem__)[-n_worst:])
        rows = np.concatenate([rows, *(eras[number] for number in worst)])
        step = fitter.step("with the worst eras", model, rows, study.terms, rounds)
        steps.append(step._replace(added_eras=worst))
    export = steps[-1].export if study.uploaded else None
    return [step._replace(export=None) for step in steps], export() if export else None


@dataclass
class _Fitter:
    features: np.ndarray
    study: Study
    n_threads: int
    report: Report
    n_done: int = 0
    most_fits = 6

    def step(
        self,
        name: str,
        model: Learner,
        rows: np.ndarray,
        terms: list[Term],
        rounds: int | None = None,
        stop: np.ndarray | None = None,
    ) -> Step:
        """One fit. With `stop` rows it only chooses the number of rounds."""
        study, design = self.study, Design(self.features, rows, terms)

        def examples(rows: np.ndarray) -> Examples:
            ones = np.ones(len(rows), np.float32)
            return Examples(design(rows), study.target[rows, None], ones, study.era[rows], 0 * ones)

        names = study.feature_names + [term_name(term, study.feature_names) for term in terms]
        training = Training(
            examples(rows),
            rounds=rounds,
            seed=study.method.seed,
            n_threads=self.n_threads,
            report=lambda share: self.report((self.n_done + share) / self.most_fits),
            columns=[*map(Column, names)],
        )
        if stop is not None:
            training = replace(training, stop=examples(stop))
        fitted = fit_recipe(_with_batch_size(model, len(rows)), training)
        training.report(1)
        self.n_done += 1

        predictions = np.full(len(study.era), np.nan)
        if stop is None:
            answers = design.through(fitted.predict, study.asked)[:, 0].astype(np.float64)
            if not np.isfinite(answers).all():
                raise NextrowError("its predictions are not finite; try a lower learning_rate")
            # Rounded as in the file, so that a check of the file gives the same figures.
            answers = answers.clip(_LEAST_PREDICTION, 1 - _LEAST_PREDICTION).round(_DECIMALS)
            predictions[study.asked] = answers
        export = partial(_exported, design, fitted.export)
        return Step(name, len(rows), design.width, fitted.rounds, predictions, export)


def _exported(design: Design, export: Callable[[], Program]) -> Program:
    return design.before(export())


def _with_batch_size(model: Learner, n_rows: int) -> Learner:
    """A hundred updates an epoch, within limits, so that few rows and many both train well."""
    if not isinstance(model, NetLearner) or "batch_size" in model.model_fields_set:
        return model
    size = min(max(n_rows // _BATCHES_AN_EPOCH, _LEAST_BATCH), model.batch_size)
    return model.model_copy(update={"batch_size": size})
