"""Recognise somebody's model, export it, and check the program against the model itself."""

from typing import Any, NamedTuple

import numpy as np

from nextrow.engine.errors import NextrowError, UnsupportedModelError
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.engine.program import INPUT, Program
from nextrow.models.export.exported import Export, leaves, nested_like

_N_PROBES = 16


class Row(NamedTuple):
    """What the model will be given, as far as that is known."""

    n_features: int | None = None
    dtype: Any = np.float64


def library_of(model: Any) -> str | None:
    """Looking at class names spares importing frameworks that the model does not use."""
    libraries = {kind.__module__.split(".")[0] for kind in type(model).__mro__}
    return next((name for name in _EXPORTERS if name in libraries), None)


def folds_of(model: Any) -> list[Any] | None:
    """The boosters of what `lightgbm.cv` returns, or None for any other model."""
    return model.boosters if type(model).__name__ == "CVBooster" else None


def export_model(model: Any, n_features: int | None = None, dtype: Any = np.float64) -> Export:
    """`dtype` is that of the rows, in which a scikit-learn pipeline does its arithmetic."""
    if not (library := library_of(model)):
        raise UnsupportedModelError(
            f"cannot compile a {type(model).__name__}; give a Torch module, a Keras model, or a "
            "model of LightGBM, XGBoost, CatBoost or scikit-learn"
        )
    if not _is_fitted(model, library):
        raise NextrowError(f"the {type(model).__name__} has not been fitted")
    return _checked(_EXPORTERS[library](model, Row(n_features, dtype)))


def _is_fitted(model: Any, library: str) -> bool:
    if library == "catboost":
        return model.is_fitted()
    if library in ("torch", "keras") or not hasattr(type(model), "__sklearn_tags__"):
        return True
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    except TypeError:  # it has no `fit`, and its exporter will refuse it by name
        pass
    return True


def _torch(module: Any, row: Row) -> Export:
    from nextrow.models.export.from_torch import torch_program
    from nextrow.models.export.torch_modules import guess_inputs, torch_outputs

    program = torch_program(module, row.n_features or guess_inputs(module))
    return Export(program, lambda rows: torch_outputs(module, rows))


def _keras(model: Any, row: Row) -> Export:
    from nextrow.models.export.from_keras import guess_inputs, keras_outputs, keras_program

    program = keras_program(model, row.n_features or guess_inputs(model))
    kinds = {layer.compute_dtype for layer in model._flatten_layers()}
    precision = 5e-2 if "bfloat16" in kinds else 1e-2 if "float16" in kinds else 1e-3
    return Export(program, lambda rows: keras_outputs(model, rows), precision=precision)


def _lightgbm(model: Any, row: Row) -> Export:
    from nextrow.models.export.from_lightgbm import lightgbm_categories, lightgbm_program

    if folds := folds_of(model):
        exports, program = [_lightgbm(fold, row) for fold in folds], Program(folds[0].num_feature())
        program.add("concat", *(program.attach(export.program, INPUT) for export in exports))
        return exports[0]._replace(program=program, own_outputs=model.predict)
    booster = model.booster_ if hasattr(model, "fit") else model
    if callable(getattr(model, "objective", None)) and hasattr(model, "classes_"):
        raise UnsupportedModelError("the engine lacks a LightGBM classifier's custom objective")
    names = booster.feature_name()
    return Export(
        lightgbm_program(booster),
        booster.predict,
        None if names[0] == "Column_0" else names,
        lightgbm_categories(booster),
        getattr(model, "classes_", None),
        frame_labels=booster.pandas_categorical,
    )


def _xgboost(model: Any, row: Row) -> Export:
    from nextrow.models.export.from_xgboost import read_xgboost

    return read_xgboost(model)


def _catboost(model: Any, row: Row) -> Export:
    from nextrow.models.export.from_catboost import read_catboost

    return read_catboost(model)


def _sklearn(model: Any, row: Row) -> Export:
    from nextrow.models.export.from_sklearn import read_sklearn

    def read_other(last: Any) -> Export | None:
        is_booster = library_of(last) in ("lightgbm", "xgboost", "catboost")
        return export_model(last) if is_booster else None

    return read_sklearn(model, row.dtype, read_other)


# A Keras model may be a Torch module too, and a booster an estimator, so the order counts.
_EXPORTERS = {
    "keras": _keras, "lightgbm": _lightgbm, "xgboost": _xgboost, "catboost": _catboost,
    "torch": _torch, "sklearn": _sklearn,
}  # fmt: skip


def _checked(export: Export) -> Export:
    """Catch what a trace of one row cannot show, such as rows that affect each other."""
    rng, machine = np.random.default_rng(0), Machine(Tables(export.program))
    probes = rng.random((_N_PROBES, export.program.d_in), np.float32)
    # Codes must stay inside their tables, and anything else gets wide values of both signs.
    if export.is_net and all(node.op != "embed" for node in export.program.nodes):
        probes[::2] = 6 * probes[::2] - 3
    ours, outputs = machine.answer(probes), export.own_outputs(probes)
    parts, first = [np.asarray(part) for part in leaves(outputs)], 0
    for part in parts:
        width = part.size // _N_PROBES
        tolerance = export.precision * np.abs(part[np.isfinite(part)], dtype=float).max(initial=0)
        own, first = ours[:, first : first + width], first + width
        if (part.shape[:1], part.size) != ((_N_PROBES,), own.size) or not np.allclose(
            own, part.reshape(own.shape), rtol=0, atol=tolerance + 1e-5, equal_nan=True
        ):
            raise UnsupportedModelError(
                "the engine cannot reproduce this model: it may answer a batch differently from "
                "its rows one at a time"
            )
    return export._replace(example=nested_like(outputs, iter(parts)))
