"""What every command that trains does first: settle the config, the data, the metric, the days."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from nextrow.competitions.competition import Competition
from nextrow.competitions.opening import identify, open_data
from nextrow.competitions.registry import competition_metrics, find_competition, find_slug
from nextrow.datasets.prepare import require_returns
from nextrow.datasets.schema import DataOptions
from nextrow.datasets.store import DayStore
from nextrow.datasets.synthetic.stand_in import default_stand_in, expected_returns
from nextrow.engine.errors import DataError, SettingsError
from nextrow.execution.specs import Goal
from nextrow.experiment.adapting import (
    conditions_of,
    with_automatic_features,
    with_competitions_formulas,
)
from nextrow.experiment.blending import Blender
from nextrow.experiment.config import (
    DEFAULT_PRESET,
    Condition,
    Config,
    ConfigSource,
    load_config,
)
from nextrow.experiment.goals import goal_of, suited_to
from nextrow.experiment.plan import Plan, make_plan
from nextrow.experiment.scoring import Scorer
from nextrow.features.pipeline import fit_pipeline
from nextrow.io.files import PathLike
from nextrow.metrics.registry import find_metric
from nextrow.models.registry import require_framework
from nextrow.report.latency import TimeLimit
from nextrow.settings import Overrides, override_pairs
from nextrow.user_code import trusting

_N_TRIAL_ROWS = 1000
USUAL_METRICS = {"trade": "utility", "predict": "r2"}
# Arguments of the commands that are keys of the config, and not of its `data`.
_CONFIG_OPTIONS = (
    "metric",
    "competition",
)


@dataclass(frozen=True)
class Experiment:
    """A config that is settled for its data."""

    config: Config
    plan: Plan
    scorer: Scorer
    competition: Competition | None = None

    @property
    def limit(self) -> TimeLimit | None:
        return self.competition.limit if self.competition else None

    @property
    def store(self) -> DayStore:
        return self.scorer.store

    @property
    def goal(self) -> Goal:
        return goal_of(self.config, self.scorer.metric, self.store.schema)

    @property
    def can_update(self) -> bool:
        """Whether the bundle could learn while it serves: it sees labels, and predicts values."""
        config, schema = self.config, self.store.schema
        is_wanted = config.bundle and config.online.use != "never"
        return bool(is_wanted and schema.in_steps and schema.reveal and config.task == "regression")

    @property
    def blender(self) -> Blender:
        return Blender(self.config, self.scorer)


def set_up(
    data: Any,
    preset: str | None,
    config: ConfigSource,
    overrides: Overrides,
    options: Mapping[str, Any],
) -> Experiment:
    """`options` may hold `trust_code`, without which the config can name no Python code."""
    options, is_file = dict(options), isinstance(config, str | os.PathLike)
    with trusting(
        options.pop("trust_code", False), Path(str(config)).parent if is_file else Path()
    ):
        return _settled(data, preset, config, overrides, options)


def _settled(
    data: Any,
    preset: str | None,
    config: ConfigSource,
    overrides: Overrides,
    options: Mapping[str, Any],
) -> Experiment:
    changes = _changes(overrides, options)
    named = changes.get("competition")
    if preset is None and config is None and data is not None:
        config = _starting_config(data, changes, named)
    preset = preset or DEFAULT_PRESET
    # The config is checked before the data is read, and settled once the data is known.
    settings = load_config(preset, config, changes, get_args(Condition))
    for name, learner in settings.models.items():
        require_framework(name, learner)
    metric = (
        None if settings.metric is None else find_metric(settings.metric, competition_metrics())
    )
    data = default_stand_in() if data is None else data
    store, competition = open_for_formulas(data, settings)
    if competition and (metric is None or metric.name == competition.scoring.name):
        metric = competition.scoring
    metric = metric or find_metric(USUAL_METRICS[store.schema.purpose])
    settings = load_config(preset, config, changes, conditions_of(store, metric))
    settings, notes = suited_to(settings, metric, store.schema)
    settings, borrowed = with_competitions_formulas(settings, store, competition)
    settings, added = with_automatic_features(settings, store, metric)
    store.feature_places([settings.threshold_side] if settings.threshold_side else [])
    scorer = Scorer(store, metric, expected_returns(data, store))
    experiment = Experiment(settings, make_plan(store, settings.validation), scorer, competition)
    _try_metric(experiment)
    # A mistake in a formula, or a function that looks ahead, shows before any worker starts.
    if settings.formulas:
        fit_pipeline(settings.features, store, np.r_[store.rows(*experiment.plan.refit)])
    _refuse_memory(experiment)
    return noted(_without_idle_models(experiment), *notes, *borrowed, *added)


def settings_of(config: ConfigSource, overrides: Overrides, options: Mapping[str, Any]) -> Config:
    """For a command that reads data and formulas, and trains nothing."""
    return load_config(DEFAULT_PRESET, config, _changes(overrides, options))


def open_for_formulas(data: Any, config: Config) -> tuple[DayStore, Competition | None]:
    """The labelled store, which also holds the columns that only formulas read."""
    inputs = [*(config.data.inputs or ())]
    for transform in (t for name in config.models for t in config.learner(name).transforms):
        inputs += transform.raw_inputs
    options = config.data.model_copy(update={"inputs": tuple(dict.fromkeys(inputs)) or None})
    # A config file is no place for code, so only a command or a call may name a .py file.
    named = config.competition
    store, competition = open_data(
        data, options, find_slug(named) if isinstance(named, str) else named
    )
    require_returns(store, "training")
    return store, competition


def _changes(overrides: Overrides, options: Mapping[str, Any]) -> dict[str, Any]:
    """By the config's dotted keys."""
    changes, given = override_pairs(overrides), {k: v for k, v in options.items() if v is not None}
    formulas = given.pop("formulas", {})
    if not isinstance(formulas, Mapping) or any(set(str(name)) & set(".*") for name in formulas):
        raise SettingsError("formulas: give a dict of them by name, with no . or * in a name")
    changes |= {f"formulas.{name}": text for name, text in formulas.items()}
    changes |= {key if key in _CONFIG_OPTIONS else f"data.{key}": v for key, v in given.items()}
    if changes.get("competition") is not None:
        changes["competition"] = find_competition(changes["competition"])
    return changes


def folder_for(
    out: PathLike | None, data: Any, preset: str | None, config: ConfigSource, suffix: str = ""
) -> Path:
    """`out`, or by default `models/DATA-CONFIG`."""
    name = "stand-in" if data is None else _short_name(data, "frame")
    if preset is None and config is None:
        preset = "start" if _starting_config(data, {}, None) else DEFAULT_PRESET
    recipe = preset if config is None else _short_name(config, "custom")
    return Path("models", f"{name}-{recipe}{suffix}") if out is None else Path(out)


def _starting_config(data: Any, changes: Mapping[str, Any], named: Any) -> ConfigSource:
    """That of the data's competition, if it has one."""
    given = {key[5:]: value for key, value in changes.items() if key.startswith("data.")}
    competition = identify(data, DataOptions.parse(given, "the data options"), named)
    return competition.config if competition else None


def _try_metric(experiment: Experiment) -> None:
    """Score made-up predictions, so that a metric that cannot work fails before any training."""
    store, scorer, plan = experiment.store, experiment.scorer, experiment.plan
    for days in (*(fold.valid for fold in plan.folds), plan.served):
        if np.isnan(store.resp[store.rows(*days)]).all():
            raise DataError(f"{store.name}: no row of days {days} has a label to be scored on")
    rows = np.r_[store.rows(*plan.folds[-1].valid)]
    noise = np.random.default_rng(0).normal(size=len(rows))
    scored = scorer.scored(scorer.answers(rows, noise, scorer.metric.decision))
    if cause := scorer.metric.unfit_for(scored):
        raise SettingsError(f"{store.name}: {scorer.metric.name} cannot score it: {cause}")
    scorer.metric.value(scored)


def _refuse_memory(experiment: Experiment) -> None:
    """A hold-out in time order would flatter features that a shuffled test cannot have."""
    competition, store = experiment.competition, experiment.store
    if not (competition and competition.is_shuffled):
        return
    rows = np.r_[store.rows(*experiment.plan.refit)][:_N_TRIAL_ROWS]
    for name in experiment.config.models:
        nodes = fit_pipeline(experiment.config.learner(name).transforms, store, rows).program.nodes
        if any(node.is_stateful for node in nodes):
            raise SettingsError(
                f"models.{name}: a transform remembers earlier rows, and {competition.slug} "
                "shuffles its test's rows; leave out lags and windows, and fill with training_mean"
            )


def _without_idle_models(experiment: Experiment) -> Experiment:
    """Leave out the models for busy rows if no training row is busy, and note that."""
    config, blender, days = experiment.config, experiment.blender, experiment.plan.refit
    switch = blender.fit(days).switch
    if not switch or blender.run(switch, np.r_[experiment.store.rows(*days)]).any():
        return experiment
    models = {name: model for name, model in config.models.items() if model.regime != "busy"}
    experiment = replace(experiment, config=config.model_copy(update={"models": models}))
    return noted(experiment, "No training row is busy, so the models for busy rows were left out.")


def noted(experiment: Experiment, *notes: str) -> Experiment:
    store = replace(experiment.store, notes=[*experiment.store.notes, *notes])
    return replace(experiment, scorer=replace(experiment.scorer, store=store))


def _short_name(source: Any, otherwise: str) -> str:
    source = source.name if isinstance(source, DayStore) else source
    return Path(source).name.split(".")[0] if isinstance(source, str | os.PathLike) else otherwise
