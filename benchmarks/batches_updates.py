"""What the linear correction does to the hold-out's R², with the batches preset.

    python benchmarks/batches_updates.py FOLDER [FILE ...]

With no file, it draws drifting and steady stand-ins, from seeds that chose nothing. Where the
folds leave a bundle frozen, their best setting is also forced on, to show what it would have done.
Finished jobs in FOLDER are reused.
"""

import sys
from pathlib import Path

import nextrow
from nextrow.report.run_summary import describe_online

SEEDS, DRIFTS = (101, 102), {"drifting": 0.5, "steady": 0.0}


def report(data, out):
    def record(use):
        overrides = {"online.use": use, "online.kinds": ["linear"]}
        return nextrow.run(data, "batches", out, overrides=overrides, protocol="batches").record

    tuned = record("tuned")
    print(f"{out.name}: {describe_online(tuned.online, tuned.holdout.title)}")
    print(f"  => {tuned.holdout.describe()}")
    if not tuned.online.used:
        print(f"  => forced: {record('always').holdout.describe()}")
    sys.stdout.flush()


def main(folder, *files):
    for file in files:
        report(file, Path(folder, Path(file).name.split(".")[0]))
    for seed in () if files else SEEDS:
        for name, drift in DRIFTS.items():
            data = Path(folder, f"{name}-{seed}.parquet")
            nextrow.make_stand_in(data, protocol="batches", drift=drift, seed=seed)
            report(data, data.with_suffix(""))


if __name__ == "__main__":
    main(*sys.argv[1:])
