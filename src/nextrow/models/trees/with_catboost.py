"""Training with CatBoost."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import catboost
import numpy as np
import pandas as pd
from scipy.special import expit

from nextrow.engine.errors import NextrowError
from nextrow.engine.program import Program
from nextrow.models.export.from_catboost import LINKS, catboost_program
from nextrow.models.learner import Curves, Examples, Fitted
from nextrow.models.trees.boosting import Boosting, Objective, program_of, weighted_derivatives

_LOSSES = {
    "log": "CrossEntropy",
    "squared": "RMSE",
    "huber": "Huber:delta={:.9g}",
    "absolute": "MAE",
}
_MAIN_NAMES = {
    "eta": "learning_rate", "max_bin": "border_count", "max_depth": "depth",
    "colsample_bylevel": "rsm", "reg_lambda": "l2_leaf_reg", "objective": "loss_function",
    "min_child_samples": "min_data_in_leaf",
    **dict.fromkeys(("random_seed", "random_state"), "seed"),
    **dict.fromkeys(("iterations", "n_estimators", "num_boost_round", "num_trees"), "rounds"),
    **dict.fromkeys(("od_wait", "early_stopping_rounds"), "patience"),
    **dict.fromkeys(("silent", "verbose_eval", "logging_level"), "verbose"),
}  # fmt: skip
_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {"sigmoid": expit, "exp": np.exp}


def boosters(boosting: Boosting) -> Iterator[Fitted]:
    training, params = boosting.training, boosting.merged(lambda name: _MAIN_NAMES.get(name, name))
    n_rounds, patience = params.pop("rounds"), params.pop("patience")
    params |= {"iterations": n_rounds, "random_seed": params.pop("seed"), "verbose": False}
    params |= {"thread_count": training.n_threads, "allow_writing_files": False}
    on_gpu, codes = params["task_type"] == "GPU", training.code_places
    if params["bootstrap_type"] in ("Bayesian", "No"):
        del params["subsample"]
    if on_gpu:
        del params["rsm"]  # there, CatBoost has it for pairwise losses only

    def pool(rows: Examples, target: int, centre: float, unit: float) -> Any:
        label, table = (rows.targets[:, target] - centre) / unit, _table(rows.features, codes)
        return catboost.Pool(
            table, label, codes, weight=rows.weights, thread_count=training.n_threads
        )

    # CatBoost starts Huber's loss at zero, and ignores absolute errors under 1e-6. So for these
    # losses it learns standard scores, and the model is then scaled back.
    is_standardised = training.loss in ("huber", "absolute") and not (
        boosting.objective or "loss_function" in params
    )
    for target, moments in enumerate(np.transpose(training.target_moments).tolist()):
        centre, unit = moments if is_standardised else (0.0, 1.0)
        chosen = _with_loss(boosting, params, moments[1] / unit)
        gives_logits = boosting.objective and training.task == "classification"
        name = str(chosen["loss_function"]).partition(":")[0]
        link = "sigmoid" if gives_logits else LINKS.get(name, "")
        if boosting.stops_on_score(target) and "eval_metric" not in params and not on_gpu:
            chosen["eval_metric"] = _StopScore(boosting, link, centre, unit)
        model, progress = catboost.CatBoost(chosen), _Progress(boosting, target, n_rounds)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(Failed to|Can't) optimi?ze method")
            try:
                model.fit(
                    pool(training.train, target, centre, unit),
                    eval_set=training.stop and pool(training.stop, target, centre, unit),
                    early_stopping_rounds=patience if training.stop else None,
                    callbacks=None if on_gpu else [progress],
                )
            except catboost.CatBoostError as error:
                raise NextrowError(f"CatBoost: {str(error).split(': ', 1)[-1]}") from None
        scale, bias = model.get_scale_and_bias()
        model.set_scale_and_bias(scale * unit, bias * unit + centre)
        n_codes = max((column.n_codes for column in training.columns), default=0)
        yield Fitted(
            partial(_predict, model, codes, link, training.n_threads),
            partial(_export, model, codes, n_codes, link),
            model.tree_count_,
            native=model,
            curves=_curves(model, unit),
        )


def _with_loss(boosting: Boosting, params: dict[str, Any], huber_delta: float) -> dict[str, Any]:
    if "loss_function" in params:
        return dict(params)
    name = _LOSSES[boosting.training.loss].format(huber_delta)
    chosen: dict[str, Any] = {"loss_function": name, "leaf_estimation_iterations": 1}
    if boosting.objective:
        chosen |= {"loss_function": _Objective(boosting.objective), "eval_metric": name}
        chosen["leaf_estimation_method"] = "Newton"
    elif boosting.training.loss == "huber":
        chosen["leaf_estimation_method"] = "Gradient"  # an outlier has no curvature
    return chosen | params


def _table(features: np.ndarray, codes: list[int]) -> Any:
    """CatBoost takes categories only as integers or text, so these need a frame."""
    if not codes:
        return features.astype(np.float32, copy=False)
    return pd.DataFrame(features, copy=False).astype(dict.fromkeys(codes, np.int32))


def _predict(
    model: Any, codes: list[int], link: str, n_threads: int, features: np.ndarray
) -> np.ndarray:
    return _linked(model.predict(_table(features, codes), thread_count=n_threads), link)


def _linked(outputs: np.ndarray, link: str) -> np.ndarray:
    return _FUNCTIONS[link](outputs) if link else outputs


def _export(model: Any, codes: list[int], n_codes: int, link: str) -> Program:
    every_code = np.tile(np.arange(n_codes)[:, None], len(model.feature_names_))
    pool = catboost.Pool(_table(every_code, codes), cat_features=codes) if codes else None
    kinds = dict.fromkeys(codes, "int32")
    # What is pickled may not name nextrow, so this cannot call `_table`.
    served = (lambda rows: model.predict(pd.DataFrame(rows).astype(kinds))) if codes else model
    compile = partial(catboost_program, model, pool)
    return program_of(compile, served, len(model.feature_names_), "catboost", link)


def _curves(model: Any, unit: float) -> Curves:
    """The loss on the training rows, and what stopping watched, in the label's own unit."""
    results, watched = model.get_evals_result(), model.get_all_params()["eval_metric"]

    def curve(part: str) -> list[float]:
        metrics = results.get(part, {})
        named = [name for name in (watched, *metrics) if name != _StopScore.__name__]
        named = named if part == "learn" else [_StopScore.__name__, *named]
        name = next((name for name in named if name in metrics), "")
        factor = {"Huber": unit**2, "MAE": unit}.get(name.partition(":")[0], 1)
        return [value**2 if name == "RMSE" else value * factor for value in metrics.get(name, ())]

    return Curves(curve("learn"), curve("validation"))


class _StopScore:
    """A custom metric, which CatBoost takes on the training rows too."""

    def __init__(self, boosting: Boosting, link: str, centre: float, unit: float) -> None:
        self._boosting, self._link, self._centre, self._unit = boosting, link, centre, unit

    def is_max_optimal(self) -> bool:
        return False

    def evaluate(self, outputs: Any, targets: Any, weights: Any) -> tuple[float, float]:
        if len(targets) != len(self._boosting.watched["stop"].targets):
            return 0.0, 1.0
        values = np.asarray(outputs[0]) * self._unit + self._centre
        return self._boosting.loss("stop", 0, _linked(values, self._link)), 1.0

    def get_final_error(self, error: float, weight: float) -> float:
        return error


class _Objective:
    """CatBoost asks for a part of the rows at a time, and maximises."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective

    def calc_ders_range(self, outputs: Any, targets: Any, weights: Any) -> Any:
        arrays: Any = (None if v is None else np.array(v) for v in (targets, outputs, weights))
        return (-np.column_stack(weighted_derivatives(self._objective, *arrays))).tolist()


class _Progress:
    def __init__(self, boosting: Boosting, target: int, n_rounds: int) -> None:
        self._report, self._n_rounds = partial(boosting.report, target), n_rounds

    def after_iteration(self, info: Any) -> bool:
        self._report(info.iteration / self._n_rounds)
        return True
