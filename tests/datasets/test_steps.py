"""The simulator against written-out steps, and playback against least squares."""

from pathlib import Path

import numpy as np
import pytest

from nextrow import Bundle
from nextrow.datasets.playback import play
from nextrow.datasets.schema import Schema
from nextrow.datasets.steps import each_run, each_step, labels_of
from nextrow.datasets.store import read_store
from nextrow.datasets.store_writer import StoreWriter
from nextrow.engine.ensemble import Blend, Member
from nextrow.engine.online import Updates
from nextrow.engine.program import INPUT, Program


def stored(reveal, date, time, symbol, x, y):
    schema = Schema(features=["x"], returns=["y"], in_steps=True, reveal=reveal)
    Path("store").mkdir()
    writer, n = StoreWriter(Path("store"), schema), len(date)
    writer.append(date=date, time=time, symbol=symbol, features=x, returns=y)
    writer.append(ts_id=range(n), weight=np.ones(n))
    writer.finish(n, [])
    return read_store(Path("store"))


def small(reveal):
    date, time = [3, 3, 3, 4, 7, 7, 7], [0, 0, 5, 0, 1, 2, 2]
    return stored(reveal, date, time, [0, 1, 0, 1, 0, 0, 1], np.zeros(7), np.arange(7))


def spans(steps):
    return [[part and (part.start, part.stop) for part in step] for step in steps]


@pytest.mark.parametrize(
    ("reveal", "revealed"),
    [
        ((1, "days"), [(0, 0), None, (0, 3), (3, 4), None]),
        ((2, "days"), [(0, 0), None, (0, 0), (0, 3), None]),
        ((2, "steps"), [(0, 0), (0, 0), (0, 2), (2, 3), (3, 4)]),
        (None, [None] * 5),
    ],
)
def test_each_step_comes_with_the_labels_that_are_due(reveal, revealed):
    rows = [(0, 2), (2, 3), (3, 4), (4, 5), (5, 7)]
    found = spans(each_step(small(reveal), slice(0, 7)))
    assert found == [*map(list, zip(rows, revealed, strict=True))]


def test_runs_hold_whole_steps_and_end_with_their_day():
    store = small((1, "days"))
    assert spans(each_run(store, slice(2, 6))) == [
        [(2, 3), None],
        [(3, 4), (0, 3)],
        [(4, 7), (3, 4)],
    ]
    time, symbol, values, date = labels_of(store, slice(0, 3), ["other", "Y"])
    assert (time.tolist(), symbol.tolist(), date) == ([0, 0, 5], [0, 1, 0], 3)
    np.testing.assert_array_equal(values, [[np.nan, 0], [np.nan, 1], [np.nan, 2]])


@pytest.mark.parametrize("reveal", [(1, "days"), (4, "days"), (1, "steps"), (7, "steps")])
def test_updates_learn_from_each_label_once_it_is_revealed_and_no_sooner(reveal):
    rng, (date, time, symbol) = np.random.default_rng(0), np.indices((12, 3, 4)).reshape(3, -1)
    x = rng.normal(size=len(date)).astype(np.float32)
    y = np.where(rng.random(len(x)) < 0.1, np.nan, date * x + rng.normal(size=len(x)))
    store = stored(reveal, date, time, symbol, x, y)
    model = Program(1)
    model.dense(INPUT, [[0.0]])
    members = [Member("zero", "nets", Program(1), model, basis=INPUT)]
    bundle = Bundle(members, Blend(), store.schema.model_dump(), updates=Updates(3, 2))

    clock, wanted = date if reveal[1] == "days" else 3 * date + time, []
    for row in range(24, len(x)):
        morning = clock[date == date[row]][0]  # a correction is refitted once a day
        known = (clock <= morning - reveal[0]) & (date >= 2) & ~np.isnan(y)
        fading = 0.5 ** ((date[known].max(initial=0) - date[known]) / 3)
        wanted.append(x[row] * (fading @ (x * y)[known]) / (fading @ (x * x)[known] + 2))
    for timed in (True, False):
        played = play(bundle, store, slice(24, len(x)), timed=timed)
        np.testing.assert_allclose(played.score, wanted, rtol=1e-4, atol=1e-5)
        assert len(played.seconds) == 30 * timed
    whole = play(bundle, store, slice(0, len(x)), timed=False, learn_from=2)
    np.testing.assert_array_equal(whole.score, np.append(np.zeros(24), played.score))

    # A caller who leaves out the labels' day gets the one that is due.
    stream, found = bundle.batch_stream(), []
    for rows, revealed in each_step(store, slice(24, len(x))):
        if revealed is not None:
            stream.learn(*labels_of(store, revealed)[:3])
        found.append(stream.step(x[rows, None], date[rows.start], time[rows], symbol[rows], 1))
    np.testing.assert_array_equal(np.concatenate(found), played.score)
