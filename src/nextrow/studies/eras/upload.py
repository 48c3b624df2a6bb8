"""A model for Numerai's Model Uploads: one pickled function, which carries the engine with it."""

import io
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from nextrow import engine
from nextrow.engine.errors import ParityError
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.engine.program import Program
from nextrow.engine.storage import write_programs
from nextrow.io.files import digest
from nextrow.studies.eras.panel import EraTable, sample

_CHECKED_ROWS, _TOLERANCE = 2000, 1e-4


def check_parity(program: Program, panel: EraTable, predictions: np.ndarray) -> None:
    rows = sample(panel.tournament, _CHECKED_ROWS)
    served = Machine(Tables(program)).answer(panel.features[rows])[:, 0]
    if not (error := np.abs(served.clip(0, 1) - predictions[rows]).max()) <= _TOLERANCE:
        raise ParityError(f"the model to upload differs from the trained one by up to {error:.2g}")


def write_upload(path: Path, program: Program, feature_names: list[str]) -> None:
    sources, packed = sorted(Path(engine.__file__).parent.glob("*.py")), io.BytesIO()
    package = f"engine_{digest(*sources)[:8]}"
    with (
        tempfile.TemporaryDirectory() as scratch,
        zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        write_programs(model := Path(scratch, "model"), {}, [program])
        for folder, files in ((package, sources), ("model", model.iterdir())):
            for file in files:
                archive.write(file, f"{folder}/{file.name}")
    path.write_bytes(cloudpickle.dumps(_predictor(packed.getvalue(), package, feature_names)))


def _predictor(archive: bytes, package: str, feature_names: list[str]) -> Callable[..., Any]:
    """The function is pickled by value, so it must use nothing of this module."""

    def predict(live_features, live_benchmark_models=None):  # type: ignore[no-untyped-def]
        import importlib
        import io
        import pathlib
        import sys
        import tempfile
        import zipfile

        import pandas as pd

        with tempfile.TemporaryDirectory() as folder:
            zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
            sys.path.insert(0, folder)
            try:
                columns, storage, lowering, machine = (
                    importlib.import_module(f"{package}.{name}")
                    for name in ("columns", "storage", "lowering", "machine")
                )
                _, (program,) = storage.read_programs(pathlib.Path(folder, "model"))
                rows = live_features.rename(columns=columns.column_key)[feature_names]
                answers = machine.Machine(lowering.Tables(program)).answer(rows.astype("float32"))
            finally:
                sys.path.remove(folder)
                for name in [name for name in sys.modules if name.partition(".")[0] == package]:
                    del sys.modules[name]
        ranks = pd.Series(answers[:, 0], live_features.index).rank()
        return ((ranks - 0.5) / len(ranks)).to_frame("prediction")

    return predict
