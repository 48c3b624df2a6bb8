"""What every registered transform must do."""

import numpy as np
import pytest

from nextrow import load_data
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.features.pipeline import TRANSFORMS, fit_pipeline, transformed

PAIR = {"columns": ["feature_1", "feature_7"]}
SETTINGS = {"sum": PAIR, "ratio": PAIR}
N_TRAIN, CUT, N_ROWS = 1000, 1203, 1500


def outputs(kind, table):
    store = load_data(table[:N_ROWS])
    transform = TRANSFORMS[kind](**SETTINGS.get(kind, {}))
    program, names = fit_pipeline([transform], store, np.arange(N_TRAIN))
    return store, program, names, transformed(program, store, np.arange(N_ROWS))


@pytest.mark.parametrize("kind", TRANSFORMS)
def test_later_rows_change_neither_the_fit_nor_earlier_outputs(kind, table):
    changed, columns = table.astype(float), table.columns[2:-1]
    changed.loc[CUT:, columns] = 50 * table.loc[CUT:, columns].to_numpy()[::-1] - 3
    before, after = outputs(kind, table)[-1], outputs(kind, changed)[-1]
    np.testing.assert_array_equal(before[:CUT], after[:CUT])
    assert not np.array_equal(before[CUT:], after[CUT:], equal_nan=True)


@pytest.mark.parametrize("kind", TRANSFORMS)
def test_the_batch_equals_one_row_at_a_time(kind, table):
    store, program, names, batch = outputs(kind, table)
    machine = Machine(Tables(program))
    rows = [machine.answer_one(*row).copy() for row in zip(store.features, store.date, strict=True)]
    np.testing.assert_array_equal(batch, rows)
    np.testing.assert_array_equal(
        transformed(program, store, np.array([900, 1400])), batch[[900, 1400]]
    )
    assert len(set(names)) == batch.shape[1]


def test_values(table):
    a, b = table["feature_1"][:N_ROWS], table["feature_7"][:N_ROWS]
    np.testing.assert_allclose(outputs("sum", table)[-1][:, -1], a + b, rtol=1e-6)
    np.testing.assert_allclose(outputs("ratio", table)[-1][:, -1], a / (b + 1e-5), rtol=1e-5)
    scaled = outputs("standardize", table)[-1][:N_TRAIN]
    np.testing.assert_allclose(np.nanmean(scaled, axis=0), 0, atol=1e-4)
    np.testing.assert_allclose(np.nanstd(scaled, axis=0), 1, atol=1e-4)
