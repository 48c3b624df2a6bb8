"""Run an exported kernel in a clean process, and hold it against the local replay."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from itertools import accumulate, chain, repeat
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import polars as pl

from nextrow.datasets.prepare import load_data
from nextrow.datasets.store import DayStore
from nextrow.datasets.synthetic import row_market
from nextrow.engine.bundle import Bundle
from nextrow.engine.columns import DATE_ID, ROW_ID, column_key
from nextrow.engine.errors import NextrowError
from nextrow.kaggle.competition import Contest
from nextrow.kaggle.replay import replay, replay_script
from nextrow.kaggle.simulator import Days, rows_of_days
from nextrow.kaggle.submission import Forecast, Outcome
from nextrow.kaggle.timing import require_in_time

_FRAMEWORKS = ("torch", "tensorflow", "keras", "jax", "lightgbm", "xgboost", "sklearn")
_DAY_ROWS, _MOST_DAY_ROWS = 1000, 20_000
_DAY_STEPS, _TOLERANCE = 200, 1e-4


def made_up_rows(bundle: Bundle) -> DayStore:
    """Three synthetic days of the bundle's columns."""
    frame, rng = (
        _made_up_steps() if bundle.is_batched else _made_up_days(bundle),
        np.random.default_rng(0),
    )
    # Other features have unknown scales, so their rows range over many.
    scales = 10 ** rng.uniform(-3, 2, len(frame))
    unknown = [name for name in bundle.features if name not in frame]
    return _as_store(
        bundle,
        frame.with_columns(pl.Series(n, scales * rng.normal(size=len(frame))) for n in unknown),
    )


def _made_up_steps() -> pl.DataFrame:
    """A symbol is added each day."""
    from nextrow.datasets.synthetic import batch_market

    days = [
        batch_market.draw_day(day, np.arange(37 + day), _DAY_STEPS, seed=0, signal=1, drift=0)[0]
        for day in range(3)
    ]
    return pl.concat(days).rename({DATE_ID: "date"})


def _made_up_days(bundle: Bundle) -> pl.DataFrame:
    """The first makes the second busy."""
    nodes = bundle.blend.switch.nodes if bundle.blend.switch else []
    limits = [node.settings["most_rows"] + 1 for node in nodes if node.op == "busy_day"]
    sizes = [min(max([_DAY_ROWS, *limits]), _MOST_DAY_ROWS), _DAY_ROWS, _DAY_ROWS]
    days = [row_market.draw_day(day, size, seed=0, signal=1) for day, size in enumerate(sizes)]
    values = np.concatenate([day.features for day in days])
    return pl.DataFrame({f"feature_{j}": column for j, column in enumerate(values.T)}).with_columns(
        date=np.repeat(np.arange(len(sizes)), sizes),
        weight=np.concatenate([day.weight for day in days]),
    )


def own_rows(bundle: Bundle, store: DayStore, days: Days) -> DayStore:
    """These days of the user's data, by default the last three, as a store of their own."""
    rows = rows_of_days(store, (store.days[-3:][0], store.days[-1]) if days is None else days)
    return _as_store(bundle, pl.from_pandas(store.to_frame(rows).reset_index()))


def _as_store(bundle: Bundle, frame: pl.DataFrame) -> DayStore:
    if not bundle.is_batched:
        return load_data(frame, features=bundle.features, protocol="rows")
    # Labels that the rows lack are made up, so that the updates are rehearsed too.
    rng, keys = np.random.default_rng(1), set(map(column_key, frame.columns))
    lacking = [name for name in bundle.labels if column_key(name) not in keys]
    frame = frame.with_columns(pl.Series(name, rng.normal(size=len(frame))) for name in lacking)
    return load_data(frame, features=bundle.features, returns=bundle.labels, protocol="batches")


def rehearse(
    source_for: Callable[[Contest], str],
    contest: Contest,
    dataset: Path,
    bundle: Bundle,
    store: DayStore,
    scratch: Path,
) -> tuple[dict[str, Any], float]:
    """The kernel's figures and hours. Raises unless it acts as the local replay does, in time."""
    (scratch / "kernel.py").write_text(source_for(contest), encoding="utf-8")
    hurried = contest._replace(n_rows=len(store), limit_hours=1)
    (scratch / "hurried.py").write_text(source_for(hurried), encoding="utf-8")
    local = replay(bundle, store, out=None)
    n_steps = len(local.seconds) if bundle.is_batched else len(store)
    _run_child(scratch, dataset, store.folder.absolute(), str(n_steps))
    result = json.loads((scratch / "result.json").read_bytes())
    hours = require_in_time(result["latency"], result["startup_seconds"], contest)
    (ids, wanted), found = _answers(local), result.pop("answers")
    # The updates' sums may be shared among threads in another way.
    tolerance = _TOLERANCE * np.abs(wanted).max() * bundle.is_batched
    different = np.flatnonzero(np.abs(wanted - found) > tolerance)
    if len(different):
        what, key = ("predictions", ROW_ID) if bundle.is_batched else ("actions", "ts_id")
        raise NextrowError(
            f"the kernel failed its rehearsal: {len(different)} {what} differ from the local "
            f"replay's, the first at {key} {ids[different[0]]}"
        )
    trades = {} if bundle.is_batched else {"n_trades": int(wanted.sum())}
    return {"n_rows": len(wanted), **trades, **result}, hours


def _run_child(scratch: Path, dataset: Path, *arguments: Any) -> None:
    command = [sys.executable, "-P", "-m", __name__, *arguments]
    environment = os.environ | {"NEXTROW_INPUT": str(dataset), "TMPDIR": str(scratch)}
    # The child ends when this pipe does, and so never outlives a parent that is killed.
    lifeline, held = os.pipe()
    with os.fdopen(lifeline) as stdin, os.fdopen(held, "w"):
        process = subprocess.run(
            command, cwd=scratch, env=environment, stdin=stdin, capture_output=True, text=True
        )
    if process.returncode:
        cause = process.stderr.strip().rpartition("\n")[2]
        raise NextrowError(f"the kernel failed its rehearsal: {cause}")


def _answers(outcome: Outcome | Forecast) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(outcome, Forecast):
        return outcome.row_id, outcome.prediction
    return outcome.ts_id, outcome.action


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def _play_kernel(store_folder: str, n_steps: str) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    sys.modules.update(dict.fromkeys(_FRAMEWORKS))  # type: ignore[arg-type]
    outcome = replay_script("kernel.py", store_folder, out=None)
    # A clock on which the first fifth of the steps would take twice the limit, and the rest little.
    tick = 3600 / int(n_steps)
    ticks = chain(repeat(tick, 2 * int(n_steps) // 5), repeat(tick / 20))
    with patch("time.monotonic", accumulate(ticks).__next__):
        replay_script("hurried.py", store_folder, out=None)
    result = {key: outcome.metrics[key] for key in ("latency", "startup_seconds")}
    Path("result.json").write_text(json.dumps({"answers": _answers(outcome)[1].tolist(), **result}))


if __name__ == "__main__":
    _play_kernel(*sys.argv[1:])
