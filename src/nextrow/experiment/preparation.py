"""What every command that trains does first: settle the config, the data and the days."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nextrow.datasets.prepare import open_store, require_returns
from nextrow.datasets.store import DayStore
from nextrow.datasets.synthetic.stand_in import default_stand_in
from nextrow.experiment.blending import Blender
from nextrow.experiment.config import Config, ConfigSource, conditions_of, for_batches, load_config
from nextrow.experiment.plan import Plan, make_plan
from nextrow.io.files import PathLike
from nextrow.models.registry import require_framework
from nextrow.settings import Overrides, override_pairs


class Experiment(NamedTuple):
    """`data` is what the user gave, or else the stand-in's file."""

    config: Config
    store: DayStore
    plan: Plan
    data: Any


def set_up(
    data: Any, preset: str, config: ConfigSource, overrides: Overrides, options: Mapping[str, Any]
) -> Experiment:
    changes = override_pairs(overrides) | {f"data.{key}": value for key, value in options.items()}
    # The config is checked before the data is read, and settled once the data is known.
    settings = load_config(preset, config, changes)
    for name, learner in settings.models.items():
        require_framework(name, learner)
    data = default_stand_in() if data is None else data
    store = open_store(data, settings.data)
    require_returns(store, "training")
    settings = load_config(preset, config, changes, conditions_of(store))
    if store.schema.is_batched:
        settings, notes = for_batches(settings, store.schema.returns[0])
        store = replace(store, notes=[*store.notes, *notes])
    store.feature_places([settings.threshold_side] if settings.threshold_side else [])
    plan = make_plan(store, settings.validation)
    return Experiment(*_without_idle_models(settings, store, plan), plan, data)


def folder_for(
    out: PathLike | None, data: Any, preset: str, config: ConfigSource, suffix: str = ""
) -> Path:
    """`out`, or by default `models/DATA-CONFIG`."""
    name = "stand-in" if data is None else _short_name(data, "frame")
    recipe = preset if config is None else _short_name(config, "custom")
    return Path("models", f"{name}-{recipe}{suffix}") if out is None else Path(out)


def _without_idle_models(config: Config, store: DayStore, plan: Plan) -> tuple[Config, DayStore]:
    """Leave out the models for busy rows if no training row is busy, and note that."""
    blender = Blender(config, store)
    switch = blender.fit(plan.refit).switch
    if not switch or blender.run(switch, np.r_[store.rows(*plan.refit)]).any():
        return config, store
    models = {name: model for name, model in config.models.items() if model.regime != "busy"}
    note = "No training row is busy, so the models for busy rows were left out."
    return config.model_copy(update={"models": models}), replace(store, notes=[*store.notes, note])


def _short_name(source: Any, otherwise: str) -> str:
    source = source.name if isinstance(source, DayStore) else source
    return Path(source).name.split(".")[0] if isinstance(source, str | os.PathLike) else otherwise
