"""Replay a bundle, a `predict` function or somebody's kernel script through a simulator."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from nextrow.datasets.prepare import load_data, open_store
from nextrow.datasets.schema import DataOptions, Schema
from nextrow.datasets.store import DayStore, release
from nextrow.engine.batch_stream import BatchStream
from nextrow.engine.bundle import Bundle, load_bundle
from nextrow.engine.columns import column_key, some_of
from nextrow.engine.errors import NextrowError
from nextrow.engine.serving import endpoint, play
from nextrow.engine.stream import Stream
from nextrow.io.files import PathLike
from nextrow.kaggle import scripts
from nextrow.kaggle.competition import contest_of
from nextrow.kaggle.gateway import Gateway, Predict
from nextrow.kaggle.simulator import Days, Env, rows_of_days
from nextrow.kaggle.submission import Forecast, Outcome, judge, judge_forecast

# True stands for the file that Kaggle would write.
Out = PathLike | Literal[True] | None

_CHUNK_ROWS = 1 << 16


def warmed_stream(bundle: Bundle, store: DayStore, first_row: int) -> Stream:
    """A stream that has seen every row before `first_row`."""
    stream, places = bundle.stream(), store.feature_places(bundle.features)
    for start in range(0, first_row, _CHUNK_ROWS):
        part = slice(start, min(start + _CHUNK_ROWS, first_row))
        stream.warm(store.features[part].take(places, axis=1), store.date[part])
        release(store.features[part])
    return stream


def warmed_batch_stream(bundle: Bundle, store: DayStore, first_row: int) -> BatchStream:
    """Its transforms have seen every day before `first_row`. Its members have learned nothing."""
    stream, places = bundle.batch_stream(), store.feature_places(bundle.features)
    for day in store.each_day(slice(0, first_row)):
        features = store.features[day]
        chosen = features if places == list(range(features.shape[1])) else features[:, places]
        stream.learn(*store.lags(day, bundle.labels))
        stream.warm(chosen, store.date[day.start], *store.keys(day))
        release(features)
    return stream


def replay(
    bundle: Bundle | PathLike,
    data: Any,
    days: Days = None,
    *,
    out: Out = True,
    trust_code: bool = False,
    **options: Any,
) -> Any:
    """Serve a bundle through the simulator of its protocol, warmed on all days before `days`.

    The data is read with the column names that the bundle was trained with. `out` is by default
    `submission.csv`, or for batches `submission.parquet`; None writes nothing.

    Returns
    -------
    Outcome, or for batches Forecast
    """
    bundle = bundle if isinstance(bundle, Bundle) else load_bundle(bundle, trust_code=trust_code)
    like = Schema.parse(bundle.schema, "the bundle's schema")
    store = open_store(data, DataOptions.parse(options, "the data options"), like)
    serve = serve_batches if bundle.is_batched else _serve_rows
    return serve(bundle, store, rows_of_days(store, days), _file(out, store))


def _serve_rows(bundle: Bundle, store: DayStore, rows: slice, out: PathLike | None) -> Outcome:
    env = Env(store, rows, out, quiet=True)
    play(env, bundle.features, warmed_stream(bundle, store, rows.start).step)
    assert env.outcome is not None
    env.outcome.metrics.update(_by_sample(bundle, store, rows, judge, env.outcome.action))
    return env.outcome


def serve_batches(bundle: Bundle, store: DayStore, rows: slice, out: PathLike | None) -> Forecast:
    """Updates begin with the first of these days, as they do in a kernel."""
    wanted, found = ([*map(column_key, names)] for names in (bundle.labels, store.schema.labels))
    if found and (found[0] != wanted[0] or not set(wanted) <= set(found)):
        raise NextrowError(
            f"{store.name}: its labels are read as {some_of(found)}, but the bundle predicts "
            f"{wanted[0]!r} and is shown {some_of(wanted)}; give the file with those column names, "
            "and no --returns"
        )
    stream, parts = warmed_batch_stream(bundle, store, rows.start), []

    def answer(test: pl.DataFrame, lags: pl.DataFrame | None) -> np.ndarray:
        prediction = stream.predict(test, lags)
        parts.append(stream.frozen)
        return prediction

    gateway = Gateway(store, rows, out, labels=bundle.labels)
    forecast = gateway.run(endpoint(answer, bundle.labels[0], pl.DataFrame))
    frozen = np.concatenate(parts)
    answers = [forecast.prediction, frozen] if bundle.updates else [forecast.prediction]
    forecast.metrics.update(
        all_days=judge_forecast(store, np.r_[rows], *answers),
        updates=bundle.updates and bundle.updates.as_json(),
        **_by_sample(bundle, store, rows, judge_forecast, *answers),
    )
    return replace(forecast, frozen=frozen)


def _by_sample(
    bundle: Bundle, store: DayStore, rows: slice, card_of: Any, *answers: np.ndarray
) -> dict[str, Any]:
    if bundle.last_day_seen is None:
        return {}
    fresh = np.flatnonzero(store.date[rows] > bundle.last_day_seen)
    card = card_of(store, rows.start + fresh, *(values[fresh] for values in answers))
    return {"last_day_seen": bundle.last_day_seen, "out_of_sample": card}


def replay_predict(
    predict: Predict,
    data: Any,
    days: Days = None,
    *,
    out: Out = True,
    warm_days: int = 0,
    **options: Any,
) -> Forecast:
    """Call your own `predict(test, lags)` for each time step, as Kaggle would, and score it.

    Parameters
    ----------
    days : str, int, range or (first, last), optional
        Play only these, such as "490-499".
    out : path, optional
        By default, `submission.parquet`. None writes nothing.
    warm_days : int
        Play this many earlier days first, with `is_scored` false.
    """
    store = load_data(data, **options)
    rows = rows_of_days(store, days)
    return Gateway(store, rows, _file(out, store), warm_days=warm_days).run(predict)


def replay_script(
    script: PathLike,
    data: Any,
    days: Days = None,
    *,
    out: Out = True,
    warm_days: int = 1,
    **options: Any,
) -> Any:
    """Run a kernel script as it is, with a simulator as `janestreet` or `kaggle_evaluation`.

    Before chosen `days`, the script is played `warm_days` earlier ones, which are not scored.
    `out` and the result are those of `replay`.
    """
    script = Path(script)
    if not script.is_file():
        raise NextrowError(f"{script}: no such file")
    store = load_data(data, **options)
    rows, file = rows_of_days(store, days), _file(out, store)
    if store.schema.is_batched:
        return scripts.play_batches(script, Gateway(store, rows, file, warm_days=warm_days))
    return scripts.play_rows(script, Env(store, rows, file, warm_days=warm_days, quiet=True))


def _file(out: Out, store: DayStore) -> PathLike | None:
    return contest_of(store.schema.is_batched).submission if out is True else out
