"""The jobs of a run: a rehearsal of each model, the folds, then the refits."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median_high
from typing import Any, NamedTuple

import numpy as np

from nextrow.engine.errors import NextrowError
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.engine.program import Program
from nextrow.execution.cluster import Backend, open_workers
from nextrow.execution.jobs import Job, Spec
from nextrow.execution.tasks import FunctionTask
from nextrow.execution.workers import Workers
from nextrow.experiment.preparation import Experiment
from nextrow.experiment.time_budget import within_budget
from nextrow.features.formulas import Formulas
from nextrow.features.pipeline import columns_at_the_front
from nextrow.models.ridge import Ridge
from nextrow.progress import Report

JOBS = "jobs"

_MOST_BASELINE_FEATURES = 2500  # its work grows with their square
_LARGE_BYTES = 500e6
_REHEARSAL: dict[str, Any] = {"rounds": 1, "stop": None, "valid": None, "most_rows": 500}


class Trained(NamedTuple):
    """`experiment` has the folds and seeds that there was time for."""

    experiment: Experiment
    by_fold: list[list[Job]]
    members: list[Job]
    baseline: list[Job]


@dataclass(frozen=True)
class JobMaker:
    """The jobs of one experiment, which are kept in `folder`."""

    experiment: Experiment
    folder: Path

    def job(self, family: str, label: str, seed: int, is_member: bool, **days: Any) -> Job:
        experiment = self.experiment
        config, store = experiment.config, experiment.store
        if is_member:
            days |= {"served": experiment.plan.served, "export": config.bundle}
        elif experiment.can_update:
            days |= {"export": True}  # the folds' own members tune the updates
        spec = Spec(store.fingerprint, config.learner(family), experiment.goal, seed, **days)
        return Job(family, label, spec, store.folder.absolute(), self.folder.absolute() / spec.key)

    def by_fold(self) -> list[list[Job]]:
        config, folds = self.experiment.config, self.experiment.plan.folds
        seeds = config.seeds[: config.n_fold_seeds]
        latest_first = [(i, seed) for i in reversed(range(len(folds))) for seed in seeds]
        jobs: list[list[Job]] = [[] for _ in folds]
        for family, learner in config.models.items():
            members = latest_first[: learner.n_members] if config.serve == "folds" else []
            for i, seed in latest_first:
                label, days = f"fold {i + 1}, seed {seed}", folds[i]._asdict()
                jobs[i].append(self.job(family, label, seed, (i, seed) in members, **days))
        return jobs

    def refits(self, fold_jobs: Sequence[Job]) -> list[Job]:
        """One for each seed, for the rounds that the finished `fold_jobs` chose."""
        config, days, jobs = self.experiment.config, self.experiment.plan.refit, []
        for family, learner in config.models.items():
            rounds = median_high(job.facts["rounds"] for job in fold_jobs if job.family == family)
            jobs += [
                self.job(family, f"seed {seed}", seed, True, train=days, rounds=rounds)
                for seed in config.seeds[: learner.n_members]
            ]
        return jobs

    def for_baseline(self) -> "JobMaker | None":
        """For a ridge regression on the table's columns and any formulas, with no bundle."""
        experiment = self.experiment
        if not experiment.config.baseline or _n_features(experiment) > _MOST_BASELINE_FEATURES:
            return None
        ridge = Ridge(
            loss_weight="equal" if experiment.blender.decision.kind == "trade" else "weight"
        )
        changes = {"models": {"baseline": ridge}, "seeds": (0,), "serve": "refit", "bundle": False}
        config = experiment.config.model_copy(update=changes)
        return replace(self, experiment=replace(experiment, config=config))


def train(maker: JobMaker, n_workers: int | None, backend: Backend) -> Trained:
    config, by_fold = maker.experiment.config, maker.by_fold()
    jobs = [job for fold in reversed(by_fold) for job in fold]
    with workers_for(maker.experiment, len(jobs), n_workers, backend) as workers:
        if pending := [job for job in jobs if not job.is_done]:
            workers.expect(job.framework for job in pending)
            # While they start, load the engine here. A first run then compiles it only once.
            Machine(Tables(Program(1)))
        rehearse([job for job in by_fold[-1] if not job.is_done], config.bundle, workers)
        if config.minutes:
            finish(by_fold[-1], workers, "Training the last fold")
            seconds = sum(job.facts["seconds"] for job in by_fold[-1])
            fitting = within_budget(maker.experiment, seconds, workers.n_workers)
            by_fold = (maker := replace(maker, experiment=fitting)).by_fold()
            jobs = [job for fold in reversed(by_fold) for job in fold]
        # Beside a hold-out, the baseline needs only one fold, to choose its penalty.
        linear, has_holdout = maker.for_baseline(), maker.experiment.plan.holdout is not None
        baseline = [job for (job,) in linear.by_fold()][-has_holdout:] if linear else []
        finish(jobs + baseline, workers, "Training the folds")
        jobs = maker.refits(jobs) if config.serve == "refit" else jobs
        baseline += linear.refits(baseline) if linear and has_holdout else []
        finish(jobs + baseline, workers, "Refitting")
    members = [job for job in jobs if job.spec.served]
    members = [job for family in config.models for job in members if job.family == family]
    return Trained(maker.experiment, by_fold, members, baseline)


def workers_for(
    experiment: Experiment, n_jobs: int, n_workers: int | None, backend: Backend
) -> Workers:
    n_bytes = 4 * len(experiment.store) * _n_features(experiment)
    return open_workers(backend, n_workers, n_jobs, n_bytes < _LARGE_BYTES)


def _n_features(experiment: Experiment) -> int:
    """The table's and the formulas'."""
    store, texts = experiment.store, experiment.config.formula_texts
    formulas = [Formulas(formulas=texts)] if texts else []
    return len(columns_at_the_front(formulas, store, np.arange(0)))


def finish(jobs: Sequence[Job], workers: Workers, label: str | None = None) -> None:
    """Run those that are not done."""
    pending = list({job.folder: job for job in jobs if not job.is_done}.values())
    for job in pending:
        job.folder.parent.mkdir(parents=True, exist_ok=True)
    workers.run(pending, label)
    for job in pending:
        if not job.folder.exists():
            raise NextrowError(
                f"{job.name}: its results are not in {job.folder.parent}; every node of a cluster "
                "must share that folder"
            )


def rehearse(jobs: Sequence[Job], export: bool, workers: Workers) -> None:
    """One round on a few rows finds what would fail, in training or export, before any output."""
    rehearsals = [
        FunctionTask(f"{family}, before training", job.framework, partial(_rehearsal, job, export))
        for family, job in {job.family: job for job in jobs}.items()
    ]
    workers.run(rehearsals, "Checking the models")


def _rehearsal(job: Job, export: bool, n_threads: int, report: Report) -> None:
    spec = replace(job.spec, served=job.spec.train, export=export, **_REHEARSAL)
    with tempfile.TemporaryDirectory() as scratch:
        replace(job, spec=spec, folder=Path(scratch, "job"))(n_threads, report)
