"""What a released nextrow stored must open whole. Never write these folders again.

All their data is synthetic.

format-1           A store of single rows, and a run with a spike net, a net for busy rows,
                   LightGBM and a threshold for each side.
format-2           A store of batches, and a run with daily updates, every transform for batches
                   and a user's own step.
format-N-prices    A price file, its store, and a run on it, as single rows and as batches.
trader             An agent, a tape, and what the agent made of that tape.
book               The bars of a quarter of an hour.
"""

from pathlib import Path

import numpy as np
import pytest

import nextrow

HERE = Path(__file__).parent


def opened(name):
    run = nextrow.load_run(HERE / name / "run", trust_code=True)
    store = nextrow.load_data(HERE / name / "store")
    assert store.fingerprint == run.metrics["data"]["fingerprint"]
    assert len(run.out_of_fold) == run.metrics["out_of_fold"]["n_rows"]
    np.testing.assert_array_equal(store.resp[-len(run.holdout) :], run.holdout["resp"])
    return run, store


@pytest.mark.parametrize("name", ["format-1", "format-1-prices"])
def test_a_run_on_single_rows_serves_its_own_hold_out(name):
    run, store = opened(name)
    assert f"utility {run.metrics['holdout']['utility']:.2f}" in repr(run)

    holdout, stream = run.holdout, run.bundle.stream()
    scores = run.bundle.scores(store.features, store.date)
    actions = [*map(stream.step, store.features, store.date, store.weight)]
    np.testing.assert_allclose(scores[-len(holdout) :], holdout["score"], atol=1e-5)
    assert actions[-len(holdout) :] == holdout["action"].tolist()


@pytest.mark.parametrize("name", ["format-2", "format-2-prices"])
def test_a_run_on_batches_serves_its_own_hold_out(name):
    run, store = opened(name)
    assert f"R² {run.metrics['holdout']['r2']:.4f}" in repr(run)

    holdout = run.holdout
    forecast = nextrow.replay(run.bundle, store, f"{holdout['date'].min()}-", out=None)
    np.testing.assert_allclose(forecast.prediction, holdout["score"], atol=1e-5)
    np.testing.assert_allclose(forecast.frozen, holdout.get("frozen", holdout["score"]), atol=1e-5)


def test_a_prices_bundle_still_reads_its_price_file():
    folder = HERE / "format-1-prices"
    holdout = nextrow.load_run(folder / "run").holdout
    days = holdout["date"].min(), holdout["date"].max()
    outcome = nextrow.replay(folder / "run", folder / "prices.csv", days, out=None)
    assert outcome.action.tolist() == holdout["action"].tolist()


def test_an_agent_gives_the_odds_that_it_gave():
    from nextrow.studies import trader

    odds = trader.load_agent(HERE / "trader").probabilities(
        HERE / "trader/tape.parquet", position=1
    )
    np.testing.assert_allclose(odds, np.load(HERE / "trader/probabilities.npy"), atol=1e-5)


def test_stored_bars_are_backtested_with_their_own_settings():
    from nextrow.studies import book

    small = {"horizon_seconds": 10, "n_folds": 2, "model.rounds": 5, "model.min_leaf_rows": 10}
    metrics = book.backtest(HERE / "book/bars", "out", overrides=small, workers=1).metrics
    assert (metrics["feed"]["n_bars"], metrics["feed"]["settings"]["bar_ms"]) == (450, 2000)
    assert metrics["buy_and_hold"]["net_return"] == pytest.approx(-0.01925867)
