import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from nextrow import load_data
from nextrow.features.busy import Busy
from nextrow.features.pipeline import transformed
from nextrow.features.rows import Rows
from nextrow.features.targets import Targets, loss_weights


def days_of(sizes, clock=lambda day, n: np.arange(n)):
    parts = [pd.DataFrame({"date": d, "feature_64": clock(d, n)}) for d, n in enumerate(sizes)]
    return load_data(pd.concat(parts, ignore_index=True).assign(weight=1, resp=0))


def busy_rows(busy, store, train=None):
    switch = busy.fit(store, train or slice(0, len(store)))
    return transformed(switch, store, np.arange(len(store)))[:, 0]


def test_busy_rows_written_out():
    store = days_of([6, 4, 5, 4], lambda day, n: np.arange(n) * (0.1 if day == 2 else 1))
    flags = busy_rows(Busy(most_rows=5, clock="feature_64", window=(1, 3), least_slope=0.5), store)
    assert flags.tolist() == [0] * 6 + [1] * 4 + [0, 0, 0, 1, 1] + [0] * 4


def test_busy_limits_are_fitted_on_the_training_days_alone():
    store = days_of([20] * 50 + [40, 20, 20], lambda day, n: np.linspace(0, 1, n))
    flags = busy_rows(Busy(clock="feature_64"), store, store.rows(0, 49))
    assert pd.Series(flags).groupby(store.date).sum()[49:].tolist() == [0, 28, 20, 0]


def test_row_sets(stand_in, table):
    store, span = load_data(stand_in), slice(0, len(table))
    rows = Rows(first_day=30, skip_days=[36], most_day_rows=100).choose(store, span, 0)
    table["size"] = table.groupby("date")["date"].transform("size")
    assert (
        rows.tolist()
        == table.query("weight > 0 and 30 <= date != 36 and size <= 100").index.tolist()
    )
    kept = store.weight[Rows(zero_weight_share=0.4).choose(store, span, 0)] == 0
    assert kept.sum() / (store.weight == 0).sum() == pytest.approx(0.4, abs=0.04)


def test_targets(stand_in, table):
    store, rows = load_data(stand_in), np.arange(len(table))

    def targets(task="classification", **options):
        return Targets(**options).fit(store, rows[:4000], task, store.schema.pooled).of(rows)

    np.testing.assert_array_equal(
        targets(returns=["resp_3", "resp"]), table[["resp", "resp_3"]] > 0
    )
    soft = expit(table["resp"] / (0.5 * table["resp"][:4000].std(ddof=0)))
    np.testing.assert_allclose(targets(softness=0.5)[:, 0], soft, atol=1e-6)
    sums = targets("regression", sums=True)
    assert sums.shape[1] == 16
    np.testing.assert_allclose(sums[:, -1], table.filter(like="resp").sum(axis=1), atol=1e-6)

    ranks = table.groupby("date")["resp"].transform(lambda y: (y.rank() - 0.5) / len(y) - 0.5)
    wanted = 12**0.5 * table["resp"][:4000].std(ddof=0) * ranks
    np.testing.assert_allclose(targets("regression", ranked=True)[:, 0], wanted, atol=1e-7)

    returns = table.filter(like="resp")
    leading = np.abs(np.linalg.eigh(returns[:4000].corr())[1][:, -1])
    denoised = targets(n_denoised=2)
    assert denoised.shape[1] == 6  # the second component is below the noise's edge
    np.testing.assert_array_equal(denoised[:, 5], returns / returns[:4000].std() @ leading > 0)


@pytest.mark.parametrize(
    ("kind", "ratio"),
    [("equal", 1), ("profit", 2 * 20), ("log_weight", np.log(101) / np.log(2)), ("abs_resp", 3)],
)
def test_loss_weights(kind, ratio):
    light, heavy = loss_weights(kind, np.array([1, 100]), np.array([[0.01, -0.01], [-0.04, 0.02]]))
    assert (heavy / light, light + heavy) == pytest.approx((ratio, 2))
