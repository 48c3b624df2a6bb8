"""Training with LightGBM."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import lightgbm
import numpy as np
import xxhash
from scipy.special import expit

from nextrow.engine.errors import SettingsError
from nextrow.models.export.from_lightgbm import lightgbm_program
from nextrow.models.learner import Curves, Examples, Fitted
from nextrow.models.trees.boosting import Boosting, program_of, weighted_derivatives

_OBJECTIVES = {"log": "cross_entropy", "squared": "l2", "huber": "huber", "absolute": "l1"}
_SHARED_NAMES = {"num_iterations": "rounds", "early_stopping_round": "patience"}

# The last training rows that this process binned. The next seed's job has the same ones.
_last_binned: dict[str, lightgbm.Dataset] = {}


def boosters(boosting: Boosting) -> Iterator[Fitted]:
    training, params = boosting.training, boosting.merged(_main_name)
    n_rounds, patience = params.pop("rounds"), params.pop("patience")
    params["num_threads"] = training.n_threads
    categories = params.pop("categorical_feature", training.code_places)
    train = _binned(training.train, params, categories)
    watched = boosting.watched
    sets = {name: _dataset(rows, params, categories, train) for name, rows in watched.items()}
    gives_logits = bool(boosting.objective) and training.task == "classification"
    for target in range(training.n_targets):
        train.set_label(training.train.targets[:, target].copy())
        for name, rows in watched.items():
            sets[name].set_label(rows.targets[:, target].copy())
        losses: dict[str, Any] = {}
        callbacks: list[Any] = [
            lambda env, target=target: boosting.report(target, env.iteration / n_rounds),
            lightgbm.record_evaluation(losses),
        ]
        if training.stop:
            # It passes over the set that is called "training".
            callbacks.append(lightgbm.early_stopping(patience, True, verbose=False))

        def loss(outputs: np.ndarray, rows: Any, target: int = target) -> tuple[str, float, bool]:
            name = "training" if rows is sets["training"] else "stop"
            predictions = expit(outputs) if gives_logits else outputs
            return "loss", boosting.loss(name, target, predictions), False

        chosen = _with_loss(boosting, params, target)
        booster = lightgbm.train(
            chosen,
            train,
            n_rounds,
            list(sets.values()),
            list(sets),
            loss if chosen.get("metric") == "None" else None,
            callbacks=callbacks,
        )
        compile, link = partial(lightgbm_program, booster), "sigmoid" * gives_logits
        yield Fitted(
            partial(_predict, booster, gives_logits, training.n_threads),
            partial(program_of, compile, booster, training.n_features, "lightgbm", link),
            max(booster.best_iteration or booster.current_iteration(), 1),
            partial(booster.feature_importance, "gain"),
            booster,
            Curves(*(next(iter(metrics.values())) for metrics in losses.values())),
        )


def _with_loss(boosting: Boosting, params: dict[str, Any], target: int) -> dict[str, Any]:
    """A metric of "None" leaves the curves, and so the stopping, to `Boosting.loss`."""
    training, objective = boosting.training, boosting.objective
    chosen: dict[str, Any] = {}
    if objective:
        chosen["objective"] = lambda outputs, rows: weighted_derivatives(
            objective, rows.get_label(), outputs, rows.get_weight()
        )
    elif "objective" not in params:
        chosen["objective"] = _OBJECTIVES[training.loss]
        if training.loss == "huber":
            chosen["alpha"] = float(training.huber_delta[target])
    if objective or boosting.stops_on_score(target):
        chosen["metric"] = "None"
    return chosen | params


def _predict(booster: Any, gives_logits: bool, n_threads: int, features: np.ndarray) -> np.ndarray:
    outputs = booster.predict(features, num_threads=n_threads)
    return expit(outputs) if gives_logits else outputs


@cache
def _main_names() -> dict[str, str]:
    aliases = lightgbm.basic._ConfigAliases._get_all_param_aliases()
    return {alias: name for name, names in aliases.items() for alias in names}


def _main_name(name: str) -> str:
    """LightGBM would ignore a misspelt name, and prefer our main name to the user's alias."""
    if name not in _main_names():
        raise SettingsError(f"params: LightGBM has no parameter {name!r}")
    return _SHARED_NAMES.get(_main_names()[name], _main_names()[name])


class _Widened(lightgbm.Sequence):
    """Integers a batch at a time. Given the array, LightGBM would copy it all as floats."""

    def __init__(self, features: np.ndarray) -> None:
        self._features = features

    def __len__(self) -> int:
        return len(self._features)

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self._features[rows].astype(np.float64)


def _dataset(rows: Examples, params: dict[str, Any], categories: Any, like: Any = None) -> Any:
    features = rows.features if rows.features.dtype.kind == "f" else _Widened(rows.features)
    label = rows.targets[:, 0].copy()
    return lightgbm.Dataset(
        features, label, like, rows.weights, categorical_feature=categories, params=params
    )


def _binned(rows: Examples, params: dict[str, Any], categories: Any) -> Any:
    """Binning takes as long as a booster, so targets, seeds and trials of a search share it."""
    dataset = _dataset(rows, params, categories)
    key = xxhash.xxh3_128(repr((dataset.get_params(), categories, rows.features.shape)).encode())
    for array in (rows.features, rows.weights):
        key.update(np.ascontiguousarray(array).data)
    # These stay with a data set, though `get_params` leaves them out.
    key.update(repr([params.get(n) for n in ("monotone_constraints", "feature_contri")]).encode())
    if key.hexdigest() not in _last_binned:
        _last_binned.clear()
        _last_binned[key.hexdigest()] = dataset.construct()
    binned = _last_binned[key.hexdigest()]
    # Training leaves its parameters on the data set, from where the next booster would take them.
    binned.params = dataset.params | {
        name: value for name, value in (binned.params or {}).items() if name == "categorical_column"
    }
    return binned
