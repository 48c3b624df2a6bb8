"""scikit-learn's estimators, alone or at the end of a pipeline."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from nextrow.engine.errors import UnsupportedModelError
from nextrow.engine.program import INPUT, Program
from nextrow.models.export.exported import Export
from nextrow.models.export.sklearn_steps import add_step, as_fitted, name_in_sklearn, pulled_back
from nextrow.models.export.sklearn_trees import TREE_READERS, text_categories

_LINEAR_ELSEWHERE = ("LinearSVR", "LinearSVC", "LinearDiscriminantAnalysis")
_LINKS = {"IdentityLink": "", "LogLink": "exp"}
_ACTIVATIONS = {"logistic": "sigmoid", "tanh": "tanh", "exp": "exp"}


def read_sklearn(model: Any, dtype: Any, read_other: Callable[[Any], Export | None]) -> Export:
    """`read_other` exports a pipeline's last step if another library owns it."""
    *steps, last = _steps(model)
    if not hasattr(last, "predict"):
        steps, last = [*steps, last], None
    export = None if last is None else read_other(last) or _read_predictor(last)
    if export and not steps:
        return export
    if export and (export.categories or export.frame_labels):
        raise UnsupportedModelError("the engine lacks category labels inside a pipeline")
    first = next(step for step in (*steps, last) if hasattr(step, "n_features_in_"))
    program, sources = Program(first.n_features_in_), np.arange(first.n_features_in_)
    node = INPUT
    for step in steps:
        node, sources = add_step(program, step, node, sources)

    def transform(rows: np.ndarray) -> np.ndarray:
        rows = as_fitted(first, rows.astype(dtype))
        for step in steps:
            rows = step.transform(rows)
        return np.asarray(rows)

    if not export:
        program.add("concat", node)
        return Export(program, transform, _names(first))
    if export.is_net:
        program.attach(export.program, node)
    else:
        program = pulled_back(export.program, transform, sources, program.d_in)
    own_outputs = export.own_outputs
    return export._replace(
        program=program, own_outputs=lambda rows: own_outputs(transform(rows)), names=_names(first)
    )


def _steps(model: Any) -> list[Any]:
    """The fitted steps in order, with searches and nested pipelines opened."""
    if hasattr(model, "best_estimator_"):
        return _steps(model.best_estimator_)
    if name_in_sklearn(model) == "Pipeline":
        used = [step for _, step in model.steps if step is not None and not isinstance(step, str)]
        return [inner for step in used for inner in _steps(step)]
    return [model]


def _names(model: Any) -> list[str] | None:
    return list(model.feature_names_in_) if hasattr(model, "feature_names_in_") else None


def _read_predictor(model: Any) -> Export:
    name, classes = name_in_sklearn(model), getattr(model, "classes_", None)
    is_linear = type(model).__module__.startswith("sklearn.linear_model") and hasattr(
        model, "coef_"
    )
    read: Any = _linear if is_linear or name in _LINEAR_ELSEWHERE else TREE_READERS.get(name)
    if not (read := _perceptron if name in ("MLPRegressor", "MLPClassifier") else read):
        raise UnsupportedModelError(f"the engine lacks the estimator {type(model).__name__}")
    is_multilabel = getattr(getattr(model, "_label_binarizer", None), "y_type_", "")[:6] == "multil"
    if isinstance(classes, list) or is_multilabel:
        raise UnsupportedModelError(f"the engine lacks a {name} with several labels a row")
    categories = text_categories(model)
    return Export(
        read(model),
        partial(_own_outputs, model, categories),
        _names(model),
        categories,
        classes,
        hasattr(model, "predict_proba"),
    )


def _own_outputs(model: Any, categories: dict[int, list[Any]], rows: np.ndarray) -> np.ndarray:
    if (is_code := getattr(model, "is_categorical_", None)) is not None:
        rows = np.where(is_code, np.floor(rows), rows)
    table = as_fitted(model, rows)
    for place, labels in categories.items():
        table.isetitem(place, pd.Categorical.from_codes(rows[:, place].astype(int), labels))
    if not hasattr(model, "classes_"):
        return model.predict(table)
    if not hasattr(model, "predict_proba"):
        margins = model.decision_function(table)
        return expit(margins) if margins.ndim == 1 else softmax(margins, axis=1)
    chances = model.predict_proba(table)
    return chances[:, 1] if chances.shape[1] == 2 else chances


def _linear(model: Any) -> Program:
    weight = np.atleast_2d(
        model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_
    )
    program, is_binary = Program(weight.shape[1]), len(weight) == 1
    margin = program.dense(INPUT, weight, model.intercept_)
    if getattr(model, "loss", None) == "modified_huber":
        raise UnsupportedModelError("the engine lacks the probabilities of modified_huber")
    if not hasattr(model, "classes_"):
        if hasattr(model, "_base_loss") and (link := _LINKS[type(model._base_loss.link).__name__]):
            program.activation(margin, link)
    elif is_binary:
        program.activation(margin, "sigmoid")
    elif name_in_sklearn(model) == "SGDClassifier" and hasattr(model, "predict_proba"):
        # It scales each class's own sigmoid so that they sum to one.
        minus_log = program.activation(program.affine(margin, -1), "softplus")
        program.add("softmax", program.affine(minus_log, -1))
    else:
        program.add("softmax", margin)
    return program


def _perceptron(model: Any) -> Program:
    program = Program(model.n_features_in_)
    kinds = [model.activation] * (len(model.coefs_) - 1) + [model.out_activation_]
    for weight, bias, kind in zip(model.coefs_, model.intercepts_, kinds, strict=True):
        layer = program.dense(program.output, weight.T, bias)
        if kind == "relu":
            program.add("clip", layer, low=0 * bias, high=np.full(len(bias), np.inf))
        elif kind == "softmax":
            program.add("softmax", layer)
        elif kind != "identity":
            program.activation(layer, _ACTIVATIONS[kind])
    return program
