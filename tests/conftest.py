import os
import subprocess
import sys
from pathlib import Path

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
