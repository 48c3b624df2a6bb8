import numpy as np
from sklearn import linear_model

from nextrow import Ridge
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.features.transform import Column
from nextrow.models.learner import Examples, Training


def examples(n_rows, signal, seed=0):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(n_rows, 40)) * np.geomspace(1e-3, 1e3, 40) + 5
    features[:, 0], features[:, 1] = rng.integers(0, 4, n_rows), 7
    targets = signal * (features[:, [20]] + (features[:, [0]] == 2)) + rng.normal(size=(n_rows, 2))
    features[rng.random(n_rows) < 0.1, 5] = np.nan
    weights, days = rng.exponential(size=n_rows), np.arange(n_rows)
    return Examples(*(a.astype("f4") for a in (features, 1e-4 * targets, weights)), days, days)


def training(train, stop=None, **options):
    columns = [Column("sector", 4), *(Column(str(j)) for j in range(39))]
    return Training(train, stop, task="regression", columns=columns, **options)


def test_it_is_scikit_learns_ridge_on_standard_scores_and_indicators():
    rows = examples(900, signal=1)
    values = rows.features[:, 2:].astype(float)
    scores = np.nan_to_num((values - np.nanmean(values, 0)) / np.nanstd(values, 0))
    inputs = np.c_[scores, np.eye(4)[rows.features[:, 0].astype(int)]]
    peer = linear_model.Ridge(0.3 * rows.weights.sum()).fit(inputs, rows.targets, rows.weights)
    fitted = Ridge(penalty=0.3).fit(training(rows))
    np.testing.assert_allclose(fitted.predict(rows.features), peer.predict(inputs), atol=1e-8)
    served = Machine(Tables(fitted.export())).answer(rows.features)
    np.testing.assert_allclose(served, peer.predict(inputs), atol=1e-8)


def test_the_stopping_rows_choose_the_penalty_and_a_refit_takes_it_up():
    noise, clear = (
        Ridge().fit(training(examples(300, signal), examples(2000, signal, seed=1)))
        for signal in (0, 10)
    )
    assert noise.rounds <= 3
    assert clear.rounds >= 9
    refit = Ridge().fit(training(examples(300, 10), rounds=clear.rounds))
    np.testing.assert_array_equal(refit.native.weights, clear.native.weights)
