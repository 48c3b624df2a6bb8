"""Transforms on batches, against pandas, with symbols that appear and vanish."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from nextrow import NextrowError, load_data
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.features.pipeline import TRANSFORMS, fit_pipeline, transformed

FEATURES, LABELS = ["feature_0", "feature_1"], ["responder_6", "responder_0"]
SETTINGS = {
    "sum": {"columns": FEATURES},
    "ratio": {"columns": FEATURES},
    "apply": {"function": "log"},
    "categories": {"columns": FEATURES[:1]},
    "rolling": {"window": 7},
    "formulas": {"formulas": {"a": "expand(windows=3)", "b": "revealed_mean(responder_0)"}},
}
N_TRAIN = 1000


@pytest.fixture(scope="module")
def panel():
    """Steps of 1 to 90 rows in any order, so that they straddle the engine's blocks and chunks."""
    rng = np.random.default_rng(0)
    keys = [
        (day, time, 7 * symbol)
        for day in range(4)
        for time in range(60 if day == 2 else 15)
        for symbol in 10 * day + rng.permutation(90)[: rng.integers(1, 91)]
    ]
    frame = pd.DataFrame(keys, columns=["date_id", "time_id", "symbol_id"]).assign(weight=1.0)
    frame[FEATURES + LABELS] = rng.normal(size=(len(frame), 4)).astype(np.float32).round(1)
    frame["feature_1"] = frame["feature_1"].mask(rng.random(len(frame)) < 0.3)
    assert frame["date_id"].value_counts().max() > 2000
    return frame


def outputs(frame, kind, **settings):
    store = load_data(frame)
    transform = TRANSFORMS[kind](**SETTINGS.get(kind, {}) | settings)
    program, _ = fit_pipeline([transform], store, np.arange(N_TRAIN))
    return store, program, transformed(program, store, np.arange(len(store)))


@pytest.mark.parametrize("kind", TRANSFORMS)
def test_no_later_step_and_no_label_of_the_day_changes_an_output(kind, panel):
    cut = panel.index[(panel["date_id"] == 2) & (panel["time_id"] == 20)][0]
    changed = panel.copy()
    changed.loc[cut:, FEATURES] = 50 * panel.loc[cut:, FEATURES].to_numpy()[::-1] - 3
    changed.loc[panel["date_id"] >= 2, LABELS] += 9
    before, after = outputs(panel, kind)[-1], outputs(changed, kind)[-1]
    np.testing.assert_array_equal(before[:cut], after[:cut])
    assert not np.array_equal(before[cut:], after[cut:], equal_nan=True)


@pytest.mark.parametrize("kind", TRANSFORMS)
def test_all_at_once_equals_a_step_at_a_time(kind, panel):
    store, program, whole = outputs(panel, kind)
    machine, steps = Machine(Tables(program)), []
    for date, day in panel.groupby("date_id"):
        past = panel[panel["date_id"] == date - 1][::-1]
        machine.show_labels(past["time_id"], past["symbol_id"], past[LABELS].to_numpy())
        for time, step in day.groupby("time_id"):
            steps.append(machine.answer(step[FEATURES], step["date_id"], time, step["symbol_id"]))
    np.testing.assert_array_equal(whole, np.concatenate(steps))
    np.testing.assert_array_equal(transformed(program, store, np.array([5, 900])), whole[[5, 900]])


def test_market_and_rolling_statistics(panel):
    values = panel[FEATURES].astype(float)
    steps = values.groupby([panel["date_id"], panel["time_id"]])
    windows = values.groupby(panel["symbol_id"]).rolling(7, min_periods=1)
    wanted = {
        "market": (steps.transform("mean"), steps.transform("std", ddof=0)),
        "rolling": [v.droplevel(0).sort_index() for v in (windows.mean(), windows.std(ddof=0))],
    }
    for kind, (mean, std) in wanted.items():
        for statistic, expected in {"mean": mean, "std": std, "excess": values - mean}.items():
            found = outputs(panel, kind, statistic=statistic, columns=["feature_*"])[-1]
            np.testing.assert_allclose(found[:, 2:], expected, atol=1e-5)


def test_a_huge_value_is_forgotten_soon_after_it_leaves_the_window(panel):
    rows = panel.index[panel["symbol_id"] == 350]
    spoilt = panel.copy()
    spoilt.loc[rows[0], "feature_0"] = 1e30
    clean, found = (outputs(p, "rolling", statistic="std")[-1][rows[14:]] for p in (panel, spoilt))
    assert len(clean) > 10
    np.testing.assert_array_equal(found, clean)


def test_lags_and_forward_fills_follow_the_symbol(panel):
    own = panel.groupby("symbol_id")[FEATURES]
    np.testing.assert_array_equal(outputs(panel, "lag")[-1][:, 2:], own.shift())
    np.testing.assert_array_equal(outputs(panel, "forward_fill")[-1], own.ffill().fillna(0))


def test_past_labels_are_the_previous_days_alone(panel):
    daily = panel.groupby([panel["date_id"] + 1, "symbol_id"])[LABELS]
    places = pd.MultiIndex.from_frame(panel[["date_id", "symbol_id"]])
    wanted = np.hstack([daily.mean().reindex(places), daily.last().reindex(places)])
    assert np.isnan(wanted[panel["date_id"] > 0]).any()
    np.testing.assert_allclose(outputs(panel, "past_labels")[-1][:, 2:], wanted, atol=1e-6)


def test_ids_and_categories(panel):
    found = outputs(panel, "ids", columns=["symbol_id", "time_id"])[-1]
    np.testing.assert_array_equal(found[:, 2:], panel[["symbol_id", "time_id"]])

    column = panel["feature_1"]
    known = np.unique(column[:N_TRAIN].dropna())
    wanted = column.map(dict(zip(known, range(1, len(known) + 1), strict=True))).fillna(0)
    assert (column.notna() & (wanted == 0)).any()
    found = outputs(panel, "categories", columns=["feature_1"])[-1]
    np.testing.assert_array_equal(found, np.column_stack([panel["feature_0"], wanted]))


def test_inputs_too_large_for_memory_go_to_disk_if_they_fit_there(panel, monkeypatch):
    wanted = outputs(panel, "market")[-1]
    monkeypatch.setattr("nextrow.features.matrices.MOST_BYTES_IN_MEMORY", 100)
    found = outputs(panel, "market")[-1]
    assert isinstance(found.base, np.memmap)
    np.testing.assert_array_equal(found, wanted)
    monkeypatch.setattr("shutil.disk_usage", lambda folder: SimpleNamespace(free=100))
    with pytest.raises(NextrowError, match="GB are free; set NEXTROW_CACHE to a larger disk"):
        outputs(panel, "market")


def test_single_rows_are_refused(table):
    with pytest.raises(NextrowError, match=r"'market' needs batches.*--protocol batches"):
        outputs(table[:N_TRAIN], "market")
