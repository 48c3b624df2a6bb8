"""`compile_model`: somebody's own model on the engine."""

from typing import Any

import numpy as np

from nextrow.engine.columns import ColumnPicker, has_names
from nextrow.engine.errors import NextrowError, UnsupportedModelError
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.engine.optimise import use_int16
from nextrow.models.export.models import Export, export_model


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
        self._codes = {
            place: {label: code for code, label in enumerate(labels)}
            for place, labels in (export.categories or {}).items()
        }
        self._machine = Machine(Tables(self.program))

    def __repr__(self) -> str:
        return f"CompiledModel({self.program.d_in} inputs, {self.program.d_out} outputs)"

    def predict_one(self, row: Any) -> Any:
        """What the model gives for one row: an array, or a number if that is all it gives."""
        output = self._machine.answer_one(row if type(row) is np.ndarray else self._numbers(row))
        if self._classes is not None:
            return self._labels(output, self._classes)
        return output.reshape(self._shape).copy() if self._shape else output.item()

    def predict(self, rows: Any) -> np.ndarray:
        """What the model gives for (n, n_features) rows."""
        outputs = self._machine.answer(self._numbers(rows))
        if self._classes is not None:
            return self._labels(outputs, self._classes)
        return outputs.reshape(-1, *self._shape)

    def predict_proba(self, rows: Any) -> np.ndarray:
        """A classifier's probabilities, one column for each class."""
        if self._classes is None:
            raise NextrowError("only a classifier that predicts classes has predict_proba")
        outputs = self._machine.answer(self._numbers(rows))
        return np.hstack([1 - outputs, outputs]) if outputs.shape[1] == 1 else outputs

    def _numbers(self, data: Any) -> Any:
        """Named columns are put in order, and their category labels become codes."""
        values = self._pick(data)
        if self._codes and has_names(data):
            self._check_categories(data)
            values = np.array(values, object)
            for place, codes in self._codes.items():
                labels = values[..., place]
                values[..., place] = np.reshape(
                    [codes.get(x, np.nan) for x in labels.flat], labels.shape
                )
        return values

    def _check_categories(self, data: Any) -> None:
        """A booster keeps labels in the order of a frame's category columns, not by name."""
        if hasattr(data, "select_dtypes"):
            marks = self._pick((data.dtypes == "category").to_frame().T)[0]
            if marks.any() and np.flatnonzero(marks).tolist() != sorted(self._codes):
                raise UnsupportedModelError(
                    "the frame's category columns are not the model's categorical features"
                )

    @staticmethod
    def _labels(outputs: np.ndarray, classes: np.ndarray) -> Any:
        binary = outputs.shape[-1] == 1
        return classes[(outputs[..., 0] > 0.5) * 1 if binary else outputs.argmax(axis=-1)]


def compile_model(
    model: Any, *, n_features: int | None = None, sample: Any = None
) -> CompiledModel:
    """Compile a Torch module, a Keras model, or a LightGBM or XGBoost model.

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
    export = export_model(model, n_features or (None if sample is None else np.shape(sample)[-1]))
    if sample is not None:
        export = export._replace(program=use_int16(export.program, np.asarray(sample)))
    return CompiledModel(export)
