"""How a config adapts to its table and its metric."""

import numpy as np

from nextrow.competitions.competition import Competition
from nextrow.datasets.store import DayStore
from nextrow.experiment.config import Condition, Config
from nextrow.features.automatic import automatic_formulas
from nextrow.metrics.metric import Metric

# In a narrower step, a rank says too little.
_LEAST_RANKED_ROWS = 10
_LEAST_STEPS = 8


def conditions_of(store: DayStore, metric: Metric) -> set[Condition]:
    """Which of a config's `when` tables apply.

    "values" holds unless the answers are trades, "steps" if they also come in steps,
    "intraday" if a day has many steps, and "ranks" if only their order within a wide step counts.
    The others are for Jane Street's data of 2020.
    """
    names = {*store.schema.features, *store.schema.returns}
    is_2020 = names >= {*(f"feature_{j}" for j in range(130)), "resp", "resp_3", "resp_4"}
    is_value, n_steps = metric.decision.kind != "trade", len(store.step_starts) - 1
    holds: dict[Condition, bool] = {
        "competition_columns": is_2020,
        "competition_days": is_2020 and np.array_equal(store.days, np.arange(500)),
        "competition_size": is_2020 and 3500 < len(store) / len(store.days) < 6000,
        "values": is_value,
        "steps": is_value and store.schema.in_steps,
        "intraday": is_value
        and store.schema.in_steps
        and n_steps >= _LEAST_STEPS * len(store.days),
        "ranks": is_value and _suits_ranks(store, metric),
    }
    return {condition for condition, is_true in holds.items() if is_true}


def with_automatic_features(
    config: Config, store: DayStore, metric: Metric
) -> tuple[Config, list[str]]:
    """The config with such formulas before each model's transforms, and a note of them."""
    if not (config.auto_features and store.schema.in_steps) or config.formulas:
        return config, []
    formulas = automatic_formulas(store.schema, len(store), _suits_ranks(store, metric))
    if formulas is None:
        return config, []
    models = {
        name: model.model_copy(update={"transforms": (formulas, *model.transforms)})
        for name, model in config.models.items()
    }
    note = "The models also see formulas that suit this table; auto_features=false leaves them out."
    return config.model_copy(update={"models": models, "auto_features": False}), [note]


def with_competitions_formulas(
    config: Config, store: DayStore, competition: Competition | None
) -> tuple[Config, list[str]]:
    """Raw prices reach a model only through formulas, so a config with none gets the usual ones."""
    if config.formulas or competition is None or not competition.config:
        return config, []
    formulas, hidden = competition.config.get("formulas"), store.schema.inputs_only
    if not (formulas and set(competition.options.inputs or ()) & set(hidden)):
        return config, []
    note = f"The config has no formulas, so the models see those of {competition.slug}."
    return config.model_copy(update={"formulas": dict(formulas)}), [note]


def _suits_ranks(store: DayStore, metric: Metric) -> bool:
    n_steps = len(store.step_starts) - 1
    return metric.is_relative and len(store) >= _LEAST_RANKED_ROWS * n_steps
