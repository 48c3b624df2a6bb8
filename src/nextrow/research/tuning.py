"""Search one model's settings on the purged folds."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import optuna
import polars as pl

from nextrow.datasets.synthetic.stand_in import expected_returns
from nextrow.engine.errors import NextrowError
from nextrow.execution.cluster import Backend
from nextrow.execution.code_digests import value_digest
from nextrow.execution.jobs import NOT_FINITE, Job
from nextrow.execution.workers import Workers
from nextrow.experiment import trials
from nextrow.experiment.blending import Blender, two_stage_mean
from nextrow.experiment.config import Config, ConfigSource, for_batches, load_config
from nextrow.experiment.preparation import folder_for, set_up
from nextrow.experiment.scoring import Judge
from nextrow.experiment.training import JOBS, JobMaker, Trained, finish, rehearse, workers_for
from nextrow.io.files import PathLike, locked
from nextrow.models.registry import LEARNERS, require_framework
from nextrow.report.result import Result, check_outputs, publish
from nextrow.research.search import ended_trials, search
from nextrow.research.space import Space, space_for, suggest
from nextrow.research.tuning_page import tuning_page, tuning_summary
from nextrow.settings import Overrides

CONFIG = "config.toml"
Metric = Literal["auc", "utility", "profit", "r2"]


def tune(
    data: Any = None,
    model: str | None = None,
    out: PathLike | None = None,
    *,
    vary: Overrides = (),
    n_trials: int = 20,
    metric: Metric | None = None,
    seed: int = 0,
    preset: str = "quick",
    config: ConfigSource = None,
    overrides: Overrides = (),
    workers: int | None = None,
    backend: Backend = "local",
    **options: Any,
) -> Result:
    """Search with Optuna, and write the config with the winner in it as `config.toml`.

    The hold-out is never looked at. The same call resumes, and a larger `n_trials` goes on.
    Arguments that are not listed are those of `run`.

    Parameters
    ----------
    model : str, optional
        One of the config's models, by default its first, or a kind of learner to add to them.
    vary : dict, or list of "KEY=VALUES"
        A range, as ``(0.1, 10.0)`` or ``"0.1..10"``, or a list of choices, for each setting.
        By default, the learner's main ones.
    metric : {"auc", "utility", "profit", "r2"}, optional
        What to maximise, out of fold. By default the AUC, or for batches R². Utility and profit
        are far noisier.
    """
    settings, store, plan, source = set_up(data, preset, config, overrides, options)
    settings, family = _with_model(settings, model)
    if is_batched := store.schema.is_batched:
        settings, _ = for_batches(settings, store.schema.returns[0])
    elif metric == "r2":
        raise NextrowError(f"{store.name}: R² judges batches, and these rows come one at a time")
    metric = metric or ("r2" if is_batched else "auc")
    folder = folder_for(out, data, preset, config, f"-tune-{family}")
    check_outputs(folder, [CONFIG])
    space = space_for(settings.models[family], vary)
    for key, span in space.items():
        for value in span:
            tried = _changed(settings, family, {key: value})
            if is_batched and for_batches(tried, store.schema.returns[0])[0] != tried:
                raise NextrowError(f"a run on batches would not use {key} = {value!r}")

    learner = settings.models[family].model_copy(update={"regime": "all"})
    alone = settings.model_copy(update={"models": {family: learner}, "serve": "refit"})
    judge = Judge(
        store, plan, Trained([], []), Blender(alone, store), expected_returns(source, store)
    )
    with locked(folder), workers_for(store, n_trials, workers, backend) as pool:
        maker = JobMaker(alone, store, plan, folder / JOBS)
        objective = _Objective(maker, judge, pool, family, space, metric)
        start = objective.start()
        # With the start's scores in it, the key also changes with any code that moves them.
        key = value_digest(
            [store.fingerprint, alone, plan, space, metric, start["score"].to_numpy()]
        )
        study = search(objective, folder, key, n_trials, seed=seed, n_threads=pool.n_workers)

        history: list[dict[str, Any]] = [
            {"number": number, "pruned": trial.state.name == "PRUNED", "value": trial.value}
            | trial.user_attrs
            for number, trial in enumerate(ended_trials(study), start=1)
        ]
        whole: list[dict[str, Any]] = [{"value": objective.value(start), "settings": {}}]
        best = max(whole + [t for t in history if not t["pruned"]], key=lambda t: t["value"])
        frame = objective.out_of_fold(best["settings"])
        metrics = {
            "data": judge.data_facts(),
            "model": family,
            "metric": metric,
            "start": judge.card(start),
            "best": {"settings": best["settings"], **judge.card(frame)},
            "trials": history,
            "luck": trials.luck_of(store.fingerprint, trials.trial_of(frame, is_batched)),
        }
        winner = _as_toml(_changed(settings, family, best["settings"]))
        outputs = {
            CONFIG: partial(Path.write_text, data=winner, encoding="utf-8") if winner else None
        }
        summary = tuning_summary(metrics, folder / CONFIG if winner else None)
        return publish(folder, metrics, tuning_page(metrics, summary), summary, outputs)


@dataclass(frozen=True)
class _Objective:
    maker: JobMaker
    judge: Judge
    workers: Workers
    family: str
    space: Space
    metric: str

    def __call__(self, trial: optuna.Trial) -> float:
        """The oldest fold comes first, since it is the cheapest one to be pruned after."""
        values, frames = suggest(trial, self.space), []
        trial.set_user_attr("settings", values)
        by_fold = self._jobs(values)
        for number, jobs in enumerate(by_fold, start=1):
            try:
                finish(jobs, self.workers)
            except NextrowError as error:
                if NOT_FINITE in str(error):
                    raise optuna.TrialPruned from None
                raise
            frames.append(self._frame(jobs))
            trial.report(value := self.value(pl.concat(frames)), number)
            if is_pruned := number < len(by_fold) and trial.should_prune():
                break
        self._record(pl.concat(frames))
        if is_pruned:
            raise optuna.TrialPruned
        return value

    def start(self) -> pl.DataFrame:
        """The settings as given, which a winner must beat."""
        pending = [job for job in self._jobs({})[0] if not job.is_done]
        rehearse(pending, self.maker.config.bundle, self.workers)
        self._record(frame := self.out_of_fold({}))
        return frame

    def out_of_fold(self, values: dict[str, Any]) -> pl.DataFrame:
        by_fold = self._jobs(values)
        finish([job for jobs in by_fold for job in jobs], self.workers, "Training the folds")
        return pl.concat(map(self._frame, by_fold))

    def value(self, frame: pl.DataFrame) -> float:
        if (value := self.judge.card(frame).get(self.metric)) is None:
            raise NextrowError(f"the folds have no {self.metric}; choose another --metric")
        return value

    def _jobs(self, values: dict[str, Any]) -> list[list[Job]]:
        return replace(
            self.maker, config=_changed(self.maker.config, self.family, values)
        ).by_fold()

    def _frame(self, jobs: list[Job]) -> pl.DataFrame:
        blend, days = self.judge.blender.fit(jobs[0].spec.train), jobs[0].spec.valid
        assert days is not None
        score = two_stage_mean(jobs, "valid", blend.keep, blend.keep)
        return self.judge.frame(np.r_[self.maker.store.rows(*days)], score, blend.threshold)

    def _record(self, frame: pl.DataFrame) -> None:
        store = self.maker.store
        trials.record(store.fingerprint, [trials.trial_of(frame, store.schema.is_batched)])


def _with_model(config: Config, model: str | None) -> tuple[Config, str]:
    family = model or next(iter(config.models))
    if family not in config.models:
        if family not in LEARNERS:
            known = ", ".join(dict.fromkeys([*config.models, *LEARNERS]))
            raise NextrowError(f"no model {family!r}; choose one of {known}")
        config = load_config(config=config, overrides={f"models.{family}": family})
        require_framework(family, config.models[family])
    return config, family


def _changed(config: Config, family: str, values: dict[str, Any]) -> Config:
    changes = {f"models.{family}.{key}": value for key, value in values.items()}
    return load_config(config=config, overrides=changes)


def _as_toml(config: Config) -> str | None:
    """None if it holds a user's own code, which TOML cannot name."""
    try:
        is_same = Config.parse(config.model_dump(mode="json"), "").models == config.models
    except NextrowError:
        return None
    return config.to_toml() if is_same else None
