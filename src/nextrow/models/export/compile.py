"""`compile_model`: somebody's own model on the engine."""

from typing import Any

import numpy as np

from nextrow.engine.columns import ColumnPicker, has_names
from nextrow.engine.errors import NextrowError
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.engine.optimise import use_int16
from nextrow.models.export.exported import Export, leaves, nested_like
from nextrow.models.export.models import export_model
from nextrow.models.export.rounding import with_guarded_int16


class CompiledModel:
    """A model on the engine, as `compile_model` returns it. One thread at a time may use it.

    Attributes
    ----------
    program : Program
        For a classifier, the program of its probabilities.
    """

    def __init__(self, export: Export) -> None:
        self.program, self._export, self._classes = export.program, export, export.classes
        self._is_nested = not isinstance(export.example, np.ndarray)
        self._shapes = [part.shape[1:] for part in leaves(export.example)]
        self._ends = np.cumsum([part[0].size for part in leaves(export.example)])[:-1]
        self._pick = ColumnPicker(export.names) if export.names else np.asarray
        self._codes = _codes_of(export.categories or {})
        self._machine = Machine(Tables(self.program))

    def __repr__(self) -> str:
        return f"CompiledModel({self.program.d_in} inputs, {self.program.d_out} outputs)"

    def predict_one(self, row: Any) -> Any:
        """What the model gives for one row: an array, or a number if that is all it gives."""
        output = self._machine.answer_one(row if type(row) is np.ndarray else self._numbers(row))
        if self._classes is not None:
            return self._labels(output, self._classes)
        if self._is_nested:
            return self._nested(output.copy())
        shape = self._shapes[0]
        return output.reshape(shape).copy() if shape else output.item()

    def predict(self, rows: Any) -> Any:
        """What the model gives for (n, n_features) rows."""
        outputs = self._machine.answer(self._numbers(rows))
        if self._classes is not None:
            return self._labels(outputs, self._classes)
        return self._nested(outputs)

    def predict_proba(self, rows: Any) -> np.ndarray:
        """A classifier's probabilities, one column for each class."""
        if self._classes is None or not self._export.has_probabilities:
            raise NextrowError("only a classifier that has its own predict_proba has one here")
        outputs = self._machine.answer(self._numbers(rows))
        return np.hstack([1 - outputs, outputs]) if outputs.shape[1] == 1 else outputs

    def _nested(self, outputs: np.ndarray) -> Any:
        pairs = zip(np.split(outputs, self._ends, axis=-1), self._shapes, strict=True)
        parts = (part.reshape(outputs.shape[:-1] + shape)[()] for part, shape in pairs)
        return nested_like(self._export.example, parts)

    def _numbers(self, data: Any) -> Any:
        """Named columns are put in order, and their category labels become codes."""
        values = self._pick(data)
        if self._export.frame_labels and has_names(data):
            self._place_labels(data, values, self._export.frame_labels)
        if self._codes and has_names(data):
            values = np.array(values, object)
            for place, codes in self._codes.items():
                labels = values[..., place]
                values[..., place] = np.reshape(
                    [codes.get(x, np.nan) for x in labels.flat], labels.shape
                )
        return values

    def _place_labels(self, data: Any, values: np.ndarray, labels: list[list[Any]]) -> None:
        """LightGBM keeps labels in the order of a frame's category columns, and not by name.

        The latest frame shows which those are. Until one has, a row's text does.
        """
        places: list[int] = []
        if hasattr(data, "select_dtypes"):
            places = np.flatnonzero(self._pick((data.dtypes == "category").to_frame().T)).tolist()
        if not places and self._codes:
            return
        cells = np.atleast_2d(values).T
        places = places or [j for j, c in enumerate(cells) if any(isinstance(x, str) for x in c)]
        if len(places) != len(labels):
            raise NextrowError(
                f"the booster was trained on {len(labels)} category columns, and these rows show "
                f"{len(places)}; give a frame that has them as categories, here or as sample"
            )
        if places != sorted(self._codes):
            self._codes = _codes_of(dict(zip(places, labels, strict=True)))

    @staticmethod
    def _labels(outputs: np.ndarray, classes: np.ndarray) -> Any:
        binary = outputs.shape[-1] == 1 < len(classes)
        return classes[(outputs[..., 0] > 0.5) * 1 if binary else outputs.argmax(axis=-1)]


def _codes_of(categories: dict[int, list[Any]]) -> dict[int, dict[Any, int]]:
    return {j: {label: i for i, label in enumerate(labels)} for j, labels in categories.items()}


def compile_model(
    model: Any, *, n_features: int | None = None, sample: Any = None
) -> CompiledModel:
    """Compile a trained model, so that it answers one row in microseconds.

    The result gives what the model gives at inference: a net's outputs, or an estimator's or a
    booster's `predict`. An operation that the engine lacks raises `UnsupportedModelError`, which
    names it.

    Parameters
    ----------
    model : object
        A Torch module, a Keras model, or a model of LightGBM, XGBoost, CatBoost or scikit-learn.
    n_features : int, optional
        The length of a row, if the model does not show it.
    sample : (n, n_features) array or frame, optional
        Typical rows, extremes included. They show a row's length, its type and its category
        columns. A net that would keep float32 weights gets int16 ones in each layer where that
        moves none of these rows' outputs by more than 3e-5.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> fast = compile_model(LinearRegression().fit([[0.0], [1.0]], [1.0, 3.0]))
    >>> fast.predict_one([2.0])
    5.0
    """
    dtype = np.float32 if np.asarray(sample).dtype == np.float32 else np.float64
    width = n_features or (None if sample is None else np.shape(sample)[-1])
    export = export_model(model, width, dtype)
    compiled = CompiledModel(export._replace(program=with_guarded_int16(export.program)))
    rows = None if sample is None else compiled._numbers(sample)
    if rows is None or not export.is_net or compiled.program is not export.program:
        return compiled
    rounded = use_int16(export.program, np.asarray(rows, float))
    return CompiledModel(export._replace(program=rounded))
