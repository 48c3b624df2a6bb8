"""The settings that `tune` varies, and their ranges."""

from typing import Any, NamedTuple

import optuna

from nextrow.engine.errors import NextrowError
from nextrow.models.learner import Learner
from nextrow.models.nets import NetLearner
from nextrow.settings import Overrides, override_pairs

_NETS = {
    "learning_rate": "2e-4..1e-2",
    "weight_decay": "1e-4..0.3",
    "dropout": "0.0..0.5",
    "width": [64, 128, 256],
    "n_blocks": "2..4",
}
_TREES = {
    "learning_rate": "0.02..0.2",
    "n_leaves": "4..64",
    "depth": "2..8",
    "feature_share": "0.15..0.9",
    "min_leaf_rows": "20..2000",
    "l2": "0.1..100.0",
}


class Range(NamedTuple):
    """Whole numbers if both ends are. One that spans a factor of ten is sampled by its log."""

    low: float
    high: float


Space = dict[str, Range | list[Any]]


def space_for(learner: Learner, vary: Overrides) -> Space:
    """From entries such as "l2=0.1..100" and "width=[64, 128]". None gives the usual ones."""
    usual = _NETS if isinstance(learner, NetLearner) else _TREES
    given = override_pairs(vary) or {k: v for k, v in usual.items() if hasattr(learner, k)}
    if not given:
        raise NextrowError("name the settings to search, such as --vary 'alpha=0.1..10.0'")
    return {key: _read(key, values, getattr(learner, key, None)) for key, values in given.items()}


def suggest(trial: optuna.Trial, space: Space) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, span in space.items():
        if isinstance(span, Range):
            draw: Any = trial.suggest_int if isinstance(span.low, int) else trial.suggest_float
            values[key] = draw(key, *span, log=0 < 10 * span.low <= span.high)
        else:
            # Optuna stores only plain values, and a choice may be a list or a table.
            values[key] = span[trial.suggest_categorical(key, range(len(span)))]
    return values


def _read(key: str, values: Any, current: Any) -> Range | list[Any]:
    if isinstance(values, list) and values:
        return values
    try:
        low, high = map(float, values.split("..") if isinstance(values, str) else values)
    except (ValueError, TypeError):
        raise NextrowError(
            f"cannot search {key} over {values!r}; give a range LOW..HIGH, or a list [A, B]"
        ) from None
    if not low < high:
        raise NextrowError(f"cannot search {key} from {low:g} to {high:g}; the range is empty")
    is_whole = low.is_integer() and high.is_integer() and not isinstance(current, float)
    return Range(int(low), int(high)) if is_whole else Range(low, high)
