"""Run an exported kernel in a clean process, and hold it against the local replay."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nextrow.data import market
from nextrow.data.prepare import load_data
from nextrow.data.store import DayStore
from nextrow.engine.bundle import Bundle
from nextrow.engine.errors import NextrowError
from nextrow.kaggle.replay import replay, replay_script
from nextrow.kaggle.simulator import Days, rows_of_days

_FRAMEWORKS = ("torch", "tensorflow", "keras", "jax", "lightgbm", "xgboost", "sklearn")
_DAY_ROWS, _MOST_DAY_ROWS = 1000, 20_000


def made_up_rows(bundle: Bundle) -> DayStore:
    """Three synthetic days of the bundle's columns. The first makes the second busy."""
    nodes = bundle.blend.switch.nodes if bundle.blend.switch else []
    limits = [node.settings["most_rows"] + 1 for node in nodes if node.op == "busy_day"]
    sizes = [min(max([_DAY_ROWS, *limits]), _MOST_DAY_ROWS), _DAY_ROWS, _DAY_ROWS]
    days = [market.draw_day(day, size, seed=0, signal=1) for day, size in enumerate(sizes)]
    values, rng = np.concatenate([day.features for day in days]), np.random.default_rng(0)
    columns = {f"feature_{j}": column for j, column in enumerate(values.T)}
    # Other features have unknown scales, so their rows range over many.
    scales = 10 ** rng.uniform(-3, 2, len(values))
    frame = pl.DataFrame(
        {name: columns.get(name, scales * rng.normal(size=len(values))) for name in bundle.features}
    ).with_columns(
        date=np.repeat(np.arange(len(sizes)), sizes),
        weight=np.concatenate([day.weight for day in days]),
    )
    return load_data(frame, features=bundle.features)


def own_rows(bundle: Bundle, store: DayStore, days: Days) -> DayStore:
    """These days of the user's data, by default the last three, as a store of their own."""
    rows = rows_of_days(store, (store.days[-3:][0], store.days[-1]) if days is None else days)
    return load_data(store.to_frame(rows).reset_index(), features=bundle.features)


def rehearse(
    source: str, dataset: Path, bundle: Bundle, store: DayStore, scratch: Path
) -> dict[str, Any]:
    """The kernel's latency and start-up time. Raises unless it acts as the local replay does."""
    script = scratch / "kernel.py"
    script.write_text(source, encoding="utf-8")
    command: list[Any] = [sys.executable, "-P", "-m", __name__, script, store.folder.absolute()]
    environment = os.environ | {"NEXTROW_INPUT": str(dataset)}
    process = subprocess.run(command, cwd=scratch, env=environment, capture_output=True, text=True)
    if process.returncode:
        cause = process.stderr.strip().rpartition("\n")[2]
        raise NextrowError(f"the kernel failed its rehearsal: {cause}")
    result = json.loads((scratch / "result.json").read_bytes())
    local = replay(bundle, store, out=None)
    different = np.flatnonzero(local.action != result.pop("action"))
    if len(different):
        raise NextrowError(
            f"the kernel failed its rehearsal: {len(different)} actions differ from the local "
            f"replay's, the first at ts_id {local.ts_id[different[0]]}"
        )
    return {"n_rows": len(local.action), "n_trades": int(local.action.sum()), **result}


def _play_kernel(script: str, store_folder: str) -> None:
    sys.modules.update(dict.fromkeys(_FRAMEWORKS))  # type: ignore[arg-type]
    outcome = replay_script(script, store_folder, out=None)
    result = {key: outcome.metrics[key] for key in ("latency", "startup_seconds")}
    Path("result.json").write_text(json.dumps({"action": outcome.action.tolist(), **result}))


if __name__ == "__main__":
    _play_kernel(*sys.argv[1:])
