import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def narrow(tmp_path_factory):
    """A file of six features. The returns follow feature_1, and feature_2 half as much."""
    rng, n_rows = np.random.default_rng(0), 6000
    features = rng.normal(size=(n_rows, 6))
    resp = 0.01 * (0.2 * features[:, 1] - 0.1 * features[:, 2] + rng.normal(size=n_rows))
    features[rng.random(n_rows) < 0.1, 3] = np.nan
    frame = pd.DataFrame(features, columns=[f"feature_{j}" for j in range(6)])
    frame = frame.assign(date=np.arange(n_rows) // 50, weight=rng.uniform(size=n_rows), resp=resp)
    path = tmp_path_factory.mktemp("narrow") / "narrow.parquet"
    frame.to_parquet(path)
    return path


@pytest.fixture(scope="session")
def trees():
    """A config of small LightGBM models, each with these changes."""

    def config(seeds=(0,), **families):
        base = {"kind": "lightgbm", "rounds": 20, "min_leaf_rows": 50, "feature_share": 1.0}
        models = {name: base | changes for name, changes in (families or {"trees": {}}).items()}
        return {"seeds": seeds, "models": models}

    return config
