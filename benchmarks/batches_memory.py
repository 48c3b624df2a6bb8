"""Prepare synthetic batches of the 2024 competition's size, and train one net for an epoch.

    python benchmarks/batches_memory.py [ROWS]

47M rows need 40 GB of free disk under data/. All files are deleted afterwards.
"""

import json
import os
import shutil
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import psutil
from harness import measure_command, print_machine

# One fold, whose net is served, so that nearly all rows are trained on, and just once.
SETTINGS = """models.lightgbm=none models.residual_mlp.epochs=1 serve=folds validation.n_folds=1
validation.gap=1 validation.stop_share=0.005 validation.valid_days=15 validation.holdout_days=15"""


def private_bytes():
    """Of the child processes: all but mapped files, whose pages the system can take back."""
    sizes = [child.memory_info() for child in psutil.Process().children(recursive=True)]
    return sum(size.rss - getattr(size, "shared", 0) for size in sizes)


def measure(label, *words):
    peaks, done = [0], threading.Event()

    def watch():
        while not done.wait(0.1):
            with suppress(psutil.Error):
                peaks.append(private_bytes())

    threading.Thread(target=watch, daemon=True).start()
    seconds, peak = measure_command(*words)
    done.set()
    print(
        f"  {label}: {seconds:.0f} s, {max(peaks) / 1e9:.1f} GB private, "
        f"{peak:.1f} GB with mapped files",
        flush=True,
    )


def main(n_rows=47_000_000):
    print_machine()
    with tempfile.TemporaryDirectory(dir="data") as scratch:
        data, cache, out = (Path(scratch, name) for name in ("train.parquet", "cache", "run"))
        os.environ["NEXTROW_CACHE"] = str(cache)
        size = ("--days", 1699, "--rows", n_rows)
        measure("synth", "data", "synth", "--protocol", "batches", *size, "--out", data)
        measure("prepare", "data", "prepare", data)
        shutil.rmtree(data)
        (store,) = (cache / "stores").glob("[!.]*")
        measure("run", "run", store, "--out", out, *(f"--set={s}" for s in SETTINGS.split()))
        metrics = json.loads((out / "metrics.json").read_bytes())
    (net,), card = metrics["members"], metrics["holdout"]
    print(
        f"  => of {metrics['data']['n_rows']:,} rows, the net trained on {net['n_rows']:,}; its "
        f"job took {net['seconds']:.0f} s. Hold-out R² {card['r2']:.4f}"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
