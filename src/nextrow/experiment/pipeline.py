"""The main job: from a table to a validated bundle and its report."""

import time
from itertools import pairwise
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np

from nextrow.datasets.playback import play
from nextrow.engine.bundle import Bundle
from nextrow.execution.cluster import Backend
from nextrow.execution.jobs import Job
from nextrow.experiment.baseline import baseline_of
from nextrow.experiment.config import REFIT_ON_ALL_DAYS, ConfigSource
from nextrow.experiment.evaluation import Evaluation, Service, serve
from nextrow.experiment.out_of_fold import family_cards, fold_cards, out_of_fold
from nextrow.experiment.preparation import Experiment, folder_for, set_up
from nextrow.experiment.runs import OUTPUTS, Run, publish_run
from nextrow.experiment.scoring import Scorer
from nextrow.experiment.signal import signal_of
from nextrow.experiment.training import JOBS, JobMaker, Trained, train
from nextrow.experiment.updates import tune_updates
from nextrow.io.files import PathLike, locked
from nextrow.report.result import check_outputs
from nextrow.report.run_page import run_page
from nextrow.report.run_record import BundleFacts, JobFacts, MemberFacts, Spans
from nextrow.settings import Overrides, override_pairs

_SPAN_DAYS = 25


def run(
    data: Any = None,
    preset: str | None = None,
    out: PathLike | None = None,
    *,
    config: ConfigSource = None,
    overrides: Overrides = (),
    refit_all: bool = False,
    workers: int | None = None,
    backend: Backend = "local",
    trust_code: bool = False,
    **options: Any,
) -> Run:
    """Train an ensemble on purged folds, refit it, and replay the hold-out through the engine.

    Parameters
    ----------
    data : path, data frame or DayStore, optional
        By default, the synthetic stand-in.
    preset : str, optional
        Used unless there is a `config`. By default the competition's starting config, or "quick".
    out : path, optional
        By default, `models/NAME-PRESET`. Jobs that are finished there are not done again.
    config : path, dict or Config, optional
    overrides : dict, or list of "KEY=VALUE"
        Such as ``{"models.residual_mlp.epochs": 2}``.
    refit_all : bool
        Keep no hold-out, and refit on all days: the last step before a submission.
    workers : int, optional
        How many jobs run at once. By default, one for each core. With 0 they run in this process,
        where prints and debuggers work.
    backend : "local", "ray" or Ray
        Where they run.
    trust_code : bool
        Import the Python code that the config names, such as `kind = "mine.py:MyNet"`.
    **options
        `metric`, by name or from `make_metric`; `competition`, by slug or .py file; and how to read
        the data, such as `target`, `day`, `time`, `symbol` and `features`. See `DataOptions`.

    Examples
    --------
    >>> result = run("coins.parquet", target="fwd_1h", metric="rank_ic")  # doctest: +SKIP
    >>> result.record.holdout.score, result.holdout  # doctest: +SKIP
    """
    began = time.perf_counter()
    folder = folder_for(out, data, preset, config, "-refit" * refit_all)
    check_outputs(folder, OUTPUTS)
    changes = override_pairs(overrides) | (REFIT_ON_ALL_DAYS if refit_all else {})
    experiment = set_up(data, preset, config, changes, options | {"trust_code": trust_code})
    with locked(folder):
        trained = train(JobMaker(experiment, folder / JOBS), workers, backend)
        return _publish(trained.experiment, trained, folder, began)


def _publish(experiment: Experiment, trained: Trained, folder: Path, began: float) -> Run:
    config, plan, scorer = experiment.config, experiment.plan, experiment.scorer
    folds, blender = out_of_fold(experiment, trained.by_fold), experiment.blender
    span, blend = experiment.store.rows(*plan.served), folds.blend
    rows = np.r_[span]
    score = blender.scores(blend, trained.members, "served", rows) + blender.run(blend.offset, rows)
    updates, online = None, None
    if experiment.can_update:
        updates, online = tune_updates(experiment, folds, trained.by_fold)
    bundle, spans, service = None, None, Service(scorer.answers(rows, score, folds.decision))
    if config.bundle:
        bundle = Bundle(
            [job.member() for job in trained.members],
            blend,
            experiment.store.schema.model_dump(),
            plan.last_day_seen,
            updates,
            decision=folds.decision,
            metric=scorer.metric.name,
            competition=experiment.competition.slug if experiment.competition else None,
            first_live_day=plan.holdout and plan.holdout.first,
        )
        service = serve(bundle, scorer, span, score, experiment.goal.task, experiment.limit)
        if not plan.holdout and config.serve == "refit" and bundle.decision.kind == "trade":
            spans = _in_sample_spans(bundle, scorer)
    evaluation = Evaluation(scorer, folds.answers, service, plan.holdout is not None)
    headline = service.answers if plan.holdout else folds.answers
    families = {name: folds.answers.more[f"score_{name}"] for name in config.models}
    leanings = {job.family: job.leanings for job in trained.by_fold[-1]}
    view = signal_of(scorer, headline, families, leanings, config.portfolio)
    record = evaluation.record(
        signal=view.signal,
        baseline=baseline_of(experiment, trained.baseline, headline) if trained.baseline else None,
        in_sample_spans=spans,
        folds=fold_cards(experiment, folds, trained.by_fold),
        families=family_cards(experiment, folds),
        members=[
            MemberFacts(name=job.name, family=job.family, job=job.spec.key, **job.facts)
            for job in trained.members
        ],
        jobs=_job_facts(trained),
        bundle=BundleFacts(
            threshold=folds.decision.threshold,
            last_day_seen=plan.last_day_seen,
            gap=plan.gap,
            refit_days=plan.refit,
            weights=blend.weights,
            scale=blend.scale,
            busy_share=blender.run(blend.switch, rows).mean() if blend.switch else None,
        ),
        online=online,
        config=config.model_dump(mode="json"),
        seconds=time.perf_counter() - began,
    )
    page = run_page(record, evaluation.shown(), view)
    return publish_run(folder, record, page, bundle, evaluation.tables(), trust_code=True)


def _job_facts(trained: Trained) -> list[JobFacts]:
    numbered = [(n, job) for n, jobs in enumerate(trained.by_fold, start=1) for job in jobs]
    refits = [(None, job) for job in trained.members if job.spec.valid is None]

    def facts(fold: int | None, job: Job) -> JobFacts:
        train, stop = ([float(f"{v:.7g}") if isfinite(v) else None for v in c] for c in job.curves)
        return JobFacts(
            name=job.name, family=job.family, fold=fold, seed=job.spec.seed, key=job.spec.key,
            rounds=job.facts["rounds"], train_loss=train, stop_loss=stop,
        )  # fmt: skip

    return [facts(*pair) for pair in (*numbered, *refits)]


def _in_sample_spans(bundle: Bundle, scorer: Scorer) -> Spans | None:
    """The score of each whole span of 25 days, and its spread."""
    store, cards = scorer.store, []
    score = play(bundle, store, slice(0, len(store)), timed=False).score
    for start, stop in pairwise(store.day_starts[::_SPAN_DAYS]):
        answers = scorer.answers(np.arange(start, stop), score[start:stop], bundle.decision)
        cards += [scorer.card(answers)] if len(scorer.scored(answers)) else []
    values = [card.score for card in cards if card.score is not None]
    return Spans(each=cards, mean=np.mean(values), std=np.std(values)) if values else None
