"""Recognise somebody's model, export it, and check the program against the model itself."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nextrow.engine.errors import UnsupportedModelError
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.engine.program import Program

_N_PROBES = 16


class Export(NamedTuple):
    """A model's program, and what is needed to answer as the model does.

    Attributes
    ----------
    shape : tuple
        Of one row's output.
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
    shape: tuple[int, ...]
    own_outputs: Callable[[np.ndarray], Any]
    names: list[str] | None = None
    categories: dict[int, list[Any]] | None = None
    classes: np.ndarray | None = None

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
    export = exporter(model, n_features)
    _check_against_model(export)
    return export


def _torch(module: Any, n_features: int | None) -> Export:
    from nextrow.learners.export.from_torch import guess_inputs, torch_outputs, torch_program

    program, shape = torch_program(module, n_features or guess_inputs(module))
    return Export(program, shape, lambda rows: torch_outputs(module, rows))


def _keras(model: Any, n_features: int | None) -> Export:
    from nextrow.learners.export.from_keras import guess_inputs, keras_program

    program, shape = keras_program(model, n_features or guess_inputs(model))
    return Export(program, shape, lambda rows: model(rows, training=False))


def _lightgbm(model: Any, n_features: int | None) -> Export:
    from nextrow.learners.export.from_lightgbm import lightgbm_categories, lightgbm_program

    booster = getattr(model, "booster_", model)
    if callable(getattr(model, "objective", None)) and hasattr(model, "classes_"):
        raise UnsupportedModelError("the engine lacks a LightGBM classifier's custom objective")
    program, names = lightgbm_program(booster), booster.feature_name()
    names = None if names[0] == "Column_0" else names
    classes = getattr(model, "classes_", None)
    return Export(
        program, _shape(program), booster.predict, names, lightgbm_categories(booster), classes
    )


def _xgboost(model: Any, n_features: int | None) -> Export:
    from nextrow.learners.export.from_xgboost import read_xgboost

    program, own_outputs, *rest = read_xgboost(model)
    return Export(program, _shape(program), own_outputs, *rest)


def _shape(program: Program) -> tuple[int, ...]:
    return (program.d_out,) if program.d_out > 1 else ()


# A Keras model on its Torch backend is a Torch module too, so Keras comes first.
_EXPORTERS = {"keras": _keras, "lightgbm": _lightgbm, "xgboost": _xgboost, "torch": _torch}


def _check_against_model(export: Export) -> None:
    """Catch what a trace of one row cannot show, such as rows that affect each other."""
    probes = np.random.default_rng(0).random((_N_PROBES, export.program.d_in), np.float32)
    ours, theirs = (
        Machine(Tables(export.program)).answer(probes),
        np.asarray(export.own_outputs(probes)),
    )
    tolerance = 1e-3 * np.abs(np.nan_to_num(theirs)).max() + 1e-5
    if theirs.size != ours.size or not np.allclose(
        ours, theirs.reshape(ours.shape), rtol=0, atol=tolerance, equal_nan=True
    ):
        raise UnsupportedModelError(
            "the engine cannot reproduce this model: it may answer a batch differently from its "
            "rows one at a time"
        )
