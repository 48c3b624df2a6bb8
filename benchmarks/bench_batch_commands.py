"""The commands on batches, start-up included, at the stand-in's usual size and at ten times that.

The larger data is replayed with the smaller one's bundle; batches_memory.py trains at full size.
"""

import os
import tempfile
from pathlib import Path

from harness import measure_command, print_machine


def measure(label, *words):
    seconds, gigabytes = measure_command(*words)
    print(f"  {label:<22}{seconds:6.1f} s {gigabytes:5.1f} GB", flush=True)


if __name__ == "__main__":
    print_machine()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["NEXTROW_CACHE"] = str(Path(scratch, "cache"))
        run, answers = Path(scratch, "run"), Path(scratch, "submission.parquet")
        for n_rows in (600_000, 6_000_000):
            data = Path(scratch, f"{n_rows}.parquet")
            print(f"{n_rows:,} rows:")
            size = ("--protocol", "batches", "--rows", n_rows)
            measure("data synth", "data", "synth", *size, "--out", data)
            measure("data prepare", "data", "prepare", data)
            if not run.exists():
                measure("run", "run", data, "--preset", "batches", "--out", run)
                measure("kernel", "kernel", run, "--user", "me", "--out", Path(scratch, "kernel"))
            measure("replay of 100 days", "replay", run, data, "--days", "400-", "--out", answers)
            measure("score", "score", answers, data)
