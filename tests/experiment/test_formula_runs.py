"""From raw columns and formulas to a bundle that takes the raw columns."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import nextrow
from nextrow import NextrowError
from nextrow.engine.lowering import Tables

TREES = {"kind": "lightgbm", "rounds": 30, "learning_rate": 0.3, "min_leaf_rows": 10}
CONFIG = {
    "models": {"trees": TREES, "line": {"kind": "ridge", "transforms": ["standardize"]}},
    "validation": {"n_folds": 1, "gap": 2},
    "online": {"use": "never"},
    "formulas": {"_move": "delta(close)"},
}
FORMULAS = {
    "excess": "_move - cs_mean(_move, weight=size, by=sector)",
    "seen": "revealed(y)",
}


@pytest.fixture(scope="module")
def bars():
    """The label follows a move that float32 would lose, and that no raw column shows."""
    rng = np.random.default_rng(0)
    keys = pd.MultiIndex.from_product(
        [pd.date_range("2024", periods=240, freq="6h"), [*"ABCDEFGH"]]
    )
    frame = keys.to_frame(False, ["at", "coin"]).sample(frac=0.95, random_state=0).sort_index()
    frame["close"] = 60_000 + 1e-3 * rng.normal(size=len(frame))
    frame["sector"] = np.where(frame["coin"] < "E", "old", "new")
    frame["size"] = rng.uniform(1, 2, len(frame))
    move = frame.groupby("coin")["close"].diff()
    sums = frame.assign(a=move * frame["size"], b=frame["size"].where(move.notna()))
    sums = sums.groupby(["at", "sector"])[["a", "b"]].transform("sum")
    return frame.assign(y=1e3 * (move - sums["a"] / sums["b"]) + 0.1 * rng.normal(size=len(frame)))


def run_on(bars, formulas, command=nextrow.run):
    keys = {"day": "at", "symbol": "coin", "weight": "size", "features": "!*", "horizon": 0}
    return command(bars, out="run", target="y", formulas=formulas, config=CONFIG, workers=0, **keys)


def test_the_bundle_computes_the_formulas_once_from_raw_columns(bars):
    run = run_on(bars, FORMULAS)
    assert run.metrics["holdout"]["score"] > 0.9
    bundle = nextrow.load_bundle("run")
    assert {member.model.d_in for member in bundle.members} == {2}
    tables = next(value for value in vars(bundle).values() if isinstance(value, Tables))
    assert len(tables.calls) == 1
    served = bundle.predict(bars)["prediction"][-len(run.holdout) :]
    np.testing.assert_allclose(served, run.holdout["score"], atol=1e-5)


def test_importance_is_of_the_formulas_and_not_of_their_columns(bars):
    found = run_on(bars, FORMULAS, nextrow.importance).metrics["features"]
    assert [feature["name"] for feature in found] == ["excess", "seen"]
    assert found[0]["loss"] > 1 > 0.05 > abs(found[1]["loss"])


def change(frame):
    return frame.select(change=pl.col("close").diff().over("coin"))


def test_a_users_function_passes_parity_and_is_served_on_trust(bars):
    mine = nextrow.own_features(change, columns=["close"], history=1)
    run = run_on(bars, {"seen": "revealed(y)", "mine": mine})
    assert run.metrics["holdout"]["score"] > 0.5
    with pytest.raises(NextrowError, match="trust"):
        nextrow.load_bundle("run")
    served = nextrow.load_bundle("run", trust_code=True).predict(bars)["prediction"]
    np.testing.assert_allclose(served[-len(run.holdout) :], run.holdout["score"], atol=1e-5)


@pytest.mark.parametrize(
    ("formula", "message"),
    [("y", "is a label"), ("sector * 2", "holds text"), ("fwd_5", "named like a label")],
)
def test_no_formula_reads_a_label(bars, formula, message):
    with pytest.raises(NextrowError, match=message):
        run_on(bars.assign(fwd_5=1.0), {"x": formula})
