"""A prices bundle answers raw bars a day at a time, as it answered them in validation."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nextrow
from nextrow import NextrowError
from nextrow.engine.online import Updates

RELEASED = Path(__file__).parents[2] / "released"
TREES = {"kind": "lightgbm", "rounds": 10, "min_leaf_rows": 20}


@pytest.fixture(scope="module")
def bars(walks):
    """The last days have a split, a halt, stale closes, a holiday, and stocks that come and go."""
    closes = walks(330, 10)
    closes.iloc[:320, 0] *= 4
    closes.iloc[314:317, 1] = closes.iloc[:318, 2] = closes.iloc[322:, 3] = np.nan
    closes.iloc[319:322, 4] = closes.iloc[318, 4]
    closes.iloc[325] = closes.iloc[324]
    long = closes.stack().dropna().rename_axis(["Date", "Ticker"]).rename("Close").reset_index()
    long["Volume"] = np.random.default_rng(0).lognormal(12, 0.3, len(long))
    return long.sample(frac=1, random_state=0)


@pytest.fixture(scope="module", params=["rows", "batches"])
def run(request, bars, tmp_path_factory):
    transforms = ["past_labels"] if request.param == "batches" else []
    model = TREES | {"transforms": transforms}
    config = {"seeds": [0], "validation": {"n_folds": 2}, "models": {"trees": model}}
    out = tmp_path_factory.mktemp("prices")
    return nextrow.run(bars, out=out, config=config, protocol=request.param, workers=0)


def since(table, day):
    return table[table["Date"] >= day].sort_values(["Date", "Ticker"], ignore_index=True)


def day_by_day(bundle, bars, day, column="Date"):
    stream = bundle.price_stream(bars[bars[column] < day])
    return pd.concat(stream.step(rows) for _, rows in bars[bars[column] >= day].groupby(column))


def test_a_day_at_a_time_gives_the_whole_files_answers_and_the_hold_outs(run, bars):
    bundle = nextrow.load_bundle(run.folder)
    wanted = since(bundle.predict(bars), "2019-03-11")
    found = since(day_by_day(bundle, bars, "2019-03-11"), "2019-03-11")
    pd.testing.assert_frame_equal(found, wanted, atol=1e-7)
    assert found["Date"].max() == bars["Date"].max()
    both = found.merge(run.holdout, on=["Date", "Ticker"])
    assert len(both) > 150
    assert both["score"].nunique() > 3
    np.testing.assert_allclose(both["prediction"], both["score"], atol=1e-6)


@pytest.mark.parametrize("run", ["batches"], indirect=True)
def test_updates_learn_from_the_bars_alone(run, bars):
    frozen = run.bundle
    learning = nextrow.Bundle(frozen.members, frozen.blend, frozen.schema, None, Updates(5, 1))
    found = since(day_by_day(learning, bars, "2019-03-11"), "2019-03-11")
    pd.testing.assert_frame_equal(found, since(learning.predict(bars), "2019-03-11"), atol=1e-7)
    unlearned = since(nextrow.load_bundle(run.folder).predict(bars), "2019-03-11")
    assert not np.allclose(found["prediction"], unlearned["prediction"], atol=1e-5)


@pytest.mark.parametrize("run", ["rows"], indirect=True)
def test_a_file_that_starts_later_gives_the_same_answers_or_the_cause(run, bars):
    bundle = nextrow.load_bundle(run.folder)
    late = bundle.predict(since(bars, "2018-03-01"))
    pd.testing.assert_frame_equal(late, since(bundle.predict(bars), late["Date"].min()), atol=1e-6)
    for serve in (bundle.predict, bundle.price_stream):
        with pytest.raises(NextrowError, match="features look 252 days back"):
            serve(since(bars, "2019-01-01"))


@pytest.mark.parametrize("run", ["rows"], indirect=True)
def test_bars_that_cannot_be_answered_are_refused(run, bars):
    bundle, today = nextrow.load_bundle(run.folder), since(bars, bars["Date"].max())
    with pytest.raises(NextrowError, match=r"lacks the fields for .*'volume_surprise'"):
        bundle.price_stream(bars.drop(columns="Volume"))
    stream = bundle.price_stream(bars[bars["Date"] < bars["Date"].max()])
    with pytest.raises(NextrowError, match="differ in the fields 'volume'"):
        stream.step(today.drop(columns="Volume"))
    assert len(stream.step(today)) == 9
    with pytest.raises(NextrowError, match="20190405 is not after the last one"):
        stream.step(today)


@pytest.mark.parametrize("name", ["format-1-prices", "format-2-prices"])
def test_a_released_bundle_answers_its_bars_as_it_did(name):
    run, bars = (
        nextrow.load_run(RELEASED / name / "run"),
        pd.read_csv(RELEASED / name / "prices.csv"),
    )
    bundle, n_rows = nextrow.load_bundle(run.folder), len(run.holdout)
    first = str(pd.Timestamp(str(run.holdout["date"].min())).date())
    for table in (bundle.predict(bars), day_by_day(bundle, bars, first, "date")):
        table = table[table["date"] >= first].sort_values(["date", "ticker"])[:n_rows]
        np.testing.assert_allclose(table["prediction"], run.holdout["score"], atol=1e-5)
