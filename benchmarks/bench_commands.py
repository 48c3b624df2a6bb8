"""Each command whole, start-up included, at a usual size and at ten times that.

The data is synthetic. Training on rows and batches is cut short, so that the figures show how the
rest grows; the studies have their defaults. The memory is the peak of all a command's processes
together. Name some groups, such as `book`, to run only those.
"""

import os
import shlex
import sys
import tempfile
from pathlib import Path

from harness import measure_command, print_machine

from nextrow.studies.allocation import make_contest

SHORT = "--set 'seeds=[0]' --set models.residual_mlp.epochs=1 --set models.lightgbm.rounds=20"
TREES = "--set models.residual_mlp=none --set models.lightgbm.rounds=20"


def rows(times, _):
    yield "data synth, 300,000 rows", f"data synth --rows {300_000 * times} --out t.parquet"
    yield "data prepare", "data prepare t.parquet"
    yield "run", f"run t.parquet {SHORT} --out run"
    yield "replay, 100 days", "replay run t.parquet --days 400-"
    yield "score", "score submission.csv t.parquet"
    yield "kernel", "kernel run --user someone --data t.parquet --out kernel"
    yield "runs", "runs run"
    yield "select", "select run --out selected"
    yield "tune, 2 trials", f"tune t.parquet {TREES} --trials 2 --vary l2=1..10"
    yield "audit", f"audit t.parquet {SHORT}"
    yield "importance", f"importance t.parquet {SHORT} --repeats 1"


def batches(times, _):
    size = f"--protocol batches --rows {600_000 * times}"
    yield "data synth, 600,000 rows in batches", f"data synth {size} --out b.parquet"
    yield "data prepare, on batches", "data prepare b.parquet"
    yield "run, on batches", f"run b.parquet {SHORT} --out run"
    yield "replay, 100 days of batches", "replay run b.parquet --days 400-"
    yield "score, on batches", "score submission.parquet b.parquet"
    yield "kernel, for batches", "kernel run --user someone --data b.parquet --out kernel"


def eras(times, _):
    yield "eras synth, 1,000 rows an era", f"eras synth --rows {1000 * times} --out e"
    yield "eras run", "eras run e/train.csv e/tournament.csv --out run"
    yield "eras check", "eras check run/submission.csv e/tournament.csv --train e/train.csv"


def book(times, _):
    yield "book synth, 12 hours", f"book synth --hours {12 * times} --out events.csv"
    yield "book features", "book features events.csv --out bars"
    yield "book backtest", "book backtest events.csv"
    yield "book search, 5 trials", "book search bars --trials 5"


def trader(times, _):
    yield "trader synth, 60,000 trades", f"trader synth --trades {60_000 * times} --out tape.csv"
    yield "trader train", "trader train tape.csv --out agent"
    yield "trader recommend", "trader recommend agent tape.csv"


def allocation(times, folder):
    for frame, name in zip(make_contest(180 * times), ("train.csv", "test.csv"), strict=False):
        frame.to_csv(folder / name, index=False)
    yield "allocate, 180 entities", f"allocate train.csv test.csv --budget {50_000 * times}"


def measure(group, times):
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "env": os.environ | {"NEXTROW_CACHE": f"{folder}/cache"}}
        return {
            label: "{:.1f} s, {:.2f} GB".format(*measure_command(*shlex.split(line), **options))
            for label, line in group(times, Path(folder))
        }


if __name__ == "__main__":
    print_machine()
    print(f"  {'':<40}{'usual':>20}{'ten times':>20}")
    print(f"  {'--help':<40}{min(measure_command('--help')[0] for _ in range(5)):>18.2f} s")
    for group in (rows, batches, eras, book, trader, allocation):
        if group.__name__ in sys.argv[1:] or not sys.argv[1:]:
            usual, large = measure(group, 1), measure(group, 10)
            for label in usual:
                print(f"  {label:<40}{usual[label]:>20}{large[label]:>20}", flush=True)
