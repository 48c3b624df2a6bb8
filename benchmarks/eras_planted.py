"""Does the era method find what is planted in synthetic tournaments, and do its steps help?

python benchmarks/eras_planted.py [mining] [selection] [steps]
"""

import sys
import tempfile

import numpy as np
import pandas as pd
import polars as pl
from sklearn.metrics import roc_auc_score

from nextrow.studies import eras
from nextrow.studies.eras.mining import mine
from nextrow.studies.eras.panel import TRAIN
from nextrow.studies.eras.selection import likeness
from nextrow.studies.eras.synthetic import PRODUCT, Tournament

WIDE = {"layout": "today", "features": 700, "rows": 1500}


def drawn(**settings):
    """The panel, its training rows, and which of them are shifted."""
    tournament = Tournament(validation_eras=12, **settings)
    frames, shifted = zip(*map(tournament.draw, range(1, tournament.eras + 13)), strict=True)
    panel = eras.read_panel(pl.concat(frames))
    train = panel.labelled(TRAIN)
    return panel, train, np.concatenate(shifted)[train]


def mining():
    for label, n_seeds, settings in (
        ("21 features", 10, {}),
        ("50 features", 10, {"features": 50}),
        ("700 int8 features", 5, WIDE),
        ("21 features, pure noise", 20, {"signal": 0}),
    ):
        found = []
        for seed in range(n_seeds):
            panel, train, _ = drawn(seed=seed, shifted_share=0, **settings)
            found.append(mine(panel.features, panel.target, train, 17).terms)
        print(
            f"  {label}: of {n_seeds} seeds, {sum(PRODUCT in terms for terms in found)} have the "
            f"product, and {sum(map(bool, found))} any term",
            flush=True,
        )


def selection():
    for label, settings in (
        ("21 features", {}),
        ("700 int8 features", WIDE),
        ("21 features, no shift", {"shifted_share": 0}),
    ):
        figures = []
        for seed in range(5):
            panel, train, shifted = drawn(seed=seed, **settings)
            scores = likeness(panel.features, panel.era, train, panel.tournament)
            kept = scores.kept(0.4)
            figures.append({"unshifted rows kept": kept[~shifted].mean()})
            if shifted.any():
                figures[-1]["shifted rows dropped"] = 1 - kept[shifted].mean()
                figures[-1]["AUC"] = roc_auc_score(~shifted, scores.train)
        print(f"  {label}:", pd.DataFrame(figures).mean().round(3).to_dict(), flush=True)


def steps():
    figures = []
    for seed in range(5):
        with tempfile.TemporaryDirectory() as folder:
            run = eras.run(*eras.make_tournament(folder, seed=seed), out=folder)
        figures += [{"step": step["name"], **step["scored"]} for step in run.metrics["steps"]]
    print(pd.DataFrame(figures).groupby("step", sort=False).mean().round(5))


if __name__ == "__main__":
    for part in (mining, selection, steps):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            print(part.__name__)
            part()
