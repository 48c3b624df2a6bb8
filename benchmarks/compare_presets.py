"""Presets against each other on a hold-out, over three seeds that chose nothing.

    python benchmarks/compare_presets.py FOLDER DATA [PRESET ...]

DATA is a file, or "friedman" or "steps" for a synthetic signal that no preset was built around.
Each day's figure is averaged over the seeds. Differences from the first preset have 95% intervals
over the days. Finished runs in FOLDER are reused.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from paired import daily_auc, with_interval

import nextrow
from nextrow.metrics.utility import daily_profit

SEED_SETS = ([101, 102, 103], [201, 202, 203], [301, 302, 303])
# The published batches of 4,096 and 8,192 make too few steps on files of this size, so the two
# rebuilt solutions get the schedule that our own nets use.
SCHEDULE = {
    "models.*.epochs": 6, "models.*.batch_size": 1024, "models.*_*.patience": 2,
    "models.*_*.learning_rate": 0.002,
}  # fmt: skip
# Where a refit is served, the folds only choose its length, and one long fold does that.
ONE_FOLD = {"validation.n_folds": 1}
SETTINGS = {
    "best": ONE_FOLD,
    "quick": ONE_FOLD,
    "winner": ONE_FOLD | SCHEDULE,
    "semper-augustus": SCHEDULE | {"models.*.restart_epochs": 6, "models.*.fine_tuning.every": 3},
    "plain-lightgbm": None,
}


def foreign_signal(name, n_rows=100_000):
    from sklearn.datasets import make_friedman1
    from sklearn.tree import ExtraTreeRegressor

    rng = np.random.default_rng(0)
    features, signal = make_friedman1(n_rows, 20, random_state=0)
    if name == "steps":
        tree = ExtraTreeRegressor(max_leaf_nodes=24, random_state=0)
        signal = tree.fit(features[:200], rng.normal(size=200)).predict(features)
    resp = 0.15 * (signal - signal.mean()) / signal.std() + rng.standard_t(4, n_rows)
    frame = pd.DataFrame(features).add_prefix("feature_")
    return frame.assign(date=np.arange(n_rows) // 250, weight=1.0, resp=resp / 100)


def plain_lightgbm(store, n_holdout, seed):
    """Its defaults, on the sign of resp, behind the same gap."""
    import lightgbm

    train = np.flatnonzero((store.date <= store.days[-n_holdout - 11]) & (store.weight > 0))
    model = lightgbm.LGBMClassifier(random_state=seed, verbosity=-1)
    model.fit(store.features[train], store.resp[train] > 0)
    rows = store.rows(store.days[-n_holdout], store.days[-1])
    frame = store.to_frame(rows).assign(score=model.predict_proba(store.features[rows])[:, 1])
    return frame.assign(action=frame["score"] >= 0.5)


def holdout(folder, data, preset, seeds):
    store, out = nextrow.load_data(data), folder / f"{preset}-{seeds[0]}"
    n_holdout = round(len(store.days) / 5)
    if SETTINGS[preset] is None:
        return plain_lightgbm(store, n_holdout, seeds[0])
    if not (out / "metrics.json").exists():
        settings = SETTINGS[preset] | {"seeds": seeds, "validation.holdout_days": n_holdout}
        nextrow.run(data, preset, out, overrides=settings)
    return nextrow.load_run(out).holdout


def compare(folder, name, *presets):
    data, first = foreign_signal(name) if name in ("friedman", "steps") else name, None
    print(f"{Path(name).name}: preset, utility of each seed, AUC, then the first preset's lead")
    for preset in presets or SETTINGS:
        frames = [holdout(Path(folder, Path(name).name), data, preset, s) for s in SEED_SETS]
        trades = [[frame[c] for c in ("date", "weight", "resp", "action")] for frame in frames]
        auc = np.mean([daily_auc(frame) for frame in frames], axis=0)
        profit = np.mean([daily_profit(*columns) for columns in trades], axis=0)
        cells = [
            preset,
            " ".join(f"{nextrow.utility(*c):.1f}" for c in trades),
            f"{auc.mean():.4f}",
        ]
        if first:
            cells.append("AUC x 1000 " + with_interval(first[0] - auc, 1000))
            cells.append("profit " + with_interval(first[1] - profit, len(profit)))
        first = first or (auc, profit)
        print(" | ".join(cells), flush=True)


if __name__ == "__main__":
    compare(*sys.argv[1:])
