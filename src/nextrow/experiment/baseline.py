"""The ridge regression that each run is held against."""

import numpy as np

from nextrow.datasets.scored_rows import scored_rows
from nextrow.engine.ensemble import Blend
from nextrow.execution.jobs import Job
from nextrow.experiment.blending import predictions_of, two_stage_mean
from nextrow.experiment.deciding import fitted_decision, plain_decision
from nextrow.experiment.preparation import Experiment
from nextrow.experiment.scoring import Answers
from nextrow.metrics.skill import mean_test
from nextrow.report.run_record import Baseline


def baseline_of(experiment: Experiment, jobs: list[Job], ensemble: Answers) -> Baseline:
    """Its figures on the headline's rows, which the `ensemble` has answered.

    `jobs` are the last fold's and its refit, or without a hold-out every fold's.
    """
    scorer, store = experiment.scorer, experiment.store
    plain = plain_decision(scorer.metric, experiment.config.task)
    parts, past_rows, past_scores = [], np.zeros(0, int), np.zeros(0)
    for job in jobs:
        spec, decision = job.spec, plain
        part, days = ("valid", spec.valid) if spec.valid else ("served", experiment.plan.served)
        rows, score = np.r_[store.rows(*days)], two_stage_mean(predictions_of([job], part), Blend())
        # A position needs a size, which comes from earlier days as the ensemble's does.
        is_known = store.date[past_rows] <= (spec.stop or spec.train).last
        if plain.kind == "position" and is_known.any():
            known = scored_rows(store, past_rows[is_known], past_scores[is_known])
            decision = fitted_decision(scorer.metric, plain, known)
        parts.append(scorer.answers(rows, score, decision))
        past_rows, past_scores = np.append(past_rows, rows), np.append(past_scores, score)
    answers = parts[-1] if experiment.plan.holdout else Answers.joined(parts)
    ours, its = (scorer.metric.merits(scorer.scored(each)) for each in (ensemble, answers))
    leads = (ours - its)[np.isfinite(ours - its)]
    test = mean_test(leads, scorer.horizon) if len(leads) else None
    return Baseline(card=scorer.card(answers), p_value=test and test.p_value)
