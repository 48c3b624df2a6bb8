"""`compile_model`: somebody's own model on the engine."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nextrow.engine.columns import ColumnPicker
from nextrow.engine.errors import UnsupportedModelError
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.engine.optimise import use_int16
from nextrow.engine.program import Program

_N_PROBES = 16


class Export(NamedTuple):
    program: Program
    shape: tuple[int, ...]  # of one row's output
    own_predict: Callable[[np.ndarray], Any]
    names: list[str] | None = None
    classes: np.ndarray | None = None


class CompiledModel:
    """A model on the engine. One thread at a time may use it.

    Attributes
    ----------
    program : Program
        For a classifier, the program of its probabilities.
    """

    def __init__(self, export: Export) -> None:
        self.program, self._shape, self._classes = export.program, export.shape, export.classes
        self._pick = ColumnPicker(export.names) if export.names else np.asarray
        self._machine = Machine(Tables(self.program))

    def __repr__(self) -> str:
        return f"CompiledModel({self.program.d_in} inputs, {self.program.d_out} outputs)"

    def predict_one(self, row: Any) -> Any:
        """What the model gives for one row: an array, or a number if that is all it gives."""
        output = self._machine.answer_one(self._pick(row))
        if self._classes is not None:
            return self._labels(output)
        return output.reshape(self._shape).copy() if self._shape else output.item()

    def predict(self, rows: Any) -> np.ndarray:
        """What the model gives for (n, n_features) rows."""
        outputs = self._machine.answer(self._pick(rows))
        return outputs.reshape(-1, *self._shape) if self._classes is None else self._labels(outputs)

    def predict_proba(self, rows: Any) -> np.ndarray:
        """A scikit-learn classifier's probabilities, one column for each class."""
        if self._classes is None:
            raise AttributeError("only a scikit-learn classifier has predict_proba; use predict")
        outputs = self._machine.answer(self._pick(rows))
        return np.hstack([1 - outputs, outputs]) if outputs.shape[1] == 1 else outputs

    def _labels(self, outputs: np.ndarray) -> Any:
        assert self._classes is not None
        binary = outputs.shape[-1] == 1
        return self._classes[(outputs[..., 0] > 0.5) * 1 if binary else outputs.argmax(axis=-1)]


def compile_model(
    model: Any, *, n_features: int | None = None, sample: Any = None
) -> CompiledModel:
    """Compile a Torch module or a LightGBM booster for one row at a time.

    The result gives what the model gives at inference: a net's outputs, a booster's `predict`.
    An operation that the engine lacks raises `UnsupportedModelError`, which names it.

    Parameters
    ----------
    n_features : int, optional
        The length of a row, if the model does not show it.
    sample : (n, n_features) array-like, optional
        Typical rows, extremes included. With them, a net's weights are kept as int16, which is
        faster, in each layer where that moves none of their outputs by more than 3e-5.
    """
    if sample is not None:
        sample = np.asarray(sample)
        n_features = n_features or sample.shape[-1]
    export = _export(model, n_features)
    _check_against_model(export)
    if sample is not None:
        export = export._replace(program=use_int16(export.program, sample))
    return CompiledModel(export)


def _export(model: Any, n_features: int | None) -> Export:
    # Looking at class names spares importing frameworks that the model does not use.
    libraries = {kind.__module__.split(".")[0] for kind in type(model).__mro__}
    if "lightgbm" in libraries:
        from nextrow.learners.export.from_lightgbm import lightgbm_program

        booster = getattr(model, "booster_", model)
        program, names = lightgbm_program(booster), booster.feature_name()
        return Export(
            program,
            (program.d_out,) if program.d_out > 1 else (),
            booster.predict,
            None if names[0] == "Column_0" else names,
            getattr(model, "classes_", None),
        )
    if "torch" in libraries and hasattr(model, "modules"):
        from nextrow.learners.export.from_torch import guess_inputs, torch_outputs, torch_program

        program, shape = torch_program(model, n_features or guess_inputs(model))
        return Export(program, shape, lambda rows: torch_outputs(model, rows))
    raise UnsupportedModelError(
        f"cannot compile a {type(model).__name__}; give a Torch module or a LightGBM booster"
    )


def _check_against_model(export: Export) -> None:
    """Catch what a trace of one row cannot show, such as rows that affect each other."""
    probes = np.random.default_rng(0).random((_N_PROBES, export.program.d_in), np.float32)
    ours, theirs = (
        Machine(Tables(export.program)).answer(probes),
        np.asarray(export.own_predict(probes)),
    )
    tolerance = 1e-3 * np.abs(np.nan_to_num(theirs)).max() + 1e-5
    if theirs.size != ours.size or not np.allclose(
        ours, theirs.reshape(ours.shape), rtol=0, atol=tolerance, equal_nan=True
    ):
        raise UnsupportedModelError(
            "the model answers a batch differently from its rows one at a time, so the engine "
            "cannot serve it"
        )
