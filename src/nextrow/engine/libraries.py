"""Open a stored model with its own library, in this process or in one of its own.

No library is imported until a bundle that needs it starts to answer.
"""

from __future__ import annotations

import importlib
import io
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import weakref
import zipfile
from typing import Any, Callable

import numpy as np

from .errors import NextrowError

Predict = Callable[[np.ndarray], Any]
_load = importlib.import_module


def _lightgbm(stored: bytes) -> Predict:
    booster = _load("lightgbm").Booster(model_str=stored.decode())
    return lambda rows: booster.predict(rows, num_threads=1)


def _xgboost(stored: bytes) -> Predict:
    return _load("xgboost").Booster({"nthread": 1}, model_file=bytearray(stored)).inplace_predict


def _catboost(stored: bytes) -> Predict:
    model = _load("catboost").CatBoost().load_model(blob=stored)
    return lambda rows: model.predict(rows, "RawFormulaVal", thread_count=1)


def _torchscript(stored: bytes) -> Predict:
    torch = _load("torch")
    module = torch.jit.load(io.BytesIO(stored), "cpu")

    def predict(rows: np.ndarray) -> Any:
        with torch.no_grad(), torch.jit.optimized_execution(False):
            return module(torch.from_numpy(rows)).numpy()

    return predict


def _saved_model(stored: bytes) -> Predict:
    with tempfile.TemporaryDirectory() as folder:
        zipfile.ZipFile(io.BytesIO(stored)).extractall(folder)
        module = _load("tensorflow").saved_model.load(folder)
    return lambda rows: module.predict(rows).numpy()


def unpickled(stored: bytes) -> Any:
    """The first line names the Python whose bytecode it holds, if any. Another could crash."""
    python, _, pickled = stored.partition(b"\n")
    if python.decode() not in ("", "{}.{}".format(*sys.version_info)):
        raise ValueError(f"it holds code for Python {python.decode()}")
    return pickle.loads(pickled)


FORMATS: dict[str, Callable[[bytes], Predict]] = {
    "lightgbm": _lightgbm,
    "xgboost": _xgboost,
    "catboost": _catboost,
    "torchscript": _torchscript,
    "saved_model": _saved_model,
    "pickle": unpickled,
}
# The makers of the other formats say that opening one is running a program.
DATA_ONLY_FORMATS = ("lightgbm", "xgboost", "catboost")

# TensorFlow beside CUDA Torch can crash, and so can two copies of OpenMP on macOS.
_RIVALS = [{"torch", "tensorflow"}] + [
    {"torch", booster} for booster in ("lightgbm", "xgboost") if sys.platform == "darwin"
]


def open_model(library: str, format: str, stored: bytes) -> Predict:
    """A function from (n, d_in) float32 rows to the model's outputs."""
    if any(name in sys.modules for pair in _RIVALS if library in pair for name in pair - {library}):
        return _Apart(library, format, stored)
    return _open_here(library, format, stored)


def _open_here(library: str, format: str, stored: bytes) -> Predict:
    try:
        return FORMATS[format](stored)
    except ImportError as error:
        raise NextrowError(
            f"a model that {library} serves needs the module {error.name!r}; install it here"
        ) from None
    except Exception as error:
        raise NextrowError(
            f"{library} cannot open its model ({type(error).__name__}: {error}); use the versions "
            "of Python and of the library that it was trained with"
        ) from error


class _Apart:
    """A model in a process of its own, which ends when this one does."""

    def __init__(self, library: str, format: str, stored: bytes) -> None:
        start = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
        self._library, self._lock = library, threading.Lock()
        self._process: Any = subprocess.Popen(
            [sys.executable, "-c", start, *sys.path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        weakref.finalize(self, _end, self._process)
        self((library, format, stored))

    def __call__(self, question: Any) -> Any:
        with self._lock:
            try:
                _send(question, self._process.stdin)
                answer = pickle.load(self._process.stdout)
            except (EOFError, OSError):
                answer = f"the process of {self._library} died (status {self._process.wait()})"
        if isinstance(answer, str):
            raise NextrowError(answer)
        return answer


def _end(process: Any) -> None:
    process.kill()
    process.communicate()


def _send(message: Any, pipe: Any) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def serve() -> None:
    """The other end of `_Apart`. The first question is the model, and a text is an error."""
    # Libraries print as they please, so the answers get a channel of their own.
    answers, predict = os.fdopen(os.dup(1), "wb"), None
    os.dup2(2, 1)
    questions: Any = sys.stdin.buffer
    while questions.peek(1):
        question, answer = pickle.load(questions), None
        try:
            if predict is None:
                predict = _open_here(*question)
            else:
                answer = np.asarray(predict(question))
        except Exception as error:
            _send(str(error), answers)
        else:
            _send(answer, answers)
