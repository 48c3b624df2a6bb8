"""A synthetic panel in the contest's layout."""

import numpy as np
import pandas as pd

_N_PERIODS, _N_SHARED, _N_FEATURES = 27, 9, 6


def make_contest(
    n_entities: int = 180, seed: int = 0
) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    """A training frame, a test frame, and the test rows' true targets.

    Each entity has hidden traits, which its features show with noise and gaps. In each period a
    shock moves entities by their traits and level, and the last feature pushes each on its own.
    An entity's test rows are one run of late periods, and half of the entities have a row in the
    last period, which has no labels. With fewer than 180 entities, lower the budget to match.
    """
    rng, shape = np.random.default_rng(seed), (_N_PERIODS, n_entities)
    traits, level = rng.normal(size=(3, n_entities)), rng.gamma(2, 0.3, n_entities)
    exposures = np.vstack([np.ones(n_entities), 2 * level, traits])
    sizes = np.where(np.arange(_N_PERIODS) % 4 == 1, 0.05, 0.012)[:, None]
    push = rng.normal(size=shape)
    steps = sizes * (rng.normal(size=(_N_PERIODS, len(exposures))) @ exposures)
    steps += 0.015 * push + 0.01 * rng.standard_t(4, shape)
    target = 0.04 * np.exp(level + steps.cumsum(axis=0))

    shown = traits.T @ rng.normal(size=(3, _N_FEATURES - 1))
    features = np.dstack([shown + rng.normal(size=(*shape, _N_FEATURES - 1)), push])
    features[rng.random(features.shape) < 0.3] = np.nan
    period, entity = np.indices(shape)
    n_test = rng.integers(1, _N_SHARED, n_entities)
    start = _N_PERIODS - 1 - rng.integers(n_test, _N_SHARED + 1)
    is_last = period == _N_PERIODS - 1
    is_test = ((period >= start) & (period < start + n_test)) | (is_last & (entity % 2 == 0))
    frame = pd.DataFrame(
        {
            "galactic year": 990_000 + 1_003 * period.ravel(),
            "galaxy": [f"Galaxy {number:03}" for number in entity.ravel()],
            "existence expectancy index": (0.72 + 0.2 * level + rng.normal(0, 0.08, shape)).ravel(),
            **{f"indicator {j + 1}": features[..., j].ravel() for j in range(_N_FEATURES)},
            "y": target.ravel(),
        }
    )
    train, test = (
        frame[rows.ravel()].reset_index(drop=True) for rows in (~is_test & ~is_last, is_test)
    )
    return train, test.drop(columns="y"), test["y"].to_numpy()
