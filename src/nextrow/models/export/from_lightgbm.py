"""LightGBM boosters, read from their saved text."""

import math
import re
from typing import Any

from nextrow.engine.errors import UnsupportedModelError
from nextrow.engine.forest import MISSING_GOES_LEFT, ZERO_IS_MISSING, ZERO_LIMIT
from nextrow.engine.program import Program
from nextrow.models.export.forests import CategorySplit, Split, forest_program

_PLAIN_OBJECTIVES = {
    "custom", "regression", "regression_l1", "huber", "fair", "quantile", "mape", "lambdarank",
    "rank_xendcg",
}  # fmt: skip
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_MISSING_NONE, _MISSING_ZERO = 0, 1


def lightgbm_program(booster: Any) -> Program:
    """The program for `booster.predict`, up to its best iteration if it has one."""
    header, *trees = map(
        _fields, booster.model_to_string().split("end of trees")[0].split("\nTree=")
    )
    n_outputs = int(header["num_tree_per_iteration"][0])
    if any(tree.get("is_linear") == ["1"] for tree in trees):
        raise UnsupportedModelError("the engine lacks LightGBM's linear trees")
    roots = [(tree, 0 if tree["num_leaves"] != ["1"] else ~0) for tree in trees]
    outputs = [roots[output::n_outputs] for output in range(n_outputs)]
    program = forest_program(booster.num_feature(), outputs, [0.0] * n_outputs, _read_node)
    if "average_output" in header:
        program.affine(program.output, 1 / len(outputs[0]))
    _add_link(program, *header.get("objective", ["custom"]))
    return program


def lightgbm_categories(booster: Any) -> dict[int, list[Any]]:
    """The labels of the training frame's category columns by place, if the booster shows them.

    It does not show an ordered category, whose codes it reads as numbers.
    """
    labels = booster.pandas_categorical or []
    listed = re.search(r"\[categorical_feature: ([\d,]*)\]", booster.model_to_string())
    places = sorted(map(int, filter(None, listed[1].split(",")))) if listed else []
    return dict(zip(places, labels, strict=True)) if len(labels) == len(places) else {}


def _fields(text: str) -> dict[str, list[str]]:
    pairs = (line.partition("=") for line in text.splitlines())
    return {key: values.split() for key, _, values in pairs}


def _read_node(node: tuple[dict[str, list[str]], int]) -> Split | CategorySplit | float:
    tree, i = node
    if i < 0:
        return float(tree["leaf_value"][~i])
    decision, threshold = int(tree["decision_type"][i]), float(tree["threshold"][i])
    feature = int(tree["split_feature"][i])
    left, right = ((tree, int(tree[side][i])) for side in ("left_child", "right_child"))
    if decision & _CATEGORICAL:
        first, last = map(int, tree["cat_boundaries"][int(threshold) : int(threshold) + 2])
        words = map(int, tree["cat_threshold"][first:last])
        codes = [
            32 * w + bit for w, word in enumerate(words) for bit in range(32) if word >> bit & 1
        ]
        # It truncates towards zero, so anything above -1 is category 0.
        return CategorySplit(feature, codes, math.nextafter(-1, 0), False, left, right)

    # LightGBM reads any value within ZERO_LIMIT of zero as zero, so a threshold inside that band
    # moves to its edge. A split that saw no missing values in training reads NaN as zero too.
    if -ZERO_LIMIT <= threshold < ZERO_LIMIT:
        threshold = ZERO_LIMIT if threshold >= 0 else math.nextafter(-ZERO_LIMIT, -1)
    mode = decision >> 2
    goes_left = threshold >= 0 if mode == _MISSING_NONE else bool(decision & _DEFAULT_LEFT)
    missing = MISSING_GOES_LEFT * goes_left + ZERO_IS_MISSING * (mode == _MISSING_ZERO)
    return Split(feature, threshold, missing, left, right)


def _add_link(program: Program, objective: str, *options: str) -> None:
    raw = program.output
    if objective in ("binary", "multiclassova", "cross_entropy"):
        slopes = [float(o.removeprefix("sigmoid:")) for o in options if o.startswith("sigmoid:")]
        program.activation(program.affine(raw, slopes[0]) if slopes else raw, "sigmoid")
    elif objective == "multiclass":
        program.add("softmax", raw)
    elif objective in ("poisson", "gamma", "tweedie"):
        program.activation(raw, "exp")
    elif objective == "cross_entropy_lambda":
        program.activation(raw, "softplus")
    elif objective not in _PLAIN_OBJECTIVES:
        raise UnsupportedModelError(f"the engine lacks LightGBM's objective {objective!r}")
    elif "sqrt" in options:
        program.add("multiply", raw, program.activation(raw, "abs"))
