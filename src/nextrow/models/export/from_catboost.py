"""CatBoost models, read from their saved JSON."""

import json
import tempfile
from pathlib import Path
from typing import Any

import catboost
import numpy as np

from nextrow.engine.errors import UnsupportedModelError
from nextrow.engine.forest import MISSING_GOES_LEFT
from nextrow.engine.program import INPUT, Program
from nextrow.models.export.exported import Export
from nextrow.models.export.forests import CategorySplit, Split, forest_program

LINKS = {
    **dict.fromkeys(("Logloss", "CrossEntropy", "Focal", "MultiClassOneVsAll"), "sigmoid"),
    **dict.fromkeys(("Poisson", "Tweedie"), "exp"),
    "MultiClass": "softmax",
}


def read_catboost(model: Any) -> Export:
    """A bare `CatBoost` predicts raw values, a regressor means, and a classifier classes."""
    loss = json.loads(model.get_metadata().get("params", "{}")).get("loss_function", {}).get("type")
    program, names = catboost_program(model), model.feature_names_
    names = None if names == list(map(str, range(len(names)))) else names
    if not hasattr(model, "predict_proba"):
        is_regressor = isinstance(model, catboost.CatBoostRegressor)
        if is_regressor and loss == "RMSEWithUncertainty":
            raise UnsupportedModelError("the engine lacks CatBoost's RMSEWithUncertainty")
        if is_regressor and LINKS.get(loss) == "exp":
            program.activation(program.output, "exp")
        return Export(program, model.predict, names)
    if loss in ("MultiLogloss", "MultiCrossEntropy"):
        raise UnsupportedModelError("the engine lacks multi-label classifiers")
    if model.get_probability_threshold() != 0.5:
        raise UnsupportedModelError("the engine lacks a CatBoost classifier's own threshold")
    if LINKS.get(loss) == "softmax":
        program.add("softmax", program.output)
    else:
        program.activation(program.output, "sigmoid")
    # With CrossEntropy it has no names for its classes.
    classes = np.asarray(model.classes_) if len(model.classes_) else np.arange(2)
    first = int(program.d_out == 1)
    return Export(program, lambda rows: model.predict_proba(rows)[:, first:], names, None, classes)


def catboost_program(model: Any, every_code: Any = None) -> Program:
    """The program for the model's raw outputs.

    A model knows its categories by their hashes alone. So if it has any, they must be whole
    numbers, and `every_code` a pool that holds them all.
    """
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise UnsupportedModelError("the engine lacks CatBoost's text and embedding features")
    if model.get_cat_feature_indices() and every_code is None:
        raise UnsupportedModelError("the engine lacks CatBoost's hashed categorical features")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.json")
        model.save_model(str(file), "json", pool=every_code)
        saved = json.loads(file.read_bytes())
    features = saved["features_info"]
    if features.get("ctrs"):
        raise UnsupportedModelError("the engine lacks CatBoost's target statistics of categories")
    scale, biases = saved["scale_and_bias"]
    codes = {entry["hash"]: int(entry["value"]) for entry in features.get("cat_features_hash", ())}

    def split(test: dict[str, Any], if_false: Any, if_true: Any) -> Split | CategorySplit:
        if test["split_type"] == "OneHotFeature":
            place = features["categorical_features"][test["cat_feature_index"]]
            code = codes[test["value"] % 2**32]
            return CategorySplit(place["flat_feature_index"], [code], 0.0, False, if_true, if_false)
        feature = features["float_features"][test["float_feature_index"]]
        missing = MISSING_GOES_LEFT * (feature["nan_value_treatment"] != "AsTrue")
        border = float(np.float32(test["border"]))
        return Split(feature["flat_feature_index"], border, missing, if_false, if_true)

    def read_symmetric(node: Any) -> Split | CategorySplit | float:
        """Each level's test gives one bit of the leaf's number."""
        tree, output, level, leaf = node
        if level == len(tree["splits"] or ()):
            return scale * tree["leaf_values"][leaf * n_outputs + output]
        below = ((tree, output, level + 1, leaf + (bit << level)) for bit in (0, 1))
        return split(tree["splits"][level], *below)

    def read_nested(node: Any) -> Split | CategorySplit | float:
        tree, output = node[:2]
        if "split" not in tree:
            return scale * np.ravel(tree["value"])[output]
        return split(tree["split"], (tree["left"], output), (tree["right"], output))

    trees, n_outputs = saved.get("trees") or saved["oblivious_trees"], len(biases)
    outputs = [[(tree, output, 0, 0) for tree in trees] for output in range(n_outputs)]
    program = Program(len(model.feature_names_))
    read = read_nested if "trees" in saved else read_symmetric
    # CatBoost rounds its input to float32, as any node of the engine does.
    program.attach(
        forest_program(program.d_in, outputs, biases, read), program.add("concat", INPUT)
    )
    return program
