"""Training with XGBoost."""

import re
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import xgboost

from nextrow.engine.errors import SettingsError
from nextrow.models.export.from_xgboost import xgboost_program
from nextrow.models.learner import Curves, Examples, Fitted
from nextrow.models.trees.boosting import Boosting, program_of, weighted_derivatives

_OBJECTIVES = {"log": "binary:logistic", "absolute": "reg:absoluteerror"}
_MAIN_NAMES = {
    "eta": "learning_rate", "lambda": "reg_lambda", "alpha": "reg_alpha", "min_split_loss": "gamma",
    "random_state": "seed", "n_jobs": "nthread", "n_estimators": "rounds",
    "num_boost_round": "rounds", "early_stopping_rounds": "patience",
}  # fmt: skip
_HIGHER_IS_BETTER = re.compile(r"(auc|aucpr|pre|map|ndcg)\b")
_IN_UNITS_OF_WEIGHT = ("reg_lambda", "reg_alpha", "gamma", "min_child_weight")


def boosters(boosting: Boosting) -> Iterator[Fitted]:
    training, params = boosting.training, boosting.merged(lambda name: _MAIN_NAMES.get(name, name))
    n_rounds, patience = params.pop("rounds"), params.pop("patience")
    params["nthread"] = training.n_threads
    # XGBoost refuses a split that gains under 1e-6, as all do on labels of 1e-4. Heavier rows,
    # with the penalties raised to match, lift the gains and change nothing else.
    least_std = 1.0 if training.loss == "log" else float(training.target_moments[1].min())
    heavier = 4.0 ** np.clip(-np.round(np.log2(least_std)), 0, 30)
    params |= {name: heavier * params[name] for name in _IN_UNITS_OF_WEIGHT if name in params}
    kinds = ["c" if j in training.code_places else "q" for j in range(training.n_features)]

    def matrix(rows: Examples, like: Any = None) -> Any:
        return xgboost.QuantileDMatrix(
            rows.features,
            weight=heavier * rows.weights,
            max_bin=params["max_bin"],
            nthread=training.n_threads,
            ref=like,
            feature_types=kinds,
            enable_categorical=True,
        )

    train, watched = matrix(training.train), boosting.watched
    sets = {name: matrix(rows, train) for name, rows in watched.items()}
    for target in range(training.n_targets):
        train.set_label(training.train.targets[:, target].copy())
        for name, rows in watched.items():
            sets[name].set_label(rows.targets[:, target].copy())
        # A metric or an objective that the user names is XGBoost's to watch.
        is_named = "eval_metric" in params or (
            "objective" in params and not boosting.stops_on_score(target)
        )
        watcher = _Watcher(boosting, target, {} if is_named else sets, n_rounds, patience)
        booster = _train(
            **_with_loss(boosting, params, target),
            dtrain=train,
            num_boost_round=n_rounds,
            evals=[(rows, name) for name, rows in sets.items() if is_named],
            callbacks=[watcher],
        )
        booster = booster[: watcher.best_round] if training.stop else booster
        compile = partial(xgboost_program, booster)
        yield Fitted(
            booster.inplace_predict,
            partial(program_of, compile, booster, training.n_features, "xgboost"),
            booster.num_boosted_rounds(),
            native=booster,
            curves=Curves(*watcher.curves.values()),
        )


def _with_loss(boosting: Boosting, params: dict[str, Any], target: int) -> dict[str, Any]:
    """The arguments of `xgboost.train` that say what to train on."""
    training, objective = boosting.training, boosting.objective
    chosen: dict[str, Any] = {"objective": _OBJECTIVES.get(training.loss, "reg:squarederror")}
    if training.loss == "huber" and not objective and "objective" not in params:
        # XGBoost's own is a smooth form, whose curvature vanishes on outliers.
        objective = partial(_huber, training.huber_delta[target])
    if not objective:
        return {"params": chosen | params}
    if training.loss != "log":
        chosen = {"base_score": float(training.target_moments[0][target])}
    return {
        "params": chosen | params,
        "obj": lambda outputs, rows: weighted_derivatives(
            objective, rows.get_label(), outputs, rows.get_weight()
        ),
    }


def _huber(delta: float, targets: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, float]:
    return np.clip(outputs - targets, -delta, delta), 1.0


def _train(**arguments: Any) -> Any:
    """XGBoost only warns of a misspelt parameter."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        booster = xgboost.train(**arguments, verbose_eval=False)
    for warning in caught:
        if unused := re.search(r"Parameters: \{ (.*) \} are not used", str(warning.message)):
            raise SettingsError(f"params: XGBoost does not use {unused[1]}")
        warnings.warn(warning.message, stacklevel=2)
    return booster


class _Watcher(xgboost.callback.TrainingCallback):
    """Keeps the curves, and stops. XGBoost's own stopping reads a custom loss to six decimals."""

    def __init__(
        self, boosting: Boosting, target: int, sets: dict[str, Any], n_rounds: int, patience: int
    ) -> None:
        super().__init__()
        self._boosting, self._target, self._sets = boosting, target, sets
        self._n_rounds, self._patience = n_rounds, patience
        self.curves: dict[str, list[float]] = {name: [] for name in boosting.watched}

    @property
    def best_round(self) -> int:
        return int(np.argmin(self.curves["stop"])) + 1

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        for name, rows in self._sets.items():
            self.curves[name].append(self._boosting.loss(name, self._target, model.predict(rows)))
        for name, metrics in evals_log.items():
            metric, values = [*metrics.items()][-1]
            self.curves[name].append(values[-1] * (-1 if _HIGHER_IS_BETTER.match(metric) else 1))
        self._boosting.report(self._target, epoch / self._n_rounds)
        return "stop" in self.curves and epoch + 1 - self.best_round >= self._patience
