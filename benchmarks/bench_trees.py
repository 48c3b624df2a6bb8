"""One row through boosted trees, against each library's own fastest call, on one thread."""

import ctypes

import catboost
import lightgbm
import numpy as np
import xgboost
from harness import best_seconds, print_latencies, print_machine, print_ratio, row_latencies
from lightgbm.basic import _LIB, _safe_call

import nextrow
from nextrow.datasets.synthetic import row_market


def single_row_fast(booster):
    """LightGBM's C call for one row, with its arguments made ready beforehand."""
    row, out, config = np.zeros(booster.num_feature(), np.float32), np.zeros(1), ctypes.c_void_p()
    _safe_call(
        _LIB.LGBM_BoosterPredictForMatSingleRowFastInit(
            booster._handle, 0, 0, -1, 0, len(row), b"num_threads=1", ctypes.byref(config)
        )
    )
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in (row, out)]
    arguments = config, pointers[0], ctypes.byref(ctypes.c_int64()), pointers[1]

    def predict(values):
        row[:] = values
        _LIB.LGBM_BoosterPredictForMatSingleRowFast(*arguments)
        return out[0]

    return predict


def compare(label, booster, predict_one, predict, rows, goal=()):
    compiled = nextrow.compile_model(booster)
    np.testing.assert_allclose(
        compiled.predict(rows[:500]), [predict_one(r) for r in rows[:500]], atol=1e-5
    )
    print(label)
    latencies = row_latencies({"nextrow": compiled.predict_one, "its own call": predict_one}, rows)
    print_latencies(latencies)
    print_ratio("one row", latencies["its own call"][0] / latencies["nextrow"][0], *goal)
    seconds = best_seconds(
        {"ours": lambda: compiled.predict(rows), "theirs": lambda: predict(rows)}, 3
    )
    print_ratio("a batch", seconds["theirs"] / seconds["ours"], 1, 2)


if __name__ == "__main__":
    print_machine()
    day = row_market.draw_day(100, 50_000, seed=0, signal=1.0)
    order = np.random.default_rng(0).permutation(50_000)
    X, y, rows = (
        day.features[order[:40_000]],
        day.returns[order[:40_000], -1] > 0,
        day.features[order[40_000:]],
    )
    for n_trees, n_leaves, goal in ((500, 63, (3, 6)), (1200, 15, ())):
        params = {
            "objective": "binary",
            "num_leaves": n_leaves,
            "learning_rate": 0.03,
            "verbosity": -1,
        }
        light = lightgbm.train(params | {"feature_fraction": 0.3}, lightgbm.Dataset(X, y), n_trees)
        label = f"LightGBM, {n_trees} trees of {n_leaves} leaves, against SingleRowFast"
        compare(
            label,
            light,
            single_row_fast(light),
            lambda r, b=light: b.predict(r, num_threads=1),
            rows,
            goal,
        )
    params = {"objective": "binary:logistic", "max_depth": 6, "eta": 0.03, "colsample_bytree": 0.3}
    extreme = xgboost.train(params, xgboost.DMatrix(X, y), 500)
    extreme.set_param({"nthread": 1})
    label = "XGBoost, 500 trees of depth 6, against inplace_predict"
    compare(
        label,
        extreme,
        lambda row: extreme.inplace_predict(row[None])[0],
        extreme.inplace_predict,
        rows,
        (20, 50),
    )
    symmetric = catboost.CatBoostRegressor(1000, rsm=0.3, verbose=0, allow_writing_files=False)
    symmetric.fit(X, y)

    def predict(rows):
        return symmetric.predict(rows, thread_count=1)

    compare(
        "CatBoost, 1,000 trees of depth 6, against predict",
        symmetric,
        predict,
        predict,
        rows,
        (10, 30),
    )
