"""The jobs of a run: a rehearsal of each model, the folds, then the refits."""

import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median_high
from typing import Any, NamedTuple

from nextrow.data.store import DayStore
from nextrow.experiment.config import Config
from nextrow.experiment.jobs import Job, Spec
from nextrow.experiment.plan import Plan
from nextrow.experiment.workers import Workers

_LARGE_BYTES = 500e6
_REHEARSAL: dict[str, Any] = {"rounds": 1, "stop": None, "valid": None, "most_rows": 500}


class Trained(NamedTuple):
    by_fold: list[list[Job]]
    members: list[Job]


def train(
    config: Config, store: DayStore, plan: Plan, folder: Path, n_workers: int | None
) -> Trained:
    def job(family: str, label: str, seed: int, is_member: bool, **days: Any) -> Job:
        if is_member:
            days |= {"served": plan.served, "export": config.bundle}
        spec = Spec(store.fingerprint, config.models[family], config.task, seed, **days)
        return Job(family, label, spec, store.folder.absolute(), folder.absolute() / spec.key)

    by_fold: list[list[Job]] = [[] for _ in plan.folds]
    for family, learner in config.models.items():
        latest_first = [
            (i, seed)
            for i in reversed(range(len(plan.folds)))
            for seed in config.seeds[: config.n_fold_seeds]
        ]
        members = latest_first[: learner.n_members] if config.serve == "folds" else []
        for i, seed in latest_first:
            label, days = f"fold {i + 1}, seed {seed}", plan.folds[i]._asdict()
            by_fold[i].append(job(family, label, seed, (i, seed) in members, **days))
    jobs = [job for fold in reversed(by_fold) for job in fold]

    with Workers(n_workers, len(jobs), keep_idle=store.features.nbytes < _LARGE_BYTES) as workers:
        _rehearse([job for job in by_fold[0] if not job.folder.exists()], config.bundle, workers)
        folder.mkdir(parents=True, exist_ok=True)
        workers.run(jobs, "Training the folds")
        if config.serve == "refit":
            rounds = {
                family: median_high(job.facts["rounds"] for job in jobs if job.family == family)
                for family in config.models
            }
            jobs = [
                job(family, f"seed {seed}", seed, True, train=plan.refit, rounds=rounds[family])
                for family, learner in config.models.items()
                for seed in config.seeds[: learner.n_members]
            ]
            workers.run(jobs, "Refitting")
    return Trained(
        by_fold,
        [
            job
            for family in config.models
            for job in jobs
            if job.family == family and job.spec.served
        ],
    )


def _rehearse(jobs: list[Job], export: bool, workers: Workers) -> None:
    """One round on a few rows finds what would fail, in training or export, before any output."""
    with tempfile.TemporaryDirectory() as scratch:
        rehearsals = [
            replace(
                job,
                label="before training",
                spec=replace(job.spec, served=job.spec.train, export=export, **_REHEARSAL),
                folder=Path(scratch, family),
            )
            for family, job in {job.family: job for job in jobs}.items()
        ]
        workers.run(rehearsals, "Checking the models")
