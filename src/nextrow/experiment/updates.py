"""Choose how a bundle learns from revealed labels, on the folds' own members."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from nextrow.datasets.store import DayStore
from nextrow.engine.bundle import Bundle
from nextrow.engine.ensemble import Member
from nextrow.engine.errors import SettingsError
from nextrow.engine.lessons import Objective
from nextrow.engine.model_updates import ModelUpdates
from nextrow.engine.net_updates import GradientSteps
from nextrow.engine.online import Updates
from nextrow.engine.tree_updates import Refits
from nextrow.execution.jobs import Job
from nextrow.experiment.blending import predictions_of, two_stage_mean
from nextrow.experiment.out_of_fold import OutOfFold
from nextrow.experiment.preparation import Experiment
from nextrow.experiment.update_trials import linear_scores, model_scores
from nextrow.model_selection.choosing import is_evidence, walk_forward
from nextrow.model_selection.folds import Span
from nextrow.progress import Report, progress
from nextrow.report.run_record import TriedUpdates, UpdatesChoice

Choice = Updates | ModelUpdates

# No error counts for more than this quantile of the training labels' distances from their median.
_MOST_ERROR_QUANTILE = 0.995
# In refits, so that their cost does not depend on how often they come.
_REFIT_HALF_LIFE = 2
# A setting that has lost by this many standard errors is not run on the later folds.
_CLEAR_LOSS = 2


def tune_updates(
    experiment: Experiment, folds: OutOfFold, by_fold: Sequence[Sequence[Job]]
) -> tuple[Choice | None, UpdatesChoice | None]:
    """The updates to serve, if any, and the record of the choice."""
    plan, online = experiment.plan, experiment.config.online
    members = [job.member() for job in by_fold[0]]
    choices = _choices(experiment, members, plan.refit)
    if not choices:
        if online.use == "always":
            raise SettingsError(f"no model here can take the online.kinds {list(online.kinds)}")
        return None, None
    gains, is_live = np.zeros((len(choices), 0)), np.ones(len(choices), bool)
    with progress("Tuning the updates") as report:
        for number, (fold, jobs) in enumerate(zip(plan.folds, by_fold, strict=True)):
            tried = _choices(experiment, members, fold.train)
            of_fold = _gains(
                experiment, folds, jobs, fold.valid, [tried[k] for k in np.flatnonzero(is_live)],
                lambda share, number=number: report((number + share) / len(by_fold)),  # type: ignore[misc]
            )  # fmt: skip
            gains = np.pad(gains, ((0, 0), (0, of_fold.shape[1])))
            gains[is_live, gains.shape[1] - of_fold.shape[1] :] = of_fold
            if online.use == "tuned":
                has_lost = gains.sum(axis=1) < -_CLEAR_LOSS * np.linalg.norm(gains, axis=1)
                is_live &= ~has_lost | [isinstance(choice, Updates) for choice in choices]

    def best(days: slice) -> int:
        return int(gains[:, days].sum(axis=1).argmax())

    test = walk_forward(lambda days: gains[best(days)], gains.shape[1], experiment.scorer.horizon)
    each = [_described(choice, gain.mean()) for choice, gain in zip(choices, gains, strict=True)]
    chosen, is_used = best(slice(None)), online.use == "always" or is_evidence(test)
    judged = {"judged_gain": test and test.mean, "p_value": test and test.p_value}
    record = UpdatesChoice(used=is_used, **each[chosen].as_json(), **judged, tried=each)
    return choices[chosen] if is_used else None, record


def _choices(experiment: Experiment, members: Sequence[Member], train: Span) -> list[Choice]:
    """The linear corrections first. Their sizes of errors come from these training days."""
    online = experiment.config.online
    objective = _objective(experiment.store, train, experiment.goal.loss)
    pairs = product(online.half_lives, online.ridges) if "linear" in online.kinds else ()
    steps = [GradientSteps(r, online.n_steps, online.step_share) for r in online.learning_rates]
    refits = [Refits(every, _REFIT_HALF_LIFE * every) for every in online.refit_days]
    probe = ModelUpdates(steps[0], refits[0], objective)
    taken = {type(probe.settings_for(member)) for member in members}
    whole = product(
        [None, *steps * ("steps" in online.kinds and GradientSteps in taken)],
        [None, *refits * ("refits" in online.kinds and Refits in taken)],
    )
    return [
        *(Updates(*pair, objective.most_error) for pair in pairs),
        *(ModelUpdates(*pair, objective) for pair in whole if any(pair)),
    ]


def _objective(store: DayStore, train: Span, loss: str) -> Objective:
    labels = store.resp[store.rows(*train)]
    labels = labels[:: 1 + len(labels) // 1_000_000]
    sizes = np.abs(labels - np.nanmedian(labels))
    most_error = float(np.nanquantile(sizes, _MOST_ERROR_QUANTILE) or np.nanmax(sizes))
    return Objective(loss, float(np.nanstd(labels)) or 1.0, most_error or None)


def _gains(
    experiment: Experiment,
    folds: OutOfFold,
    jobs: Sequence[Job],
    days: Span,
    tried: Sequence[Choice],
    report: Report,
) -> np.ndarray:
    """(n_tried, n_days): each setting's gain in the metric over the frozen members."""
    store, scorer, rows = experiment.store, experiment.scorer, experiment.store.rows(*days)
    frozen = Bundle([job.member() for job in jobs], folds.blend, store.schema.model_dump())
    own = predictions_of(jobs, "valid")
    linear = [each for each in tried if isinstance(each, Updates)]
    whole = [each for each in tried if isinstance(each, ModelUpdates)]
    trials = [(len(linear), linear_scores(frozen, store, rows, linear))] if linear else []
    if whole:
        answers = [of_job for _, of_job in own]
        trials.append((len(whole), model_scores(frozen, answers, store, rows, whole)))

    def all_scores() -> Iterator[np.ndarray]:
        yield two_stage_mean(own, folds.blend)
        for number, (n_settings, by_day) in enumerate(trials):
            scores = np.empty((n_settings, rows.stop - rows.start), np.float32)
            for day, of_day in by_day:
                scores[:, day.start - rows.start : day.stop - rows.start] = of_day
                report((number + (day.stop - rows.start) / scores.shape[1]) / len(trials))
            yield from scores

    answered = (scorer.answers(np.r_[rows], score, folds.decision) for score in all_scores())
    base, *merits = (scorer.metric.merits(scorer.scored(each)) for each in answered)
    return np.nan_to_num(np.reshape(merits, (len(tried), len(base))) - base)


def _described(choice: Choice, gain: float) -> TriedUpdates:
    if isinstance(choice, Updates):
        return TriedUpdates(half_life=choice.half_life, ridge=choice.ridge, gain=gain)
    steps, refits = choice.steps, choice.refits
    return TriedUpdates(
        kind=" and ".join(["steps"] * bool(steps) + ["refits"] * bool(refits)),
        learning_rate=steps and steps.learning_rate,
        n_steps=steps and steps.n_steps,
        refit_days=refits and refits.every,
        gain=gain,
    )
