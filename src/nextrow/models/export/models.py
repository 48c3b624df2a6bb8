"""Recognise somebody's model, export it, and check the program against the model itself."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nextrow.engine.errors import NextrowError, UnsupportedModelError
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.engine.program import Program

_N_PROBES = 16


class Export(NamedTuple):
    """A model's program, and what is needed to answer as the model does.

    Attributes
    ----------
    own_outputs : function
        What the model itself gives where the program does.
    names : list of str, optional
        The columns that it was fitted on.
    categories : dict
        For each column that was categorical in a frame, the labels that its codes stand for.
    classes : array, optional
        If `predict` gives a class, and the program its probabilities.
    """

    program: Program
    own_outputs: Callable[[np.ndarray], Any]
    names: list[str] | None = None
    categories: dict[int, list[Any]] | None = None
    classes: np.ndarray | None = None
    shape: tuple[int, ...] = ()  # of one row's output

    @property
    def is_net(self) -> bool:
        return all(node.op != "forest" for node in self.program.nodes)


def export_model(model: Any, n_features: int | None = None) -> Export:
    # Looking at class names spares importing frameworks that the model does not use.
    libraries = {kind.__module__.split(".")[0] for kind in type(model).__mro__}
    exporter = next((_EXPORTERS[name] for name in _EXPORTERS if name in libraries), None)
    if exporter is None:
        raise UnsupportedModelError(
            f"cannot compile a {type(model).__name__}; give a Torch module, a Keras model, or a "
            "LightGBM or XGBoost model"
        )
    if not getattr(model, "__sklearn_is_fitted__", lambda: True)():
        raise NextrowError(f"the {type(model).__name__} has not been fitted")
    return _checked(exporter(model, n_features))


def _torch(module: Any, n_features: int | None) -> Export:
    from nextrow.models.export.from_torch import guess_inputs, torch_outputs, torch_program

    program = torch_program(module, n_features or guess_inputs(module))
    return Export(program, lambda rows: torch_outputs(module, rows))


def _keras(model: Any, n_features: int | None) -> Export:
    from nextrow.models.export.from_keras import guess_inputs, keras_program

    program = keras_program(model, n_features or guess_inputs(model))
    return Export(program, lambda rows: model(rows, training=False))


def _lightgbm(model: Any, n_features: int | None) -> Export:
    from nextrow.models.export.from_lightgbm import lightgbm_categories, lightgbm_program

    booster = model.booster_ if hasattr(model, "fit") else model
    if callable(getattr(model, "objective", None)) and hasattr(model, "classes_"):
        raise UnsupportedModelError("the engine lacks a LightGBM classifier's custom objective")
    program, names = lightgbm_program(booster), booster.feature_name()
    names = None if names[0] == "Column_0" else names
    classes = getattr(model, "classes_", None)
    return Export(program, booster.predict, names, lightgbm_categories(booster), classes)


def _xgboost(model: Any, n_features: int | None) -> Export:
    from nextrow.models.export.from_xgboost import read_xgboost

    program, own_outputs, *rest = read_xgboost(model)
    return Export(program, own_outputs, *rest)


# A Keras model on its Torch backend is a Torch module too, so Keras comes first.
_EXPORTERS = {"keras": _keras, "lightgbm": _lightgbm, "xgboost": _xgboost, "torch": _torch}


def _checked(export: Export) -> Export:
    """Catch what a trace of one row cannot show, such as rows that affect each other."""
    rng, machine = np.random.default_rng(0), Machine(Tables(export.program))
    probes = rng.random((_N_PROBES, export.program.d_in), np.float32)
    # Codes must stay inside their tables, and anything else gets wide values of both signs.
    if export.is_net and all(node.op != "embed" for node in export.program.nodes):
        probes[::2] = 6 * probes[::2] - 3
    ours, theirs = machine.answer(probes), np.asarray(export.own_outputs(probes))
    tolerance = 1e-3 * np.abs(np.nan_to_num(theirs)).max() + 1e-5
    if theirs.size != ours.size or not np.allclose(
        ours, theirs.reshape(ours.shape), rtol=0, atol=tolerance, equal_nan=True
    ):
        raise UnsupportedModelError(
            "the engine cannot reproduce this model: it may answer a batch differently from its "
            "rows one at a time"
        )
    return export._replace(shape=theirs.shape[1:])
