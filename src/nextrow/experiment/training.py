"""The jobs of a run: a rehearsal of each model, the folds, then the refits."""

import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median_high
from typing import NamedTuple

from nextrow.data.store import DayStore
from nextrow.experiment.config import Config
from nextrow.experiment.jobs import Job, Spec
from nextrow.experiment.plan import Plan
from nextrow.experiment.workers import Workers

_REHEARSAL_ROWS = 500


class Trained(NamedTuple):
    by_fold: list[list[Job]]
    members: list[Job]


def train(
    config: Config, store: DayStore, plan: Plan, folder: Path, n_workers: int | None
) -> Trained:
    def job(family: str, label: str, spec: Spec, parent: Path = folder) -> Job:
        return Job(family, label, spec, store.folder.absolute(), parent.absolute() / spec.key)

    def spec(family: str, seed: int, **spans: object) -> Spec:
        return Spec(store.fingerprint, config.models[family], config.task, seed, **spans)  # type: ignore[arg-type]

    served = plan.served if config.serve == "folds" else None
    by_fold = [
        [
            job(
                family,
                f"fold {number}, seed {seed}",
                spec(family, seed, served=served, **fold._asdict()),
            )
            for family in config.models
            for seed in config.seeds[: config.n_fold_seeds]
        ]
        for number, fold in enumerate(plan.folds, start=1)
    ]
    members = [job for jobs in by_fold for job in jobs]

    with Workers(n_workers, len(members)) as workers:
        # One round on a few rows finds what would fail, in training or export, before any output.
        with tempfile.TemporaryDirectory() as scratch:
            firsts = {j.family: j.spec for j in by_fold[0] if not j.folder.exists()}
            brief = {"rounds": 1, "stop": None, "valid": None, "most_rows": _REHEARSAL_ROWS}
            rehearsals = [
                job(
                    family,
                    "before training",
                    replace(first, served=first.train, **brief),
                    Path(scratch),
                )  # type: ignore[arg-type]
                for family, first in firsts.items()
            ]
            workers.run(rehearsals, "Checking the models")
        folder.mkdir(parents=True, exist_ok=True)
        workers.run(members, "Training the folds")
        if config.serve == "refit":
            rounds = {
                family: median_high(j.facts["rounds"] for j in members if j.family == family)
                for family in config.models
            }
            members = [
                job(
                    family,
                    f"seed {seed}",
                    spec(family, seed, train=plan.refit, rounds=n, served=plan.served),
                )
                for family, n in rounds.items()
                for seed in config.seeds
            ]
            workers.run(members, "Refitting")
    return Trained(by_fold, members)
