"""The peers of `real_markets.py`. Each tunes on the last 15% of the days before the hold-out."""

import subprocess
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import cpu_count

import nextrow
from nextrow.datasets.scored_rows import scored_rows
from nextrow.features.automatic import automatic_formulas
from nextrow.features.formulas import Formulas
from nextrow.features.pipeline import fit_pipeline, transformed
from nextrow.metrics.registry import find_metric

AUTOGLUON = """
import sys, numpy as np, pandas as pd
from autogluon.tabular import TabularPredictor
train, tune, holdout = (pd.read_parquet(f"{part}.parquet") for part in sys.argv[2:])
predictor = TabularPredictor("label", problem_type="regression", eval_metric=sys.argv[1])
left_out = ["FASTAI", "XGB", "RF", "XT", "KNN"]
predictor.fit(train, tune, time_limit=240, excluded_model_types=left_out)
np.save("score.npy", predictor.predict(holdout).to_numpy())
"""


class Split(NamedTuple):
    train: np.ndarray
    tune: np.ndarray
    holdout: np.ndarray


def split(store):
    """The hold-out is a run's own: the last fifth of the days, behind a gap of one."""
    n_days = len(store.days) - round(len(store.days) / 5)
    first_tuning, last, first_held = store.day_starts[[round(0.85 * n_days), n_days - 1, n_days]]
    labelled = np.flatnonzero(~np.isnan(store.resp[:last]))
    return Split(
        *np.split(labelled, [labelled.searchsorted(first_tuning)]),
        np.arange(first_held, len(store)),
    )


def autogluon(python, file, metric, options, scratch):
    """Its default preset for 240 s, on the columns as given."""
    if python is None:
        return None
    store = nextrow.load_data(file, **options)
    scratch.mkdir()
    for part, rows in split(store)._asdict().items():
        frame = pd.DataFrame(store.features[rows], columns=store.schema.features)
        frame.assign(label=store.resp[rows]).to_parquet(scratch / f"{part}.parquet")
    goal = {"r2": "r2", "rank_ic": "spearmanr"}[metric]
    subprocess.run([python, "-c", AUTOGLUON, goal, *Split._fields], cwd=scratch, check=True)
    return np.load(scratch / "score.npy")


def tuned(fit, inputs, file, metric_name, options, scratch):
    """The best by the table's metric of the models that `fit` yields."""
    store, metric = nextrow.load_data(file, **options), find_metric(metric_name)
    if inputs == "alpha158" and "close" not in store.schema.features:
        return None
    formulas = {
        "given": lambda: None,
        "alpha158": lambda: Formulas(formulas={"a": "alpha158()"}, drop=store.schema.features),
        "ours": lambda: automatic_formulas(store.schema, len(store), metric.is_relative),
    }[inputs]()
    parts = split(store)
    program, _ = fit_pipeline([formulas] if formulas else [], store, parts.train)
    table = transformed(program, store, np.arange(len(store)))
    x, y = ([values[rows] for rows in parts] for values in (table, store.resp))
    spread = y[0].std()
    return spread * max(
        fit(x[0], y[0] / spread, x[1], y[1] / spread),
        key=lambda predict: metric.value(scored_rows(store, parts.tune, spread * predict(x[1]))),
    )(x[2])


def lightgbm(x, y, tune_x, tune_y):
    import lightgbm

    fixed = {"learning_rate": 0.08, "feature_fraction": 0.3, "min_data_in_leaf": 200}
    fixed |= {"bagging_fraction": 0.5, "bagging_freq": 1, "max_bin": 63, "lambda_l2": 10}
    fixed |= {"num_threads": cpu_count(), "verbosity": -1}
    train = lightgbm.Dataset(x, y, params=fixed)
    tune = lightgbm.Dataset(tune_x, tune_y, reference=train)
    for objective, n_leaves in product(("regression", "huber"), (15, 63)):
        params = fixed | {"objective": objective, "num_leaves": n_leaves}
        stopping = [lightgbm.early_stopping(20, verbose=False)]
        yield lightgbm.train(params, train, 400, [tune], callbacks=stopping).predict


def catboost(x, y, tune_x, tune_y):
    from catboost import CatBoostRegressor

    fixed = {"learning_rate": 0.15, "border_count": 63, "rsm": 0.3, "thread_count": cpu_count()}
    model = CatBoostRegressor(400, **fixed, verbose=False, allow_writing_files=False)
    yield model.fit(x, y, eval_set=(tune_x, tune_y), early_stopping_rounds=20).predict


def ridge(x, y, tune_x, tune_y):
    from sklearn.linear_model import Ridge

    sample = x[:: 1 + len(x) // 50_000].astype(float)
    low, high = np.nanquantile(sample, [0.001, 0.999], axis=0)
    mean, std = np.nanmean(tame := sample.clip(low, high), axis=0), np.nanstd(tame, axis=0)

    def scaled(values):
        return np.nan_to_num((values.clip(low, high) - mean) / std.clip(1e-30)).astype(np.float32)

    inputs = scaled(x)
    for alpha in (1e2, 1e4, 1e6):
        model = Ridge(alpha, solver="cholesky").fit(inputs, y)
        yield lambda values, model=model: model.predict(scaled(values))
