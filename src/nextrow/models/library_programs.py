"""Store a model that the engine cannot compile, so that its own library serves it."""

import copy
import io
import shutil
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from nextrow.engine.errors import NextrowError, UnsupportedModelError
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.engine.program import INPUT, Program
from nextrow.models.pickling import pickled


def library_program(model: Any, d_in: int, d_out: int, library: str) -> Program:
    """A program of one node, which hands its rows to the model's library.

    Parameters
    ----------
    model : object
        A LightGBM or XGBoost booster, whose `predict` is served; a CatBoost model, whose raw values
        are; a Torch module; a Keras model, whose first output is; or any function from (n, d_in)
        float32 rows to (n, d_out) values, such as an estimator's `predict`, which is pickled.
    library : str
        The module that it needs, such as "sklearn".

    Examples
    --------
    >>> Machine(Tables(library_program(np.square, 1, 1, "numpy"))).answer([[3.0]]).item()
    9.0
    """
    modules = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    store = next((store for name, store in _STORES.items() if name in modules), _pickle)
    format, stored = store(model, d_in)
    program, array = Program(d_in), np.frombuffer(stored, np.uint8)
    program.add("library", INPUT, stored=array, library=library, format=format, d_out=d_out)
    return program


def require_rows_apart(program: Program, sample: np.ndarray) -> None:
    """Refuse a model whose answer depends on the other rows that it is given, or on chance.

    It would be validated on many days at once, and so could look ahead.
    """
    machine = Machine(Tables(program))
    together = machine.answer(sample)
    apart = np.vstack([machine.answer(row[None]) for row in sample[:8]])
    tolerance = 1e-4 * np.abs(np.nan_to_num(together)).max()
    if not np.allclose(together[:8], apart, rtol=0, atol=tolerance, equal_nan=True):
        raise NextrowError(
            "the model answers a row alone differently from the same row among others, so it "
            "could look ahead; at prediction, it must use no statistic of its batch and no chance"
        )


def _catboost(model: Any, d_in: int) -> tuple[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(f"{folder}/model")
        return "catboost", Path(folder, "model").read_bytes()


def _torch(module: Any, d_in: int) -> tuple[str, bytes]:
    """TorchScript needs none of the user's code, but a trace keeps only the branch that it took."""
    import torch

    module, stored = copy.deepcopy(module).cpu().eval(), io.BytesIO()
    with warnings.catch_warnings(record=True, action="always") as caught, suppress(RuntimeError):
        torch.jit.save(torch.jit.trace(module, torch.zeros(3, d_in)), stored)
        if not any(warning.category is torch.jit.TracerWarning for warning in caught):
            return "torchscript", stored.getvalue()

    def predict(rows: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return module(torch.from_numpy(rows)).numpy()

    return _pickle(predict, d_in)


def _keras(model: Any, d_in: int) -> tuple[str, bytes]:
    import keras
    import tensorflow as tf

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint(
        "predict",
        lambda rows: keras.tree.flatten(model(rows, training=False))[0],
        [tf.TensorSpec([None, d_in])],
    )
    with tempfile.TemporaryDirectory() as folder:
        archive.write_out(f"{folder}/model", verbose=False)
        packed = shutil.make_archive(f"{folder}/model", "zip", f"{folder}/model")
        return "saved_model", Path(packed).read_bytes()


def _pickle(predict: Any, d_in: int) -> tuple[str, bytes]:
    try:
        return "pickle", pickled(predict)
    except Exception as error:
        raise UnsupportedModelError(
            f"the model can be neither compiled nor pickled: {error}"
        ) from None


# A Keras model on its Torch backend is a Torch module too, so Keras comes first.
_STORES: dict[str, Callable[[Any, int], tuple[str, bytes]]] = {
    "keras": _keras,
    "torch": _torch,
    "lightgbm": lambda booster, _: ("lightgbm", booster.model_to_string().encode()),
    "xgboost": lambda booster, _: ("xgboost", bytes(booster.save_raw())),
    "catboost": _catboost,
}
