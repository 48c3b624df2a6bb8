"""The stand-in: synthetic data in either competition's layout, with its truth kept aside."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nextrow.datasets.store import DayStore
from nextrow.datasets.synthetic import row_market
from nextrow.engine.errors import NextrowError
from nextrow.io.files import PathLike, cache_folder, creating, replacing, source_digest
from nextrow.io.sources import path_digest
from nextrow.io.writing import check_suffix, write_table
from nextrow.progress import progress

ORIGINAL_ROWS, ORIGINAL_DAYS = 2_390_491, 500
DEFAULT_ROWS_A_DAY = {"rows": 600, "batches": 1200}
DEFAULT_DRIFT = 0.5

_BATCH_ROWS = 50_000
_MOST_ROWS = {"rows": 10 * ORIGINAL_ROWS, "batches": 100_000_000}
_N_PARTITIONS, _MOST_TIMES = 10, 30_000


def make_stand_in(
    out: PathLike,
    *,
    days: int = ORIGINAL_DAYS,
    rows: int | None = None,
    seed: int = 0,
    signal: float = 1.0,
    protocol: str = "rows",
    drift: float | None = None,
) -> Path:
    """Write synthetic data, and beside it each row's true expected return.

    Parameters
    ----------
    out : path
        The name's ending picks CSV (plain or compressed), parquet or feather. For batches, a
        parquet name becomes a folder of partitions.
    days, rows : int
        Up to ten times the original's 500 days and 2,390,491 rows. By default, 600 rows a day.
        Batches have 1,200 a day and up to 100M, rounded to the same number of steps each day.
    seed : int
        Another seed gives another sample of the same market.
    signal : float
        The strength of the planted signal. 0 gives pure noise.
    protocol : {"rows", "batches"}
        The layout of the 2020 competition, or of the 2024 one.
    drift : float
        For batches, the share of the signal that changes over the days: 0.5 by default, 0 for none.
    """
    if protocol not in _MOST_ROWS:
        raise NextrowError(f"protocol is {protocol!r}; it must be rows or batches")
    if drift is not None and protocol == "rows":
        raise NextrowError("drift can be set only with the protocol batches")
    out, rows = Path(out), days * DEFAULT_ROWS_A_DAY[protocol] if rows is None else rows
    drift = DEFAULT_DRIFT if drift is None else drift
    limits = {
        "days": (days, 1, 10 * ORIGINAL_DAYS),
        "rows": (rows, days, _MOST_ROWS[protocol]),
        "seed": (seed, 0, 2**63),
        "signal": (signal, 0, 10),
        "drift": (drift, 0, 1),
    }
    for name, (value, least, most) in limits.items():
        if not least <= value <= most:
            raise NextrowError(f"{name} is {value:,}; it must be from {least:,} to {most:,}")
    check_suffix(out)
    truth: list[np.ndarray] = []
    with replacing(_truth_file(out)) as truth_draft, replacing(out) as draft:
        if protocol == "rows":
            write_table(
                draft, _batches(row_market.day_sizes(rows, days, seed), seed, signal, truth)
            )
        else:
            _write_steps(draft, days, rows, (seed, signal, drift), truth)
        expected = np.concatenate(truth)
        frame = pl.DataFrame({"ts_id": np.arange(len(expected)), "expected_resp": expected})
        frame.write_parquet(truth_draft, metadata={"data_digest": path_digest(draft)})
    return out


def default_stand_in() -> Path:
    """The stand-in at its default size, made once and kept in the cache."""
    folder = cache_folder() / "stand-in" / source_digest("datasets/synthetic")
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with creating(folder) as draft:
            make_stand_in(draft / "stand-in.parquet")
    return folder / "stand-in.parquet"


def expected_returns(data: Any, store: DayStore) -> np.ndarray | None:
    """Each row's true expected `resp`, if `data` is a stand-in just as it was written."""
    planted = "responder_6" if store.schema.in_steps else "resp"
    if not isinstance(data, str | os.PathLike) or store.schema.returns[:1] != (planted,):
        return None
    truth = _truth_file(Path(data))
    try:
        if pl.read_parquet_metadata(truth).get("data_digest") != path_digest(Path(data)):
            return None
    except (OSError, pl.exceptions.PolarsError):
        return None
    return pl.read_parquet(truth)["expected_resp"].to_numpy()[store.ts_id]


def _truth_file(data: Path) -> Path:
    return data.absolute().with_name(f"{data.name}.truth")


def _write_steps(
    out: Path, n_days: int, n_rows: int, draw: tuple[int, float, float], truth: list[np.ndarray]
) -> None:
    from nextrow.datasets.synthetic import batch_market

    listed = batch_market.listings(n_days, draw[0])
    n_times = max(1, round(n_rows / listed.sum()))
    if n_times > _MOST_TIMES:
        raise NextrowError(f"that takes {n_times:,} time steps a day; the limit is {_MOST_TIMES:,}")

    def frames(days: np.ndarray) -> Iterator[pl.DataFrame]:
        n_groups = np.clip(len(days) * n_rows // n_days // _BATCH_ROWS, 1, len(days))
        for group in np.array_split(days, n_groups):
            drawn = [
                batch_market.draw_day(d, listed[d].nonzero()[0], n_times, *draw) for d in group
            ]
            truth.extend(expected for _, expected in drawn)
            yield pl.concat([frame for frame, _ in drawn], rechunk=True)
            report(group[-1] / n_days)

    with progress("Making the stand-in") as report:
        if out.suffix.lower() != ".parquet":
            write_table(out, frames(np.arange(n_days)))
            return
        for i, days in enumerate(np.array_split(np.arange(n_days), min(_N_PARTITIONS, n_days))):
            (out / f"partition_id={i}").mkdir(parents=True)
            write_table(out / f"partition_id={i}" / "part-0.parquet", frames(days))


def _batches(
    sizes: np.ndarray, seed: int, signal: float, truth: list[np.ndarray]
) -> Iterator[pl.DataFrame]:
    starts = np.cumsum(sizes) - sizes
    groups = np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(starts // _BATCH_ROWS)) + 1)
    with progress("Making the stand-in") as report:
        for days in groups:
            drawn = [row_market.draw_day(day, sizes[day], seed, signal) for day in days]
            weight, returns, features, expected = map(np.concatenate, zip(*drawn, strict=True))
            truth.append(expected.astype(np.float32))
            columns = {"date": np.repeat(days, sizes[days]), "weight": weight}
            columns |= zip(row_market.RETURNS, returns.T, strict=True)
            columns |= {f"feature_{j}": values for j, values in enumerate(features.T)}
            columns["ts_id"] = starts[days[0]] + np.arange(len(weight))
            yield pl.DataFrame(columns, nan_to_null=True)
            report(columns["ts_id"][-1] / sizes.sum())
