"""What every registered transform must do."""

import numpy as np
import pytest
from scipy.special import ndtr

from nextrow import load_data
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.features.pipeline import TRANSFORMS, fit_pipeline, transformed

PAIR = {"columns": ["feature_1", "feature_7"]}
SETTINGS = {
    "sum": PAIR,
    "ratio": PAIR,
    "formulas": {"formulas": {"a": "ts_std(feature_1, 9) / day_first(feature_7)"}},
    "apply": {"function": "log"},
    "categories": {"columns": ["feature_0"]},
}
# test_panel.py holds all transforms to the same contract on batches.
FOR_ROWS = [kind for kind, transform in TRANSFORMS.items() if not transform.needs_batches]
N_TRAIN, CUT, N_ROWS = 1000, 1203, 1500


def outputs(kind, table, **settings):
    store = load_data(table[:N_ROWS])
    transform = TRANSFORMS[kind](**SETTINGS.get(kind, settings))
    program, names = fit_pipeline([transform], store, np.arange(N_TRAIN))
    return store, program, names, transformed(program, store, np.arange(N_ROWS))


@pytest.mark.parametrize("kind", FOR_ROWS)
def test_later_rows_change_neither_the_fit_nor_earlier_outputs(kind, table):
    changed, columns = table.astype(float), table.columns[2:-1]
    changed.loc[CUT:, columns] = 50 * table.loc[CUT:, columns].to_numpy()[::-1] - 3
    before, after = outputs(kind, table)[-1], outputs(kind, changed)[-1]
    np.testing.assert_array_equal(before[:CUT], after[:CUT])
    assert not np.array_equal(before[CUT:], after[CUT:], equal_nan=True)


@pytest.mark.parametrize("kind", FOR_ROWS)
def test_the_batch_equals_one_row_at_a_time(kind, table):
    store, program, names, batch = outputs(kind, table)
    machine = Machine(Tables(program))
    rows = [machine.answer_one(*row).copy() for row in zip(store.features, store.date, strict=True)]
    np.testing.assert_array_equal(batch, rows)
    np.testing.assert_array_equal(
        transformed(program, store, np.array([900, 1400])), batch[[900, 1400]]
    )
    assert len(set(names)) == batch.shape[1]


def test_new_columns(table):
    a, b = table["feature_1"][:N_ROWS], table["feature_7"][:N_ROWS]
    np.testing.assert_allclose(outputs("sum", table)[-1][:, -1], a + b, rtol=1e-6)
    np.testing.assert_allclose(outputs("ratio", table)[-1][:, -1], a / (b + 1e-5), rtol=1e-5)
    np.testing.assert_array_equal(outputs("lag", table)[-1][:, 137], b.shift())
    logs = outputs("apply", table)[-1][:, 137]
    np.testing.assert_allclose(logs, np.sign(b) * np.log1p(b.abs()), rtol=1e-6)


def test_scalings(table):
    scaled = outputs("standardize", table)[-1][:N_TRAIN]
    np.testing.assert_allclose(np.nanmean(scaled, axis=0), 0, atol=1e-4)
    np.testing.assert_allclose(np.nanstd(scaled, axis=0), 1, atol=1e-4)
    ranks = table["feature_56"][:N_TRAIN].rank(pct=True)
    normal = outputs("rank_gauss", table)[-1][:N_TRAIN]
    np.testing.assert_allclose(ndtr(normal[:, 56]), ranks, atol=0.03)
    assert np.isnan(normal[:, 7]).sum() == table["feature_7"][:N_TRAIN].isna().sum()


def test_fills_agree_with_pandas(table):
    rows = table[:N_ROWS]
    column, train, days = rows["feature_7"], rows[:N_TRAIN], rows["date"]
    daily = column.groupby(days).mean()
    medians = train.groupby("feature_0")["feature_7"].median()
    cases = [
        ("forward_fill", {}, column.ffill().fillna(0)),
        ("training_mean", {"columns": ["feature_7"]}, train["feature_7"].mean()),
        ("side_median", {}, rows["feature_0"].map(medians)),
        ("past_day_mean", {"n_days": 3}, days.map(daily.rolling(3, min_periods=1).mean().shift())),
        (
            "past_day_mean",
            {"half_life": 2},
            days.map(daily.ewm(halflife=2, adjust=False).mean().shift()),
        ),
    ]
    for kind, settings, fill in cases:
        filled = outputs(kind, table, **settings)[-1][:, 7]
        np.testing.assert_allclose(
            filled[days > 0], column.astype(float).fillna(fill)[days > 0], atol=1e-5
        )


def test_spikes_are_found_filled_and_coded(table):
    table.loc[:9, "feature_85"] = np.nan
    column = table["feature_85"][:N_ROWS]
    filled = outputs("spike_fill", table)[-1]
    np.testing.assert_array_equal(filled[:, 85], column.fillna(column.min()))
    assert np.isnan(filled[:, 7]).any()

    _, _, columns, values = outputs("spike_codes", table)
    spiked = [1, 2, 69, 70, 71, 85, 88, 91, 94, 97, 100, 103, 106]
    assert [c.name for c in columns[130:]] == [f"spike(feature_{j})" for j in spiked]
    codes = values[:, 135]
    for rows in (column.isna(), column == column.min()):
        np.testing.assert_array_equal(codes == codes[rows][0], rows)
    assert len(set(codes)) == 10
