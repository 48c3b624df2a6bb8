"""How a preset adapts to a table, a metric and a time budget."""

import numpy as np
import pandas as pd
import pytest

import nextrow
from nextrow.experiment.calibration import fitted_scale
from nextrow.experiment.preparation import set_up
from nextrow.experiment.time_budget import within_budget
from nextrow.features.pipeline import fit_pipeline
from nextrow.metrics.scored import Scored

NO_NET = {"models.residual_mlp": None, "models.lightgbm.min_leaf_rows": 20}


def panel(n_days=100, n_symbols=12, seed=0):
    rng, (day, symbol) = np.random.default_rng(seed), np.indices((n_days, n_symbols)).reshape(2, -1)
    x, noise = rng.normal(size=(2, len(day)))
    return pd.DataFrame({"date_id": day, "symbol_id": symbol, "x": x, "y": noise})


def inputs_of(table, preset="quick", overrides=(), **options):
    experiment = set_up(table, preset, None, overrides, {"target": "y"} | options)
    transforms = experiment.config.learner("lightgbm").transforms
    return [c.name for c in fit_pipeline(transforms, experiment.store, np.arange(99)).columns]


def test_the_formulas_follow_the_tables_shape_and_the_metric():
    table = panel()
    assert inputs_of(table) == ["x", "x_excess", "x_market", "x_change"]
    assert inputs_of(table, "best", metric="rank_ic") == ["x", "x_rank"]
    assert inputs_of(table, formulas={"mine": "x * x"}) == ["x", "mine"]
    assert inputs_of(table, overrides=["auto_features=false"]) == ["x"]
    bars = table.assign(Open=9, High=12, Low=8, Close=10 + table.x / 9, Volume=100)
    names = inputs_of(bars, metric="ic")
    assert {"x", "bars_KMID", "bars_KMID_rank", "return_1_rank"} <= set(names)
    assert "Close" not in names


def test_the_default_finds_a_signal_in_a_symbols_change_and_none_in_noise():
    table, options = panel(200), {"target": "y", "overrides": NO_NET, "workers": 0}
    assert not nextrow.run(table, out="noise", **options).record.holdout.shows_skill
    table["y"] += table.groupby("symbol_id")["x"].diff().fillna(0)
    run = nextrow.run(table, out="change", **options)
    assert run.record.holdout.score > 0.55  # x alone explains a third, and the truth two thirds
    assert run.bundle.blend.scale == run.record.bundle.scale != 1
    predicted = run.bundle.predict(table)["prediction"][-len(run.holdout) :]
    np.testing.assert_allclose(predicted, run.holdout["score"], atol=1e-6)


@pytest.mark.parametrize(("n_rows", "low", "high"), [(200_000, 0.48, 0.52), (100, 0.7, 1)])
def test_the_scale_moves_only_as_far_as_the_evidence_goes(n_rows, low, high):
    signal, noise = np.random.default_rng(0).normal(size=(2, n_rows))
    rows = Scored.of(np.arange(n_rows) % 20, 1, 0.2 * signal + noise, 0.4 * signal)
    assert low < fitted_scale(rows) < high


@pytest.mark.parametrize(("seconds", "sizes"), [(10, (3, 3)), (150, (2, 2)), (900, (1, 1))])
def test_a_budget_gives_up_the_oldest_folds_and_the_last_seeds(seconds, sizes):
    experiment = set_up(panel(), "best", None, (), {"target": "y"})
    fitting = within_budget(experiment, seconds, n_workers=2)
    assert (len(fitting.plan.folds), len(fitting.config.seeds)) == sizes
    assert fitting.plan.folds[-1] == experiment.plan.folds[-1]
    assert ("To fit 8 minutes" in fitting.store.notes[-1]) == (sizes != (3, 3))


def test_a_run_keeps_to_its_budget(narrow, trees):
    run = nextrow.run(narrow, config=trees(seeds=[0, 1]) | {"minutes": 1e-6}, workers=0)
    assert (len(run.record.folds), len(run.bundle.members)) == (1, 1)
