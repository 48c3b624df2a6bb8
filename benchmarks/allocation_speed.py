"""Time `nextrow allocate` whole, as the panel grows, and the exact allocation beside linprog.

Usage: python benchmarks/allocation_speed.py [TRAIN TEST]
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import best_seconds, print_machine, print_ratio, seconds_of
from scipy.optimize import linprog

from nextrow.studies.allocation import Limits, best_allocation, make_contest


def time_command(label, folder, *arguments):
    command = [Path(sys.executable).with_name("nextrow"), "allocate", *arguments, "--out", folder]
    seconds = seconds_of(lambda: subprocess.run(command, check=True, capture_output=True))
    megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"  {label:<36}{seconds:6.1f} s; the largest process so far, {megabytes:.0f} MB")


def time_commands(folder, files):
    for times in (1, 10):
        paths = folder / "train.csv", folder / "test.csv"
        for frame, path in zip(make_contest(180 * times), paths, strict=False):
            frame.to_csv(path, index=False)
        budget = f"--budget={50_000 * times}"
        time_command(f"synthetic, {180 * times} entities", folder, *paths, budget)
    if files:
        time_command("the given files", folder, *files)
        time_command("the given files, with --look-ahead", folder, *files, "--look-ahead")


def time_solvers(n=890):
    rng = np.random.default_rng(0)
    gains, limits = rng.random(n), Limits(50_000, 100, 5_000, np.arange(n) < 66)
    rows, ends = [np.ones(n), -1.0 * limits.protected], [limits.budget, -limits.floor]
    solvers = {
        "ours": lambda: best_allocation(gains, limits),
        "linprog": lambda: linprog(-gains, rows, ends, bounds=(0, limits.cap)).x,
    }
    np.testing.assert_allclose(*(solve() for solve in solvers.values()), atol=1e-7)
    seconds = best_seconds(solvers, n_turns=20)
    print(*(f"  {name}: {1e6 * s:.0f} µs for {n} rows" for name, s in seconds.items()), sep="\n")
    print_ratio("the exact allocation against linprog", seconds["linprog"] / seconds["ours"])


if __name__ == "__main__":
    print_machine()
    with tempfile.TemporaryDirectory() as scratch:
        time_commands(Path(scratch), sys.argv[1:])
    time_solvers()
