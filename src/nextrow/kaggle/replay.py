"""Replay a bundle, or somebody's kernel script, through the simulator."""

import runpy
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

import numpy as np

from nextrow.data.prepare import load_data, open_store
from nextrow.data.schema import DataOptions, Schema
from nextrow.data.store import DayStore
from nextrow.engine.bundle import Bundle, load_bundle
from nextrow.engine.errors import NextrowError
from nextrow.engine.serving import play
from nextrow.engine.stream import Stream
from nextrow.files import PathLike
from nextrow.kaggle.simulator import ApiError, Days, Env, rows_of_days
from nextrow.kaggle.submission import Outcome, judge

_CHUNK_ROWS = 1 << 16


def warmed_stream(bundle: Bundle, store: DayStore, first_row: int) -> Stream:
    """A stream that has seen every row before `first_row`."""
    stream, places = bundle.stream(), store.feature_places(bundle.features)
    for start in range(0, first_row, _CHUNK_ROWS):
        part = slice(start, min(start + _CHUNK_ROWS, first_row))
        stream.warm(store.features[part].take(places, axis=1), store.date[part])
    return stream


def replay(
    bundle: Bundle | PathLike,
    data: Any,
    days: Days = None,
    *,
    out: PathLike | None = "submission.csv",
    trust_code: bool = False,
    **options: Any,
) -> Outcome:
    """Serve a bundle row by row through the simulator, warmed on all days before `days`.

    The data is read with the column names that the bundle was trained with.
    """
    bundle = bundle if isinstance(bundle, Bundle) else load_bundle(bundle, trust_code=trust_code)
    like = Schema.parse(bundle.schema, "the bundle's schema")
    store = open_store(data, DataOptions.parse(options, "the data options"), like)
    rows = rows_of_days(store, days)
    env = Env(store, rows, out, quiet=True)
    play(env, bundle.features, warmed_stream(bundle, store, rows.start).step)

    assert env.outcome is not None
    if bundle.last_day_seen is not None:
        fresh = np.flatnonzero(store.date[rows] > bundle.last_day_seen)
        env.outcome.metrics["last_day_seen"] = bundle.last_day_seen
        env.outcome.metrics["out_of_sample"] = judge(
            store, rows.start + fresh, env.outcome.action[fresh]
        )
    return env.outcome


def replay_script(
    script: PathLike,
    data: Any,
    days: Days = None,
    *,
    out: PathLike | None = "submission.csv",
    warm_days: int = 1,
    **options: Any,
) -> Outcome:
    """Run a kernel script as it is, with the simulator standing in for `janestreet`.

    Before chosen `days`, the script is played `warm_days` earlier ones, which are not scored.
    """
    script = Path(script)
    if not script.is_file():
        raise NextrowError(f"{script}: no such file")
    store = load_data(data, **options)
    env = Env(store, rows_of_days(store, days), out, warm_days=warm_days, quiet=True)
    made: list[Env] = []

    def make_env() -> Env:
        if made:
            raise ApiError("make_env() may be called only once, as on Kaggle")
        made.append(env)
        return env

    janestreet = ModuleType("janestreet")
    vars(janestreet).update(make_env=make_env, competition=janestreet)
    names = ("janestreet", "janestreet.competition")
    sys.modules.update(dict.fromkeys(names, janestreet))
    try:
        with patch.multiple(
            sys, argv=[str(script)], path=[str(script.absolute().parent), *sys.path]
        ):
            runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            raise NextrowError(f"{script}: it exited with status {stop.code}") from None
    except Exception as error:
        raise NextrowError(_describe_failure(script, error)) from error
    finally:
        for name in names:
            sys.modules.pop(name, None)
    if env.outcome is None:
        cause = "ended before the rows ran out" if made else "never called janestreet.make_env()"
        raise NextrowError(f"{script}: it {cause}, so Kaggle would get no submission")
    return env.outcome


def _describe_failure(script: Path, error: Exception) -> str:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(script)]
    place = f", line {frames[-1].lineno}" if frames else ""
    kind = "" if isinstance(error, NextrowError) else f"{type(error).__name__}: "
    return f"{script}{place}: {kind}{error}"
