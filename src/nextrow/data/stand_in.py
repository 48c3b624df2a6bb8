"""The stand-in: synthetic data in the competition's layout, with its truth kept aside."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nextrow.data import market
from nextrow.data.store import DayStore
from nextrow.data.writing import check_suffix, write_table
from nextrow.engine.errors import NextrowError
from nextrow.files import PathLike, cache_folder, creating, digest, replacing, source_digest
from nextrow.progress import progress

ORIGINAL_ROWS, ORIGINAL_DAYS = 2_390_491, 500
DEFAULT_ROWS_A_DAY = 600

_BATCH_ROWS = 50_000


def make_stand_in(
    out: PathLike,
    *,
    days: int = ORIGINAL_DAYS,
    rows: int | None = None,
    seed: int = 0,
    signal: float = 1.0,
) -> Path:
    """Write synthetic data, and beside it each row's true expected return.

    Parameters
    ----------
    out : path
        The name's ending picks CSV (plain or compressed), parquet or feather.
    days, rows : int
        Up to ten times the original's 500 days and 2,390,491 rows. By default, 600 rows a day.
    seed : int
        Another seed gives another sample of the same market.
    signal : float
        The strength of the planted signal. 0 gives pure noise.
    """
    out, rows = Path(out), days * DEFAULT_ROWS_A_DAY if rows is None else rows
    limits = {
        "days": (days, 1, 10 * ORIGINAL_DAYS),
        "rows": (rows, days, 10 * ORIGINAL_ROWS),
        "seed": (seed, 0, 2**63),
        "signal": (signal, 0, 10),
    }
    for name, (value, least, most) in limits.items():
        if not least <= value <= most:
            raise NextrowError(f"{name} is {value:,}; it must be from {least:,} to {most:,}")
    check_suffix(out)
    truth: list[np.ndarray] = []
    with replacing(_truth_file(out)) as truth_draft, replacing(out) as draft:
        write_table(draft, _batches(market.day_sizes(rows, days, seed), seed, signal, truth))
        frame = pl.DataFrame({"ts_id": np.arange(rows), "expected_resp": np.concatenate(truth)})
        frame.write_parquet(truth_draft, metadata={"data_digest": digest(draft)})
    return out


def default_stand_in() -> Path:
    """The stand-in at its default size, made once and kept in the cache."""
    folder = cache_folder() / "stand-in" / source_digest("data")
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with creating(folder) as draft:
            make_stand_in(draft / "stand-in.parquet")
    return folder / "stand-in.parquet"


def expected_returns(data: Any, store: DayStore) -> np.ndarray | None:
    """Each row's true expected `resp`, if `data` is a stand-in just as it was written."""
    if not isinstance(data, str | os.PathLike) or store.schema.returns[:1] != ("resp",):
        return None
    truth = _truth_file(Path(data))
    try:
        if pl.read_parquet_metadata(truth).get("data_digest") != digest(Path(data)):
            return None
    except (OSError, pl.exceptions.PolarsError):
        return None
    return pl.read_parquet(truth)["expected_resp"].to_numpy()[store.ts_id]


def _truth_file(data: Path) -> Path:
    return data.with_name(f"{data.name}.truth")


def _batches(
    sizes: np.ndarray, seed: int, signal: float, truth: list[np.ndarray]
) -> Iterator[pl.DataFrame]:
    starts = np.cumsum(sizes) - sizes
    groups = np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(starts // _BATCH_ROWS)) + 1)
    with progress("Making the stand-in") as report:
        for days in groups:
            drawn = [market.draw_day(day, sizes[day], seed, signal) for day in days]
            weight, returns, features, expected = map(np.concatenate, zip(*drawn, strict=True))
            truth.append(expected.astype(np.float32))
            columns = {"date": np.repeat(days, sizes[days]), "weight": weight}
            columns |= zip(market.RETURNS, returns.T, strict=True)
            columns |= {f"feature_{j}": values for j, values in enumerate(features.T)}
            columns["ts_id"] = starts[days[0]] + np.arange(len(weight))
            yield pl.DataFrame(columns, nan_to_null=True)
            report(columns["ts_id"][-1] / sizes.sum())
