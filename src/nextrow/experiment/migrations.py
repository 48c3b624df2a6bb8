"""Read the `metrics.json` of runs in formats 1 and 2."""

from typing import Any

from nextrow.metrics.card import wording_of
from nextrow.metrics.registry import METRICS
from nextrow.report.latency import TimeLimit

# Format 1 was for Jane Street's competition of 2020, and format 2 for that of 2024.
METRIC_OF_FORMAT = {1: METRICS["utility"], 2: METRICS["r2"]}
_LIMITS = {1: TimeLimit(1_100_000, 5, 0.003), 2: TimeLimit(4_500_000, 8)}
_DAYS = ("first_day", "last_day", "n_days", "n_rows", "train_days", "stop_days", "rounds")
_R2_NAMES = {
    "r2": "score",
    "r2_interval": "score_interval",
    "r2_p_value": "skill_p_value",
    "frozen_r2": "frozen_score",
    "attainable_r2": "attainable_score",
    **{name: name for name in (*_DAYS, "gain", "gain_interval")},
}


def migrated(saved: dict[str, Any]) -> dict[str, Any]:
    """The same figures under today's names. It keeps its `format_version`."""
    version = saved["format_version"]
    wording = wording_of(METRIC_OF_FORMAT[version])

    def card(old: dict[str, Any]) -> dict[str, Any]:
        if version == 1:
            return wording | old | {"score": old["utility"]}
        renamed = {new: old[name] for name, new in _R2_NAMES.items() if name in old}
        return wording | renamed | {"chance": "predicting zero", "baseline": 0}

    def ensemble(old: dict[str, Any]) -> dict[str, Any]:
        return old | {"score": old["utility"]}

    new = saved | {
        "holdout": saved["holdout"] and card(saved["holdout"]),
        "out_of_fold": card(saved["out_of_fold"]),
        "folds": [card(fold) for fold in saved.get("folds", ())],
        "families": {name: card(old) for name, old in saved.get("families", {}).items()},
        "latency": saved["latency"] and saved["latency"] | {"limit": _LIMITS[version]},
    }
    if spans := saved.get("in_sample_spans"):
        unknown = {"n_days": 25, "n_rows": 0, "skill_p_value": None}
        new["in_sample_spans"] = spans | {"each": [card(unknown | s) for s in spans["each"]]}
    if selection := saved.get("selection"):
        tried = [ensemble(old) for old in selection["tried"]]
        new["selection"] = ensemble(selection) | {"chosen_by": "utility", "tried": tried}
    return new
