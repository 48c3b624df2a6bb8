"""Does the agent trade a planted trend, and stay flat on a random walk?

python benchmarks/trader_planted.py [trend] [walk]

The default settings were chosen on the tapes of seeds 100 to 102, and not on these.
"""

import sys
import tempfile

import numpy as np
import pandas as pd

from nextrow.studies import trader

SEEDS = range(5)
RIVALS = ["momentum", "mean_reversion", "sb3_ppo"]


def study(seed, settings, **planted):
    with tempfile.TemporaryDirectory() as folder:
        tape = trader.synthetic_tape(seed=seed, **planted)
        return trader.train(tape, folder, overrides={"seeds": [seed]} | settings).metrics


def table(runs, figure):
    rows = [{name: each.get(figure) for name, each in run["strategies"].items()} for run in runs]
    frame = pd.DataFrame(rows, SEEDS, dtype=float).dropna(axis=1)
    print(f"{figure} by tape\n{frame.round(1).to_string()}", flush=True)
    return frame


def trend():
    """Each tape with each training seed, since a tape's luck matters more than a seed's."""
    runs = [study(tape, {"seeds": list(SEEDS)}) for tape in SEEDS]
    table(runs, "pnl")
    for tape, run in zip(SEEDS, runs, strict=True):
        by_seed = {name: np.array(each["pnl_by_seed"]) for name, each in run["strategies"].items()}
        wins = [by_seed["transformer_ppo"] > by_seed[name] for name in RIVALS]
        counts = ", ".join(f"{name} {won.sum()}" for name, won in zip(RIVALS, wins, strict=True))
        print(f"  => tape {tape}: ahead of all on {np.all(wins, axis=0).sum()} seeds ({counts})")


def walk():
    runs = [study(seed, {"sb3.enabled": False}, trend=0) for seed in SEEDS]
    for figure in ("pnl", "n_orders", "mean_position"):
        table(runs, figure)


if __name__ == "__main__":
    for part in (trend, walk):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            print(part.__name__)
            part()
