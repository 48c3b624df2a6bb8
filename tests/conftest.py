import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nextrow

TINY = {
    "seeds": [0, 1],
    "validation.n_folds": 2,
    "models.residual_mlp.width": 24,
    "models.residual_mlp.epochs": 2,
    "models.residual_mlp.batch_size": 256,
    "models.lightgbm.rounds": 15,
    "models.lightgbm.min_leaf_rows": 30,
}


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NEXTROW_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def reference():
    """The folder of real files, which are other people's and not part of the project."""
    folder = os.environ.get("NEXTROW_REFERENCE_DATA")
    if not folder:
        pytest.skip("NEXTROW_REFERENCE_DATA does not name the folder of real reference files")
    return Path(folder)


@pytest.fixture(scope="session")
def tiny():
    """Settings that shrink the quick preset to seconds."""
    return TINY


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "stand-in.parquet"
    return nextrow.make_stand_in(path, days=100, rows=8000, signal=6)


@pytest.fixture
def table(stand_in):
    return pd.read_parquet(stand_in)


@pytest.fixture(scope="session")
def finished_run(stand_in, tmp_path_factory, _own_cache):
    return nextrow.run(stand_in, out=tmp_path_factory.mktemp("run"), overrides=TINY)


@pytest.fixture(scope="session")
def command():
    def run(*words):
        script = Path(sys.executable).with_name("nextrow")
        return subprocess.run([script, *map(str, words)], capture_output=True, text=True)

    return run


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
