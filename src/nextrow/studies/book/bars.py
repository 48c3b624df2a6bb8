"""From a file of events to a table of bars."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from nextrow.engine.errors import NextrowError
from nextrow.io.sources import open_table
from nextrow.studies.book.bar_file import BarFile
from nextrow.studies.book.events import Feed
from nextrow.studies.book.features import Features
from nextrow.studies.book.feeds import open_feed
from nextrow.studies.book.rebuild.replay import Replay
from nextrow.studies.book.settings import BarSettings

BARS = "bars.parquet"
_QUOTES = ("time", "best_bid", "best_ask", "is_live")
_FACTS_KEY = b"nextrow.book"


class BarStream:
    """The bars of a feed, as frames. `facts` is whole once they have all been taken."""

    def __init__(self, feed: Feed, settings: BarSettings) -> None:
        self._feed, self._settings, self._replay = feed, settings, Replay(feed, settings)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return map(Features(self._settings), self._replay)

    @property
    def facts(self) -> dict[str, Any]:
        counts = self._replay.counts
        return {
            "layout": self._feed.layout,
            "n_events": counts["applied"],
            "n_snapshots": counts["snapshots"],
            "repairs": self._replay.repairs,
            "settings": self._settings.model_dump(
                mode="json", include=set(BarSettings.model_fields)
            ),
        }

    def write(self, path: Path) -> None:
        """Write a parquet file, holding a few thousand bars at a time. It carries its `facts`."""
        tables = (frame.to_arrow() for frame in self)
        first = next(tables)
        options: dict[str, Any] = {"use_dictionary": False, "write_statistics": ["time"]}
        with pq.ParquetWriter(path, first.schema, compression="lz4", **options) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table)
            writer.add_key_value_metadata({_FACTS_KEY: json.dumps(self.facts)})


class Bars(NamedTuple):
    """`quotes` has each bar's time, best prices and `is_live`. `file` has all columns."""

    quotes: pl.DataFrame
    file: BarFile
    facts: dict[str, Any]
    name: str


def feed_facts(bars: pl.DataFrame, facts: dict[str, Any], name: str) -> dict[str, Any]:
    """What a report says of its feed."""
    span = {"first": str(bars["time"][0]), "last": str(bars["time"][-1]), "n_bars": len(bars)}
    return {"name": name, **span, **facts}


def name_of(source: Any) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "the data frame"


def open_bars(source: Any, settings: BarSettings, folder: Path, **reading: Any) -> Bars:
    """Bars built from events, or those built earlier, with any columns added since."""
    if isinstance(source, str | os.PathLike) and (Path(source) / BARS).is_file():
        source = Path(source) / BARS
    is_typed = not isinstance(source, str | os.PathLike) or Path(source).suffix == ".parquet"
    if not (is_typed and (table := open_table(source)).find("best_bid") and table.find("best_ask")):
        file = BarFile.write(folder, stream := BarStream(open_feed(source, **reading), settings))
        return Bars(_quotes(file), file, stream.facts, name_of(source))
    table.require(["time"])
    names = {found: name for name in _QUOTES if (found := table.find(name))}
    batches = table.batches(dict.fromkeys(table.columns))
    file = BarFile.write(folder, (batch.frame.rename(names) for batch in batches))
    bars = Bars(_quotes(file), file, _stored_facts(source), table.name)
    _check_bars(table, bars.quotes, settings, bars.facts.get("settings", {}))
    return bars


def _quotes(file: BarFile) -> pl.DataFrame:
    names = [name for name in _QUOTES if name in file.schema]
    return pl.concat((frame for _, frame in file.frames(names)), rechunk=True)


def _stored_facts(source: Any) -> dict[str, Any]:
    with suppress(KeyError, TypeError, ValueError, pa.ArrowException):
        return json.loads(pq.read_metadata(os.fspath(source)).metadata[_FACTS_KEY])
    return {}


def _check_bars(table: Any, frame: pl.DataFrame, settings: BarSettings, built_with: Any) -> None:
    asked = settings.model_dump(mode="json", exclude_unset=True)
    if changed := [name for name, value in built_with.items() if asked.get(name, value) != value]:
        raise table.error(f"its bars were built with another {changed[0]}; give the events instead")
    if frame["time"].dtype != pl.Datetime:
        raise table.error(f"it holds {frame['time'].dtype}, and not times", column="time")
    rows, steps = np.arange(len(frame)) + 1, frame["time"].diff().dt.total_milliseconds().to_numpy()
    bar_ms = built_with.get("bar_ms", settings.bar_ms)
    cause = f"bars must be {bar_ms} ms apart, with no gaps; for another length, set bar_ms"
    table.refuse(steps[1:] != bar_ms, rows[1:], "time", cause)
    bid, ask = (
        frame[name].cast(float, strict=False).to_numpy() for name in ("best_bid", "best_ask")
    )
    is_sound = (bid > 0) & (bid <= ask) & (ask < np.inf)
    table.refuse(~is_sound, rows, "best_bid", "it must be above 0, and not above the ask")


def book_at(source: Any, times: Iterable[Any], n_levels: int = 10, **reading: Any) -> Any:
    """The rebuilt book just after each of these times, to set beside an exchange's own.

    Returns a pandas frame of `time, side, level, price, size, n_orders`. The times are in UTC and
    in order. The book is as the feed left it, so while a match is being reported it can be crossed.
    """
    import pandas as pd

    stamps = pd.to_datetime(list(times), utc=True).as_unit("ns").tz_localize(None)
    if not stamps.is_monotonic_increasing:
        raise NextrowError("the times must be in order")
    feed = open_feed(source, **reading)
    replay, waiting = Replay(feed, BarSettings()), list(stamps.asi8[::-1])
    rows: list[tuple[Any, ...]] = []

    def look() -> None:
        time = waiting.pop()
        for side, levels in zip(("bid", "ask"), replay.levels(n_levels), strict=True):
            rows.extend((time, side, k, *level) for k, level in enumerate(levels.tolist()))

    for events in feed.batches:
        clock, start = np.maximum.accumulate(events.time), 0
        while waiting and start < len(clock):
            stop = max(start, int(np.searchsorted(clock, waiting[-1], "right")))
            for _ in replay.apply(events.take(slice(start, stop))):
                pass
            if (start := stop) < len(clock):
                look()
    while waiting:
        look()
    frame = pd.DataFrame(rows, columns=["time", "side", "level", "price", "size", "n_orders"])
    return frame.astype({"time": "M8[ns]", "n_orders": int})
