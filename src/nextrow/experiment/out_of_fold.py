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
from nextrow.model_selection.folds import Span
from nextrow.report.run_record import FoldCard


class OutOfFold(NamedTuple):
    """`blend` and `decision` are for the bundle, and so come from all the folds."""

    by_fold: list[Answers]
    answers: Answers
    blend: Blend
    decision: Decision


def out_of_fold(experiment: Experiment, by_fold: Sequence[Sequence[Job]]) -> OutOfFold:
    """A fold's own weights and decision come from earlier folds' days, behind the gap."""
    store, plan, blender = experiment.store, experiment.plan, experiment.blender
    parts, past_rows, past_scores = [], np.zeros(0, int), np.zeros(0)
    past_alone = {family: np.zeros(0) for family in experiment.config.models}

    def chosen(train: Span, known: np.ndarray | slice) -> tuple[Blend, Decision]:
        rows, alone = past_rows[known], {f: scores[known] for f, scores in past_alone.items()}
        blend, score = blender.weighted(blender.fit(train), rows, past_scores[known], alone)
        return blender.tuned(blender.calibrated(blend, rows, score), rows, score)

    for fold, jobs in zip(plan.folds, by_fold, strict=False):
        rows = np.r_[store.rows(*fold.valid)]
        blend, decision = chosen(fold.train, store.date[past_rows] <= fold.stop.last)
        score, alone = blender.scores(blend, jobs, "valid", rows), {}
        for family, earlier in past_alone.items():
            own = predictions_of((job for job in jobs if job.family == family), "valid")
            alone[f"score_{family}"] = two_stage_mean(own, blend._replace(scale=1.0))
            past_alone[family] = np.append(earlier, alone[f"score_{family}"])
        shifted = score + blender.run(blend.offset, rows)
        parts.append(experiment.scorer.answers(rows, shifted, decision, **alone))
        past_rows = np.append(past_rows, rows)
        past_scores = np.append(past_scores, score / blend.scale)
    return OutOfFold(parts, Answers.joined(parts), *chosen(plan.refit, slice(None)))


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
