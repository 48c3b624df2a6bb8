"""Run somebody's kernel script as it is, with a simulator standing in for Kaggle's modules."""

import os
import runpy
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

from nextrow.competitions.api import GatewayApi
from nextrow.competitions.registry import COMPETITIONS
from nextrow.engine.errors import NextrowError, SettingsError
from nextrow.kaggle.answers import ApiError
from nextrow.kaggle.gateway import Gateway, Predict
from nextrow.kaggle.iterator import Env
from nextrow.kaggle.outcome import Outcome
from nextrow.kaggle.simulator import Simulator


def play_function(predict: Predict, simulator: Simulator) -> Outcome:
    """Through either kind of API, as a kernel's own loop would call it."""
    if isinstance(simulator.rules.api, GatewayApi):
        return Gateway(simulator).run(predict)
    env = Env(simulator, quiet=True)
    for frames in env.iter_test():
        env.predict(predict(*frames))
    assert env.outcome is not None
    return env.outcome


def play_script(script: Path, simulator: Simulator) -> tuple[Outcome, dict[str, Any]]:
    """It runs as it would on the hidden test. Returns its outcome and its variables."""
    api, slug = simulator.rules.api, simulator.rules.slug
    if api is None:
        raise SettingsError(f"{slug} has no API, so there is no kernel; use nextrow score")
    contents: dict[str, Any]
    if isinstance(api, GatewayApi):
        contents = {api.server: _server_for(Gateway(simulator))}
        unfinished = f"never served the batches with {api.server}(predict).serve()"
    else:
        contents = {"make_env": _maker_of(Env(simulator, quiet=True))}
        unfinished = f"never called {api.module}.make_env(), or ended before the rows ran out"
    with patch.dict(os.environ, KAGGLE_IS_COMPETITION_RERUN="1"):
        variables = _run(script, api.module, contents)
    if simulator.outcome is None:
        raise ApiError(f"{script}: it {unfinished}, so Kaggle would get no submission")
    return simulator.outcome, variables


def _maker_of(env: Env) -> Callable[[], Env]:
    unmade = [env]

    def make_env() -> Env:
        if not unmade:
            raise ApiError("make_env() may be called only once, as on Kaggle")
        return unmade.pop()

    return make_env


def _server_for(gateway: Gateway) -> type:
    class Server:
        def __init__(self, *endpoints: Predict) -> None:
            named = {getattr(endpoint, "__name__", ""): endpoint for endpoint in endpoints}
            if "predict" not in named:
                raise ApiError("Kaggle finds the function by its name, which must be predict")
            self._predict = named["predict"]

        def serve(self) -> None:
            gateway.run(self._predict)

        def run_local_gateway(self, data_paths: Any = None, **_: Any) -> None:
            """The paths that a script names are Kaggle's, and are not read."""
            self.serve()

    return Server


def _run(script: Path, name: str, contents: dict[str, Any]) -> dict[str, Any]:
    package, _, part = name.partition(".")
    part = part or "competition"
    module, names = ModuleType(package), (package, f"{package}.{part}")
    vars(module).update(contents | {part: module})
    sys.modules.update(dict.fromkeys(names, module))
    folder, known = script.absolute().parent, set(sys.modules)
    try:
        with patch.multiple(sys, argv=[str(script)], path=[str(folder), *sys.path]):
            return runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            raise NextrowError(f"{script}: it exited with status {stop.code}") from None
        return {}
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
    if isinstance(error, ModuleNotFoundError):
        line = frames[-1].line or "" if frames else ""
        for competition in COMPETITIONS.values():
            if competition.api and competition.api.module.rpartition(".")[2] in line:
                return f"{script}{place}: it needs the data of {competition.slug}"
    return f"{script}{place}: {kind}{error}"
