"""The programs for a model that was trained elsewhere."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nextrow.engine.columns import ColumnPicker
from nextrow.engine.errors import NextrowError, UnsupportedModelError
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.engine.program import INPUT, Program
from nextrow.models.export.exported import leaves
from nextrow.models.export.models import export_model, library_of
from nextrow.models.library_programs import library_program, require_rows_apart

Texts = Mapping[str, Sequence[str]]

_SEVERAL_CLASSES = "a bundle blends a number or the chance of a gain, not several classes"


class Reading(NamedTuple):
    """A model's program, and the columns that it reads.

    `labels` has the values behind the codes of each categorical column, by its place in the
    model's row.
    """

    program: Program
    names: list[str]
    labels: dict[int, list[Any]]


def read_model(model: Any, features: list[str], texts: Texts) -> Reading:
    """Compile a model, or else store it for its library. `texts` are those of the text features."""
    if len(getattr(model, "classes_", ())) > 2:
        raise UnsupportedModelError(_SEVERAL_CLASSES)
    try:
        export = export_model(model, len(features), np.float32)
    except UnsupportedModelError:
        return _left_to_its_library(model, features, texts)
    program, names = export.program, _among(export.names, features)
    if program.d_in != len(names):
        raise NextrowError(f"it takes {program.d_in} inputs, and there are {len(names)} features")
    if (width := leaves(export.example)[0][0].size) < program.d_out:
        program.take(range(width), program.output)
    labels = export.categories or {}
    if export.frame_labels and not labels:
        places = [j for j, name in enumerate(names) if name in texts]
        if len(places) != len(export.frame_labels):
            raise NextrowError(
                "it does not show which columns its ordered categories are; give data"
            )
        labels = dict(zip(places, export.frame_labels, strict=True))
    return Reading(program, names, labels)


def texts_of(reading: Reading) -> dict[str, list[str]]:
    """The labels of its columns that hold text."""
    named = ((reading.names[j], labels) for j, labels in reading.labels.items())
    return {name: [*map(str.strip, v)] for name, v in named if all(isinstance(x, str) for x in v)}


def inputs_program(
    reading: Reading, features: list[str], texts: Texts, fill: Sequence[float] | float | None
) -> Program:
    """From a bundle's row to the model's: its columns, its codes, and a fill if it needs one."""
    program, row = Program(len(features)), INPUT
    places = [features.index(name) for name in reading.names]
    is_trees = any(node.op == "forest" for node in reading.program.nodes)
    if fill is not None and not is_trees:
        row = program.add("coalesce", INPUT, program.constant(np.full(len(features), fill)))
    elif not is_trees and not _takes_missing_values(reading.program):
        row = program.add("past_day_mean", INPUT, n_days=1, decay=0)
    parts = [row]
    for j, labels in reading.labels.items():
        known = texts.get(reading.names[j])
        values = labels if known is None else [known.index(str(x).strip()) for x in labels]
        parts.append(_codes(program, program.take([places[j]]), np.array(values, np.float32)))
        places[j] = len(features) + len(parts) - 2
    if places != list(range(len(features))):
        program.take(places, program.add("concat", *parts) if reading.labels else row)
    return program


def _among(names: Sequence[str] | None, features: list[str]) -> list[str]:
    """The features that a model's own names stand for. A model with none reads them all."""
    if names is None:
        return features
    return ColumnPicker(names)(dict(zip(features, features, strict=True))).tolist()


def _takes_missing_values(program: Program) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            answer = Machine(Tables(program)).answer(np.full((1, program.d_in), np.nan))
    except NextrowError:
        return False
    return bool(np.isfinite(answer).all())


def _codes(program: Program, source: int, values: np.ndarray) -> int:
    """Each value's place among `values`. Any other is missing."""
    # Each value gets a bucket one float wide, so those are the odd buckets.
    order = np.argsort(values)
    edges = np.column_stack([values[order], np.nextafter(values[order], np.float32(np.inf))])
    table = np.full((edges.size + 1, 1), np.nan)
    table[1::2, 0] = order
    return program.add("embed", program.add("bucket", source, edges=[edges.ravel()]), table=table)


def _left_to_its_library(model: Any, features: list[str], texts: Texts) -> Reading:
    library, names = library_of(model), features
    served: Any
    if library == "torch":
        from nextrow.models.export.torch_modules import first_output_of

        served = first_output_of(model)
    elif library == "keras":
        served = model
    elif not (hasattr(model, "predict") or callable(model)):
        raise UnsupportedModelError(f"a {type(model).__name__} is no model, and no function")
    else:
        own_names = _column_names(model)
        names = _among(own_names, features)
        known = {j: list(texts[name]) for j, name in enumerate(names) if name in texts}
        is_plain = library == "sklearn" and not known
        served = _own_method(model, own_names) if is_plain else _predictor(model, own_names, known)
    probes = np.random.default_rng(0).random((16, len(names)), np.float32).round(1)
    try:
        outputs = _first_outputs(served, library, probes)
    except Exception as error:
        raise NextrowError(f"it fails on rows of {len(names)} features: {error}") from error
    program = library_program(served, len(names), outputs[0].size, library or "numpy")
    if hasattr(model, "predict_proba") and program.d_out == 2:
        program.take([1], program.output)
    require_rows_apart(program, probes)
    return Reading(program, names, {})


def _first_outputs(served: Any, library: str | None, rows: np.ndarray) -> np.ndarray:
    if library == "torch":
        import torch

        return served(torch.from_numpy(rows)).numpy()
    return np.asarray(leaves(served(rows))[0] if library == "keras" else served(rows))


def _column_names(model: Any) -> list[str] | None:
    for attribute in ("feature_names_in_", "feature_names_", "feature_names", "feature_name"):
        if (found := getattr(model, attribute, None)) is not None:
            names = list(found() if callable(found) else found)
            return None if names[0] in ("0", "Column_0") else names
    return None


def _own_method(model: Any, names: list[str] | None) -> Callable[[np.ndarray], np.ndarray]:
    """Unlike `_predictor`, it holds none of our bytecode, so any version of Python can open it."""
    import pandas as pd
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    if names:
        model = make_pipeline(FunctionTransformer(partial(pd.DataFrame, columns=names)), model)
    return model.predict_proba if hasattr(model, "predict_proba") else model.predict


def _predictor(
    model: Any, names: list[str] | None, texts: dict[int, list[str]]
) -> Callable[[np.ndarray], np.ndarray]:
    """A function that gives the model the frame that it knows. It is pickled without nextrow."""
    is_catboost = library_of(model) == "catboost"
    whole = model.get_cat_feature_indices() if is_catboost else []
    answer = getattr(model, "predict_proba", None) or getattr(model, "predict", model)
    is_bare_xgboost = library_of(model) == "xgboost" and not hasattr(model, "fit")

    def predict(rows: Any) -> np.ndarray:
        if names or whole:
            import pandas as pd

            rows = pd.DataFrame(rows, columns=names)
            for j in {*texts, *whole}:
                codes = rows.iloc[:, j].fillna(-1).to_numpy(int)
                column = pd.Categorical.from_codes(codes, texts[j]) if j in texts else codes
                # CatBoost takes no missing category, and reads any unknown text alike.
                rows.isetitem(j, np.asarray(column).astype(str) if is_catboost else column)
        if is_bare_xgboost:
            import xgboost

            rows = xgboost.DMatrix(rows, enable_categorical=True)
        return np.asarray(answer(rows))

    return predict
