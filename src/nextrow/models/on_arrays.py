"""Any learner, for a study that makes its own inputs as arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nextrow.engine.columns import some_of
from nextrow.engine.errors import SettingsError
from nextrow.models.estimator import Estimator, is_estimator
from nextrow.models.learner import Examples, Learner
from nextrow.models.registry import LEARNERS, require_framework
from nextrow.models.sequence.learners import SequenceLearner
from nextrow.user_code import import_named

# These need the day store's days, weights or returns.
_UNUSED = {
    "transforms",
    "rows",
    "targets",
    "loss_weight",
    "recency_days",
    "regime",
    "n_members",
    "fine_tuning",
}


def choose_learner(
    model: Any,
    settings: Mapping[str, Any] | None = None,
    usual: Mapping[Any, Mapping[str, Any]] | None = None,
    more: tuple[type[Learner], ...] = (),
) -> Learner:
    """A learner from its kind, a dict with a `kind`, an instance or a scikit-learn estimator.

    Parameters
    ----------
    settings : dict
        Changes to it.
    usual : dict
        For a class of learners, the study's own defaults. They apply where a kind is named.
    more : classes
        The study's own kinds.

    Examples
    --------
    >>> choose_learner("lightgbm", {"rounds": 5}, usual={Learner: {"l2": 1, "depth": 3}}).l2
    1.0
    """
    model = Estimator(estimator=model) if is_estimator(model) else model
    if isinstance(model, Learner):
        kind, values = type(model), {key: getattr(model, key) for key in model.model_fields_set}
    else:
        given = dict(model) if isinstance(model, Mapping) else {"kind": model}
        kind = _class_named(str(given.pop("kind", None)), {**{k.kind: k for k in more}, **LEARNERS})
        defaults = (d for base, d in (usual or {}).items() if issubclass(kind, base))
        values = {k: v for d in defaults for k, v in d.items() if k in kind.model_fields} | given
    values, name = values | dict(settings or {}), kind.kind or kind.__name__
    if unused := sorted(_UNUSED & values.keys()):
        raise SettingsError(
            f"a study makes its own inputs, and has no use for the setting {some_of(unused)}"
        )
    if issubclass(kind, SequenceLearner):
        raise SettingsError(f"the model {name} reads sequences, and a study gives it single rows")
    learner = kind.parse(values, f"the model {name}")
    require_framework(name, learner)
    return learner


def _class_named(name: str, known: Mapping[str, type[Learner]]) -> type[Learner]:
    try:
        found = import_named(name) if ":" in name else known.get(name)
    except ValueError as error:
        raise SettingsError(str(error)) from None
    if not (isinstance(found, type) and issubclass(found, Learner)):
        raise SettingsError(f"no model {name!r}; it must be one of {', '.join(known)}")
    return found


def learner_name(learner: Learner) -> str:
    return learner.kind or type(learner).__name__


def equal_examples(
    features: np.ndarray, targets: np.ndarray, day: np.ndarray | None = None
) -> Examples:
    """Rows that weigh the same. `targets` has a value, or several, for each."""
    ones, targets = np.ones(len(features), np.float32), targets.reshape(len(features), -1)
    return Examples(
        features, targets.astype(np.float32), ones, ones if day is None else day, 0 * ones
    )
