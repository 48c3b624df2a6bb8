"""Each fold's days as that fold's own models answer them, and what those days choose."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextrow.engine.decision import Decision
from nextrow.engine.ensemble import Blend
from nextrow.execution.jobs import Job
from nextrow.experiment.blending import predictions_of, two_stage_mean
from nextrow.experiment.preparation import Experiment
from nextrow.experiment.scoring import Answers
from nextrow.metrics.card import Card
from nextrow.report.run_record import FoldCard


class OutOfFold(NamedTuple):
    """`blend` and `decision` are for the bundle, and so come from all the folds."""

    by_fold: list[Answers]
    answers: Answers
    blend: Blend
    decision: Decision


def out_of_fold(experiment: Experiment, by_fold: Sequence[Sequence[Job]]) -> OutOfFold:
    """A fold's own decision comes from earlier folds' days, with the gap between them."""
    store, plan, blender = experiment.store, experiment.plan, experiment.blender
    parts, past_rows, past_scores = [], np.zeros(0, int), np.zeros(0)
    for fold, jobs in zip(plan.folds, by_fold, strict=False):
        rows = np.r_[store.rows(*fold.valid)]
        is_known = store.date[past_rows] <= fold.stop.last
        blend = blender.fit(fold.train)
        blend, decision = blender.tuned(blend, past_rows[is_known], past_scores[is_known])
        score = blender.scores(blend, jobs, "valid", rows)
        alone = {
            f"score_{family}": two_stage_mean(
                predictions_of((job for job in jobs if job.family == family), "valid"), blend
            )
            for family in experiment.config.models
        }
        shifted = score + blender.run(blend.offset, rows)
        parts.append(experiment.scorer.answers(rows, shifted, decision, **alone))
        past_rows, past_scores = np.append(past_rows, rows), np.append(past_scores, score)
    chosen = blender.tuned(blender.fit(plan.refit), past_rows, past_scores)
    return OutOfFold(parts, Answers.joined(parts), *chosen)


def fold_cards(
    experiment: Experiment, folds: OutOfFold, by_fold: Sequence[Sequence[Job]]
) -> list[FoldCard]:
    return [
        FoldCard(
            train_days=fold.train,
            stop_days=fold.stop,
            rounds={job.name: job.facts["rounds"] for job in jobs},
            **experiment.scorer.card(answers).as_json(),
        )
        for fold, jobs, answers in zip(experiment.plan.folds, by_fold, folds.by_fold, strict=True)
    ]


def family_cards(experiment: Experiment, folds: OutOfFold) -> dict[str, Card]:
    """Each family alone on all validation rows, with the decision that needs no choosing."""
    scorer, answers, decision = experiment.scorer, folds.answers, experiment.blender.decision
    return {
        family: scorer.card(scorer.answers(answers.rows, answers.more[f"score_{family}"], decision))
        for family in experiment.config.models
    }
