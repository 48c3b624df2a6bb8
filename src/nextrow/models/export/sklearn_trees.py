"""scikit-learn's trees, forests and boosting."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from nextrow.engine.errors import UnsupportedModelError
from nextrow.engine.forest import MISSING_GOES_LEFT
from nextrow.engine.program import INPUT, Program
from nextrow.models.export.forests import CategorySplit, Split, forest_program

_LINKS = {"LogLink": "exp", "LogitLink": "sigmoid"}


def _forest(model: Any) -> Program:
    trees = [tree.tree_ for tree in getattr(model, "estimators_", [model])]
    values = [tree.value.reshape(tree.node_count, -1) / len(trees) for tree in trees]
    # Of two classes, the program gives the second's probability.
    is_binary = len(getattr(model, "classes_", ())) == 2
    outputs = [
        [(tree, leaves[:, output]) for tree, leaves in zip(trees, values, strict=True)]
        for output in range(is_binary, values[0].shape[1])
    ]
    return _on_float32(model.n_features_in_, outputs, [0.0] * len(outputs))


def _gradient_boosting(model: Any) -> Program:
    if model.init not in (None, "zero"):
        raise UnsupportedModelError("the engine lacks gradient boosting that starts from a model")
    outputs = [
        [(tree.tree_, model.learning_rate * tree.tree_.value.ravel()) for tree in trees]
        for trees in model.estimators_.T
    ]
    base = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))[0]
    return _linked(_on_float32(model.n_features_in_, outputs, base.tolist()), model)


def _on_float32(
    d_in: int, outputs: list[list[tuple[Any, np.ndarray]]], base: list[float]
) -> Program:
    """These trees round their input to float32, as any node of the engine does."""

    def root(tree: Any, values: np.ndarray) -> tuple[list[Any], int]:
        parts = (tree.children_left, tree.children_right, tree.feature, tree.threshold)
        return [part.tolist() for part in (*parts, tree.missing_go_to_left, values)], 0

    def read(node: tuple[list[Any], int]) -> Split | float:
        (left, right, feature, threshold, missing_goes_left, value), i = tree, _ = node
        if left[i] < 0:
            return value[i]
        missing = MISSING_GOES_LEFT * missing_goes_left[i]
        return Split(feature[i], threshold[i], missing, (tree, left[i]), (tree, right[i]))

    program, roots = Program(d_in), [[root(*tree) for tree in trees] for trees in outputs]
    program.attach(forest_program(d_in, roots, base, read), program.add("concat", INPUT))
    return program


def _categories(model: Any) -> dict[int, list[Any]]:
    """The values that histogram boosting knows in each of its categorical columns."""
    if getattr(model, "is_categorical_", None) is None:
        return {}
    places = np.flatnonzero(model.is_categorical_).tolist()
    known = model._preprocessor.named_transformers_["encoder"].categories_
    return {j: v[~pd.isna(v)].tolist() for j, v in zip(places, known, strict=True)}


def text_categories(model: Any) -> dict[int, list[Any]]:
    """Those whose values cannot stand as their own codes."""

    def is_code(value: Any) -> bool:
        return isinstance(value, int | float) and 0 <= value == int(value)

    labelled = {j: v for j, v in _categories(model).items() if not all(map(is_code, v))}
    if labelled and not hasattr(model, "feature_names_in_"):
        raise UnsupportedModelError("the engine lacks an array's categories, unless whole numbers")
    return labelled


def _histogram_boosting(model: Any) -> Program:
    categories, labelled = _categories(model), text_categories(model)
    # The model moves its categorical columns to the front.
    places = [*categories, *(j for j in range(model.n_features_in_) if j not in categories)]

    def read(node: tuple[Any, int]) -> Split | CategorySplit | float:
        tree, record = node[0], node[0].nodes[node[1]]
        if record["is_leaf"]:
            return float(record["value"])
        place, to_left = places[record["feature_idx"]], bool(record["missing_go_to_left"])
        left, right = (tree, record["left"]), (tree, record["right"])
        if not record["is_categorical"]:
            return Split(place, record["num_threshold"], MISSING_GOES_LEFT * to_left, left, right)
        # An unknown value goes with the missing ones, so the test lists those that do not.
        words = tree.raw_left_cat_bitsets[record["bitset_idx"]].tolist()
        codes = [
            i if place in labelled else int(value)
            for i, value in enumerate(categories[place])
            if bool(words[i // 32] >> i % 32 & 1) != to_left
        ]
        return CategorySplit(
            place, codes, 0.0, False, *((right, left) if to_left else (left, right))
        )

    outputs = [[(tree, 0) for tree in trees] for trees in zip(*model._predictors, strict=True)]
    base = model._baseline_prediction.ravel().tolist()
    return _linked(forest_program(model.n_features_in_, outputs, base, read), model)


def _linked(program: Program, model: Any) -> Program:
    link = type(model._loss.link).__name__
    if link == "MultinomialLogit":
        program.add("softmax", program.output)
    elif link == "HalfLogitLink":
        program.activation(program.affine(program.output, 2), "sigmoid")
    elif link != "IdentityLink":
        program.activation(program.output, _LINKS[link])
    return program


TREE_READERS: dict[str, Callable[[Any], Program]] = {
    family + task: read
    for family, read in (
        ("DecisionTree", _forest), ("ExtraTree", _forest), ("RandomForest", _forest),
        ("ExtraTrees", _forest), ("GradientBoosting", _gradient_boosting),
        ("HistGradientBoosting", _histogram_boosting),
    )
    for task in ("Regressor", "Classifier")
}  # fmt: skip
