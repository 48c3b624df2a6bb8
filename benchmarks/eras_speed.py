"""Adversarial selection beside scikit-learn's neighbours, at the size of the 2017 data."""

import numpy as np
from harness import best_seconds, print_machine, print_ratio
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nextrow.studies.eras.selection import likeness

N_TRAIN, N_TOURNAMENT, N_FEATURES, N_FOLDS = 108_000, 45_000, 21, 5
# What `likeness` takes of each class at this size, and how many tournament rows it scores.
N_VOTERS, N_MEASURED = 4424, 5000

rng = np.random.default_rng(0)
features = rng.standard_normal((N_TRAIN + N_TOURNAMENT, N_FEATURES), np.float32)
era = np.arange(len(features)) // 1125
train, tournament = np.split(np.arange(len(features)), [N_TRAIN])


def with_scikit_learn():
    scored = np.concatenate([train, rng.choice(tournament, N_MEASURED, replace=False)])
    for fold in range(N_FOLDS):
        sides = (side[era[side] % N_FOLDS != fold] for side in (train, tournament))
        voters = np.concatenate([rng.choice(side, N_VOTERS, replace=False) for side in sides])
        model = make_pipeline(StandardScaler(), KNeighborsClassifier(100))
        model.fit(features[voters], voters >= N_TRAIN)
        model.predict_proba(features[scored[era[scored] % N_FOLDS == fold]])


print_machine()
seconds = best_seconds(
    {
        "nextrow": lambda: likeness(features, era, train, tournament),
        "scikit-learn": with_scikit_learn,
    },
    n_turns=3,
)
for name, value in seconds.items():
    print(f"  {name:<16}{value:6.2f} s")
print_ratio("against scikit-learn", seconds["scikit-learn"] / seconds["nextrow"])
