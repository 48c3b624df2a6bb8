"""XGBoost boosters, read from their saved JSON."""

import json
from typing import Any

import numpy as np
import xgboost
from scipy.special import logit, softmax

from nextrow.engine.errors import UnsupportedModelError
from nextrow.engine.forest import MISSING_GOES_LEFT
from nextrow.engine.program import INPUT, Program
from nextrow.models.export.exported import Export
from nextrow.models.export.forests import CategorySplit, Split, forest_program

_LINKS = {
    **dict.fromkeys(("binary:logistic", "reg:logistic"), "sigmoid"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), "exp"),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), "softmax"),
    **dict.fromkeys(
        ("reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror", "reg:absoluteerror",
         "reg:quantileerror", "rank:pairwise", "rank:ndcg", "rank:map", "binary:logitraw"),
        "",
    ),
}  # fmt: skip


def read_xgboost(model: Any) -> Export:
    is_wrapper = hasattr(model, "get_booster")
    whole = booster = model.get_booster() if is_wrapper else model
    # A wrapper predicts up to its best round, and a bare booster with every tree.
    if is_wrapper and booster.attr("best_iteration") is not None:
        booster = booster[: booster.best_iteration + 1]
    program = xgboost_program(
        booster, model.missing if is_wrapper and model.missing is not None else np.nan
    )
    objective = json.loads(booster.save_config())["learner"]["objective"]["name"]
    classes = getattr(model, "classes_", None)
    if classes is not None and program.d_out > 1 and not objective.startswith("multi:"):
        raise UnsupportedModelError("the engine lacks multi-label classifiers; compile its booster")
    if classes is None and objective == "multi:softmax":
        classes = np.arange(program.d_out, dtype=np.float32)

    def own_outputs(rows: np.ndarray) -> np.ndarray:
        matrix = xgboost.DMatrix(rows, feature_types=whole.feature_types, enable_categorical=True)
        wants_margin = objective == "multi:softmax"
        outputs = booster.predict(matrix, output_margin=wants_margin, validate_features=False)
        return softmax(outputs, axis=1) if wants_margin else outputs

    stored = whole.get_categories(export_to_arrow=True)
    labels = [] if stored.empty() else [values for _, values in stored.to_arrow()]
    # XGBoost counts a label's characters as bytes, and so garbles any but ASCII.
    texts = [
        values.buffers()[-1] for values in labels if values is not None and values.type == "string"
    ]
    if not all(text.to_pybytes().isascii() for text in texts):
        raise UnsupportedModelError("XGBoost's stored category labels are sound only in ASCII")
    categories = {j: values.to_pylist() for j, values in enumerate(labels) if values is not None}
    return Export(program, own_outputs, whole.feature_names, categories, classes)


def xgboost_program(booster: Any, missing: float = np.nan) -> Program:
    """The program for `booster.predict`, with all of its trees. Slice it first to use fewer."""
    learner = json.loads(booster.save_raw("json"))["learner"]
    objective, sizes, boosted = (
        learner["objective"]["name"], learner["learner_model_param"], learner["gradient_booster"]
    )  # fmt: skip
    if objective not in _LINKS:
        raise UnsupportedModelError(f"the engine lacks XGBoost's objective {objective!r}")
    if boosted["name"] == "gblinear":
        raise UnsupportedModelError("the engine lacks XGBoost's gblinear")
    model, link = boosted.get("gbtree", boosted)["model"], _LINKS[objective]
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in model["trees"]):
        raise UnsupportedModelError("the engine lacks XGBoost's trees with vector leaves")

    n_outputs = max(int(sizes["num_class"]), int(sizes["num_target"]))
    # The base score is stored as a prediction, and the trees add to its margin.
    base = np.broadcast_to(json.loads(sizes["base_score"]), n_outputs)
    base = {"sigmoid": logit, "exp": np.log}.get(link, np.asarray)(base)
    scales = boosted.get("weight_drop") or [1.0] * len(model["trees"])
    outputs: list[list[Any]] = [[] for _ in range(n_outputs)]
    for tree, output, scale in zip(model["trees"], model["tree_info"], scales, strict=True):
        outputs[output].append((tree | {"scale": scale}, 0))

    # XGBoost rounds its input to float32, as any node of the engine does.
    program = Program(int(sizes["num_feature"]))
    trees = forest_program(program.d_in, outputs, base.tolist(), _read_node)
    row = program.add("concat", INPUT)
    if not np.isnan(missing):
        # 0 / 0 turns the value that stands for missing into NaN, and all others are times 1.
        differs = program.activation(program.affine(row, shift=-missing), "sign")
        row = program.add("multiply", row, program.add("divide", differs, differs))
    margin = program.attach(trees, row)
    if link == "softmax":
        program.add("softmax", margin)
    elif link:
        program.activation(margin, link)
    return program


def _read_node(node: tuple[dict[str, Any], int]) -> Split | CategorySplit | float:
    tree, i = node
    value = np.float32(tree["split_conditions"][i])
    if tree["left_children"][i] < 0:
        return float(value) * tree["scale"]
    left, right = (tree, tree["left_children"][i]), (tree, tree["right_children"][i])
    feature, default_left = tree["split_indices"][i], bool(tree["default_left"][i])
    if tree["split_type"][i]:
        place = tree["categories_nodes"].index(i)
        start, size = tree["categories_segments"][place], tree["categories_sizes"][place]
        codes = tree["categories"][start : start + size]
        return CategorySplit(feature, codes, 0.0, not default_left, right, left)
    # Its test is a strict `<`.
    threshold = float(np.nextafter(value, np.float32(-np.inf)))
    return Split(feature, threshold, MISSING_GOES_LEFT * default_left, left, right)
