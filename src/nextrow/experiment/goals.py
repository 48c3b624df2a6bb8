"""What the run's metric asks of its models."""

from typing import Any

from nextrow.datasets.schema import Schema
from nextrow.engine.columns import column_key
from nextrow.engine.errors import SettingsError
from nextrow.execution.specs import Goal
from nextrow.experiment.config import Config
from nextrow.metrics.metric import Metric


def goal_of(config: Config, metric: Metric, schema: Schema) -> Goal:
    # Pooling the chances of a gain at several horizons steadies a trade. It would bias a value.
    served = schema.pooled if _is_row_trade(metric, schema) else schema.returns[:1]
    watched = metric if metric.stops_on_score else None
    if metric.loss == "log" and config.task != "regression":
        return Goal("classification", "log", served, watched)
    loss = config.loss or ("squared" if metric.loss == "log" else metric.loss)
    return Goal("regression", loss, served, watched)


def suited_to(config: Config, metric: Metric, schema: Schema) -> tuple[Config, list[str]]:
    """The config without the settings that mean nothing here, and a note of those."""
    task, label = goal_of(config, metric, schema).task, schema.returns[0]
    if _is_row_trade(metric, schema):
        return config.model_copy(update={"task": task}), []
    is_trade, models, unused = metric.decision.kind == "trade", {}, set()
    for name, model in config.models.items():
        if model.regime == "busy":
            unused.add("the models for busy rows")
            continue
        if column_key(label) not in map(column_key, model.targets.returns or [label]):
            raise SettingsError(f"models.{name}.targets.returns must include {label!r}")
        changes: dict[str, Any] = {}
        if not is_trade and model.loss_weight != "log_weight":
            changes["loss_weight"] = "weight"
            # Weighting by a label's own size would inflate a regressor's answers, up to twofold.
            if model.loss_weight in ("profit", "abs_resp"):
                unused.add("loss weights that grow with the label")
        if not is_trade and getattr(model, "fine_tuning", None):
            changes["fine_tuning"] = None
            unused.add("fine-tuning for utility")
        models[name] = model.model_copy(update=changes)
    settled: dict[str, Any] = {"models": models, "task": task, "threshold_side": None}
    if config.threshold_side or (config.threshold is not None and not is_trade):
        unused.add("the threshold")
        settled["threshold"] = None
    notes = [f"A run for {metric.title} here leaves out {' and '.join(sorted(unused))}."]
    return config.model_copy(update=settled), notes if unused else []


def _is_row_trade(metric: Metric, schema: Schema) -> bool:
    """Only the engine's stream of single rows has a busy switch, offsets and several labels."""
    return metric.decision.kind == "trade" and not schema.in_steps
