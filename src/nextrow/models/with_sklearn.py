"""Training with scikit-learn."""

from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from nextrow.engine.errors import SettingsError, TrainingError, UnsupportedModelError
from nextrow.engine.program import INPUT, Program
from nextrow.models.export.models import export_model
from nextrow.models.learner import Fitted, Training
from nextrow.models.library_programs import library_program


def fit_estimator(estimator: Any, training: Training) -> Fitted:
    classify, d_in = training.task == "classification", training.n_features
    if is_classifier(estimator) and not classify:
        raise SettingsError(
            f"{type(estimator).__name__} is a classifier, and this run predicts a number; give a "
            "regressor"
        )
    seeds = {
        name: training.seed + (given if isinstance(given, int) else 0)
        for name, given in estimator.get_params().items()
        if name.endswith("random_state")
    }
    models = []
    for target in range(training.n_targets):
        models.append(_fitted(clone(estimator).set_params(**seeds), training, target))
        training.report(len(models) / training.n_targets)
    # A regressor can learn labels of 0 and 1, but may answer beyond them.
    low, high = (0, 1) if classify else (-np.inf, np.inf)

    def predict(features: np.ndarray) -> np.ndarray:
        rows = features.astype(np.float32, copy=False)
        return np.column_stack([_answers(model, rows) for model in models]).clip(low, high)

    def export() -> Program:
        program, ones = Program(d_in), np.ones(len(models))
        answers = program.add("concat", *(program.attach(_program(m, d_in), INPUT) for m in models))
        program.add("clip", answers, low=low * ones, high=high * ones)
        return program

    return Fitted(predict, export, native=models if len(models) > 1 else models[0])


def _fitted(model: Any, training: Training, target: int) -> Any:
    train = training.train
    features, labels = train.features.astype(np.float32, copy=False), train.targets[:, target]
    labels = (labels > 0.5).astype(int) if is_classifier(model) else labels.astype(np.float64)
    if is_classifier(model) and labels.min() == labels.max():
        raise TrainingError("its training rows are all of one class")
    # The rows are shared with other models, and some steps work in place unless they cannot.
    features, weights, options = features.view(), train.weights.astype(np.float64), {}
    features.flags.writeable = False
    if weights.min() < weights.max():
        if name := _weights_argument(model):
            options[name] = weights
        else:
            rows = _drawn(weights, training.seed)
            features, labels = features[rows], labels[rows]
    return model.fit(features, labels, **options)


def _weights_argument(model: Any) -> str | None:
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return (inner := _weights_argument(last)) and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(model, "sample_weight") else None


def _drawn(weights: np.ndarray, seed: int) -> np.ndarray:
    """As many rows again, in order. Each comes as often as its weight says, to within one."""
    points = np.arange(len(weights)) + np.random.default_rng(seed).random()
    return np.searchsorted(weights.cumsum() / weights.mean(), points).clip(max=len(weights) - 1)


def _method(model: Any) -> str:
    if not is_classifier(model):
        return "predict"
    return "predict_proba" if hasattr(model, "predict_proba") else "decision_function"


def _answers(model: Any, rows: np.ndarray) -> np.ndarray:
    method = _method(model)
    answers = np.reshape(getattr(model, method)(rows.copy()), (len(rows), -1))[:, -1]
    return expit(answers) if method == "decision_function" else answers


def _program(model: Any, d_in: int) -> Program:
    try:
        return export_model(model, d_in, np.float32).program
    except UnsupportedModelError:
        method = _method(model)
        d_out = 2 if method == "predict_proba" else 1
        program = library_program(getattr(model, method), d_in, d_out, "sklearn")
        last = program.take([d_out - 1], program.output)
        if method == "decision_function":
            program.activation(last, "sigmoid")
        return program
