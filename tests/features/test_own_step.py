import math

import numba
import numpy as np
import pandas as pd
import pytest

import nextrow
from nextrow import NextrowError
from nextrow.features.pipeline import fit_pipeline, transformed

RATE = 0.25
TABLE = np.ones(3)


@numba.njit
def moved(old, new):
    return old + RATE * (new - old)


@numba.njit(cache=False)
def smooth(row: np.ndarray, day, state, out):
    if not math.isnan(row[0]):
        state[0] = moved(state[0], row[0])
    out[0], out[1] = state[0], np.float64(day)


STEP = nextrow.own_step(smooth, columns=["feature_39"], outputs=["smooth", "today"], n_state=1)


def outputs(step, stand_in):
    store, rows = nextrow.load_data(stand_in), np.arange(500)
    return transformed(fit_pipeline([step], store, rows).program, store, rows)


def test_its_state_carries_from_row_to_row(stand_in, table):
    wanted = table["feature_39"][:501].shift(fill_value=0).ewm(alpha=RATE, adjust=False).mean()[1:]
    np.testing.assert_allclose(
        outputs(STEP, stand_in)[:, -2:], np.c_[wanted, table["date"][:500]], atol=1e-6
    )


def test_each_symbol_has_its_own_state():
    rng = np.random.default_rng(0)
    keys = [(d, t, s) for d in range(5) for t in range(9) for s in rng.permutation(6)[:4]]
    frame = pd.DataFrame(keys, columns=["date_id", "time_id", "symbol_id"]).assign(weight=1.0)
    frame["feature_39"], frame["responder_6"] = rng.normal(size=(2, len(frame)))
    store, rows = nextrow.load_data(frame), np.arange(len(frame))
    found = transformed(fit_pipeline([STEP], store, rows).program, store, rows)[:, -2]
    for _, own in frame.groupby("symbol_id")["feature_39"]:
        wanted = pd.Series([0, *own]).ewm(alpha=RATE, adjust=False).mean()[1:]
        np.testing.assert_allclose(found[own.index], wanted, atol=1e-6)


def test_its_bundle_runs_only_when_trusted(stand_in, command):
    trees = {"kind": "lightgbm", "rounds": 5, "min_leaf_rows": 30, "transforms": [STEP]}
    run = nextrow.run(stand_in, out="run", config={"models": {"trees": trees}})
    with pytest.raises(NextrowError, match="holds Python source"):
        nextrow.load_bundle("run")
    assert "--trust-code" in command("replay", "run", stand_in).stderr
    assert command("replay", "run", stand_in, "--days", "80-", "--trust-code").returncode == 0
    np.testing.assert_array_equal(
        nextrow.score("submission.csv", stand_in).action, run.holdout["action"]
    )


def test_faults_are_named(stand_in):
    def overruns(row, day, state, out):
        out[1] = row[0]

    def needs_an_array(row, day, state, out):
        out[0] = TABLE[0]

    options = {"columns": ["feature_1"], "outputs": ["x"]}
    with pytest.raises(NextrowError, match="your own step raised an error on a row of day 0"):
        outputs(nextrow.own_step(overruns, **options), stand_in)
    with pytest.raises(NextrowError, match="uses 'TABLE', a ndarray"):
        nextrow.own_step(needs_an_array, **options)
