"""Any scikit-learn estimator as a learner."""

import pkgutil
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, JsonValue, PlainSerializer, model_validator

from nextrow.features.fills import PastDayMean
from nextrow.features.pipeline import AnyTransform
from nextrow.features.scaling import Standardize
from nextrow.models.learner import Fitted, Learner, Training
from nextrow.user_code import import_named, name_of


def is_estimator(value: Any) -> bool:
    return hasattr(value, "fit") and hasattr(value, "get_params")


def _class_named(name: str) -> Any:
    """scikit-learn's own estimators need no trust, and any other code does."""
    if not name.startswith("sklearn.") or name.partition(":")[0].endswith(".py"):
        return import_named(name)
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        found = None
    if not (isinstance(found, type) and is_estimator(found)):
        raise ValueError(f"{name!r} is no estimator of scikit-learn")
    return found


def _built(value: Any) -> Any:
    """The reverse of `_described`."""
    if isinstance(value, list):
        return tuple(map(_built, value))
    if not isinstance(value, Mapping) or not value.keys() & {"class", "function", "none", "object"}:
        return value
    if "object" in value:
        raise ValueError(f"a config cannot hold a {value['object']}; give the estimator in Python")
    if "class" not in value:
        return import_named(value["function"]) if "function" in value else None
    kind, arguments = _class_named(value["class"]), {}
    for name, given in value.items():
        # scikit-learn insists on a list for parts, and on a tuple for a range.
        is_list = isinstance(given, list) and not name.endswith("_range")
        arguments[name] = [*map(_part, given)] if is_list else _built(given)
    del arguments["class"]
    try:
        return kind(**arguments)
    except TypeError as error:
        raise ValueError(str(error)) from None


def _part(value: Any) -> Any:
    """A named step, such as ("scale", scaler, columns), whose columns stay a list."""
    if isinstance(value, list):
        return tuple(v if isinstance(v, list) else _built(v) for v in value)
    return _built(value)


def _described(value: Any) -> Any:
    """In what TOML can hold: an estimator is its class, and each parameter that is not usual."""
    if is_estimator(value) and not isinstance(value, type):
        from sklearn.utils._pprint import _changed_params

        changed = {name: _described(given) for name, given in _changed_params(value).items()}
        return {"class": name_of(type(value)), **changed}
    if isinstance(value, list | tuple | np.ndarray):
        return list(map(_described, value))
    if isinstance(value, np.generic | str | int | float):
        return value.item() if isinstance(value, np.generic) else value
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: _described(given) for key, given in value.items()}
    if value is None:
        return {"none": True}
    is_function = callable(value) and hasattr(value, "__qualname__")
    return {"function": name_of(value)} if is_function else {"object": type(value).__name__}


def _estimator(value: Any) -> Any:
    estimator = _built({"class": value} if isinstance(value, str) else value)
    if not is_estimator(estimator) or isinstance(estimator, type):
        raise ValueError("give an estimator, such as Ridge(), or the name of its class")
    return estimator


class Estimator(Learner):
    """A scikit-learn regressor, classifier or pipeline. A copy is fitted for each target.

    The engine compiles linear models, trees, forests and boosting. Any other estimator is served
    by scikit-learn itself. A config's `models` may also hold an estimator as it is.

    Attributes
    ----------
    estimator : estimator, or the name of its class
        Such as "sklearn.ensemble:ExtraTreesRegressor". If it takes no `sample_weight`, it is fitted
        on rows that are drawn in proportion to their weights.
    params : dict
        Changes for its `set_params`, which `tune` can vary.

    Examples
    --------
    >>> Estimator(estimator="sklearn.linear_model:ElasticNet", params={"alpha": 0.01}).unfitted()
    ElasticNet(alpha=0.01)
    """

    kind = "sklearn"
    framework = "sklearn"
    takes_codes = False

    transforms: tuple[AnyTransform, ...] = (PastDayMean(), Standardize())
    estimator: Annotated[
        Any, BeforeValidator(_estimator), PlainSerializer(_described, when_used="json")
    ]
    params: dict[str, JsonValue] = Field(default={})

    @model_validator(mode="after")
    def _takes_its_params(self) -> "Estimator":
        self.unfitted()
        return self

    def unfitted(self) -> Any:
        """A new copy of the estimator, with `params` set."""
        from sklearn.base import clone

        return clone(self.estimator).set_params(**self.params)

    def fit(self, training: Training) -> Fitted:
        from nextrow.models.with_sklearn import fit_estimator

        return fit_estimator(self.unfitted(), training)
