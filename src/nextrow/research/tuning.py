"""Search one model's settings on the purged folds."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import optuna

from nextrow.engine.errors import DivergedError, SettingsError
from nextrow.execution.cluster import Backend
from nextrow.execution.code_digests import value_digest
from nextrow.execution.jobs import Job
from nextrow.execution.workers import Workers
from nextrow.experiment.config import Config, ConfigSource, load_config
from nextrow.experiment.goals import suited_to
from nextrow.experiment.out_of_fold import out_of_fold
from nextrow.experiment.preparation import Experiment, folder_for, set_up
from nextrow.experiment.scoring import Answers
from nextrow.experiment.training import JOBS, JobMaker, finish, rehearse, workers_for
from nextrow.io.files import PathLike, locked
from nextrow.metrics.metric import Metric
from nextrow.models.registry import LEARNERS, require_framework
from nextrow.report.result import Result, check_outputs, publish
from nextrow.report.tuning_page import (
    TrialFacts,
    TuningRecord,
    WinnerCard,
    tuning_page,
    tuning_summary,
)
from nextrow.research.search import ended_trials, search
from nextrow.research.space import Space, space_for, suggest
from nextrow.settings import Overrides
from nextrow.user_code import trusting

CONFIG = "config.toml"


def tune(
    data: Any = None,
    model: str | None = None,
    out: PathLike | None = None,
    *,
    vary: Overrides = (),
    n_trials: int = 20,
    metric: str | Metric | None = None,
    seed: int = 0,
    preset: str | None = None,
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
    metric : str or Metric, optional
        What to improve, out of fold. By default the run's own, but the AUC in place of utility or
        profit, which are far noisier.
    """
    experiment = set_up(data, preset, config, overrides, options | {"metric": metric})
    scorer, store = experiment.scorer, experiment.store
    settings, family = _with_model(experiment.config, model)
    settings, _ = suited_to(settings, scorer.metric, store.schema)
    folder = folder_for(out, data, preset, config, f"-tune-{family}")
    check_outputs(folder, [CONFIG])
    space = space_for(settings.models[family], vary)
    for key, span in space.items():
        for value in span:
            tried = _changed(settings, family, {key: value})
            if suited_to(tried, scorer.metric, store.schema)[0] != tried:
                raise SettingsError(
                    f"a run for {scorer.metric.title} would not use {key} = {value!r}"
                )
    scorer = scorer if metric else replace(scorer, metric=scorer.metric.steadier)
    alone = replace(experiment, config=_alone(settings, family), scorer=scorer)

    with locked(folder), workers_for(experiment, n_trials, workers, backend) as pool:
        objective = _Objective(alone, folder / JOBS, pool, family, space)
        start = objective.start()
        # With the start's scores in it, the key also changes with any code that moves them.
        known = [store.fingerprint, alone.config, alone.plan, space, scorer.metric]
        key = value_digest([*known, start.score, objective.merit(start)])
        study = search(objective, folder, key, n_trials, seed=seed, n_threads=pool.n_workers)
        history = [
            TrialFacts(
                number=number,
                pruned=trial.state.name == "PRUNED",
                value=None if trial.value is None else scorer.metric.sign * trial.value,
                **trial.user_attrs,
            )
            for number, trial in enumerate(ended_trials(study), start=1)
        ]
        has_whole = any(not trial.pruned for trial in history)
        is_beaten = has_whole and study.best_value > objective.merit(start)
        values = study.best_trial.user_attrs["settings"] if is_beaten else {}
        best = objective.out_of_fold(values)
        record = TuningRecord(
            data=scorer.data_facts(),
            model=family,
            metric=scorer.metric.name,
            start=scorer.card(start),
            best=WinnerCard(settings=values, **scorer.card(best).as_json()),
            trials=history,
            luck=scorer.luck(best),
        )
        winner, advice = _as_toml(_changed(settings, family, values), folder / CONFIG)
        write = partial(Path.write_text, data=winner, encoding="utf-8") if winner else None
        summary = tuning_summary(record, advice)
        page = tuning_page(record, summary)
        return publish(folder, record.as_json(), page, summary, {CONFIG: write})


@dataclass(frozen=True)
class _Objective:
    experiment: Experiment
    folder: Path
    workers: Workers
    family: str
    space: Space

    def __call__(self, trial: optuna.Trial) -> float:
        """The oldest fold comes first, since it is the cheapest one to be pruned after."""
        trial.set_user_attr("settings", values := suggest(trial, self.space))
        by_fold = self._jobs(values)
        for number, jobs in enumerate(by_fold, start=1):
            try:
                finish(jobs, self.workers)
            except DivergedError:
                raise optuna.TrialPruned from None
            answers = out_of_fold(self.experiment, by_fold[:number]).answers
            trial.report(merit := self.merit(answers), number)
            if is_pruned := number < len(by_fold) and trial.should_prune():
                break
        self.experiment.scorer.count_trial(answers)
        if is_pruned:
            raise optuna.TrialPruned
        return merit

    def start(self) -> Answers:
        """The settings as given, which a winner must beat."""
        pending = [job for job in self._jobs({})[0] if not job.is_done]
        rehearse(pending, self.experiment.config.bundle, self.workers)
        self.experiment.scorer.count_trial(answers := self.out_of_fold({}))
        return answers

    def out_of_fold(self, values: dict[str, Any]) -> Answers:
        by_fold = self._jobs(values)
        finish([job for jobs in by_fold for job in jobs], self.workers, "Training the folds")
        return out_of_fold(self.experiment, by_fold).answers

    def merit(self, answers: Answers) -> float:
        """The metric's value, signed so that more is better."""
        scorer = self.experiment.scorer
        if not np.isfinite(value := scorer.metric.value(scorer.scored(answers))):
            raise SettingsError(f"the folds have no {scorer.metric.name}; choose another --metric")
        return scorer.metric.sign * value

    def _jobs(self, values: dict[str, Any]) -> list[list[Job]]:
        config = _changed(self.experiment.config, self.family, values)
        return JobMaker(replace(self.experiment, config=config), self.folder).by_fold()


def _alone(config: Config, family: str) -> Config:
    """One family for all rows. A search serves nothing, so it tunes no updates."""
    learner = config.models[family].model_copy(update={"regime": "all"})
    online = config.online.model_copy(update={"use": "never"})
    return config.model_copy(
        update={"models": {family: learner}, "serve": "refit", "online": online, "weights": None}
    )


def _with_model(config: Config, model: str | None) -> tuple[Config, str]:
    family = model or next(iter(config.models))
    if family not in config.models:
        if family not in LEARNERS:
            known = ", ".join(dict.fromkeys([*config.models, *LEARNERS]))
            raise SettingsError(f"no model {family!r}; choose one of {known}")
        config = load_config(config=config, overrides={f"models.{family}": family})
        require_framework(family, config.models[family])
    return config, family


def _changed(config: Config, family: str, values: dict[str, Any]) -> Config:
    changes = {f"models.{family}.{key}": value for key, value in values.items()}
    return load_config(config=config, overrides=changes)


def _as_toml(config: Config, file: Path) -> tuple[str | None, str]:
    """The text, unless it holds a user's own code that TOML cannot name; and how to use it."""
    advice = f"{file}; give it to nextrow run --config"
    if isinstance(config.metric, Metric):
        config, advice = config.model_copy(update={"metric": None}), f"{advice}, with your metric"
    try:
        with trusting():
            if Config.parse(config.model_dump(mode="json"), "").models == config.models:
                return config.to_toml(), advice
    except SettingsError:
        pass
    return None, "None, as TOML cannot name your own code. See best.settings in the metrics."
