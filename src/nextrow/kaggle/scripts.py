"""Run somebody's kernel script as it is, with a simulator standing in for Kaggle's modules."""

import os
import runpy
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

from nextrow.engine.errors import NextrowError
from nextrow.kaggle.gateway import Gateway, Predict
from nextrow.kaggle.simulator import ApiError, Env
from nextrow.kaggle.submission import Forecast, Outcome


def play_rows(script: Path, env: Env) -> Outcome:
    made: list[Env] = []

    def make_env() -> Env:
        if made:
            raise ApiError("make_env() may be called only once, as on Kaggle")
        made.append(env)
        return env

    _run(script, "janestreet", "competition", {"make_env": make_env})
    if env.outcome is None:
        cause = "ended before the rows ran out" if made else "never called janestreet.make_env()"
        raise NextrowError(f"{script}: it {cause}, so Kaggle would get no submission")
    return env.outcome


def play_batches(script: Path, gateway: Gateway) -> Forecast:
    """The script runs as it would on the hidden test. Paths that it names are not read."""

    class JSInferenceServer:
        def __init__(self, *endpoints: Predict) -> None:
            named = {getattr(endpoint, "__name__", ""): endpoint for endpoint in endpoints}
            if "predict" not in named:
                raise ApiError("Kaggle finds the function by its name, which must be predict")
            self._predict = named["predict"]

        def serve(self) -> None:
            gateway.run(self._predict)

        def run_local_gateway(self, data_paths: Any = None) -> None:
            self.serve()

    contents = {"JSInferenceServer": JSInferenceServer}
    with patch.dict(os.environ, KAGGLE_IS_COMPETITION_RERUN="1"):
        _run(script, "kaggle_evaluation", "jane_street_inference_server", contents)
    if gateway.outcome is None:
        raise NextrowError(
            f"{script}: it never served the batches with JSInferenceServer(predict).serve(), so "
            "Kaggle would get no submission"
        )
    return gateway.outcome


def _run(script: Path, package: str, part: str, contents: dict[str, Any]) -> None:
    module, names = ModuleType(package), (package, f"{package}.{part}")
    vars(module).update(contents | {part: module})
    sys.modules.update(dict.fromkeys(names, module))
    folder, known = script.absolute().parent, set(sys.modules)
    try:
        with patch.multiple(sys, argv=[str(script)], path=[str(folder), *sys.path]):
            runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            raise NextrowError(f"{script}: it exited with status {stop.code}") from None
    except Exception as error:
        raise NextrowError(_describe_failure(script, error)) from error
    finally:
        for name in (*names, *_own_modules(folder, known)):
            sys.modules.pop(name, None)


def _own_modules(folder: Path, known: set[str]) -> list[str]:
    """Those that the script brought from beside it. They may remember the days that they saw."""

    def is_own(name: str) -> bool:
        top = name.partition(".")[0]
        file = Path(getattr(sys.modules[name], "__file__", None) or "")
        return top not in known and (file == folder / f"{top}.py" or folder / top in file.parents)

    return list(filter(is_own, sys.modules.keys() - known))


def _describe_failure(script: Path, error: Exception) -> str:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(script)]
    place = f", line {frames[-1].lineno}" if frames else ""
    kind = "" if isinstance(error, NextrowError) else f"{type(error).__name__}: "
    if isinstance(error, ModuleNotFoundError) and error.name in ("janestreet", "kaggle_evaluation"):
        protocol = "rows" if error.name == "janestreet" else "batches"
        return f"{script}{place}: a kernel that imports {error.name} needs data read as {protocol}"
    return f"{script}{place}: {kind}{error}"
