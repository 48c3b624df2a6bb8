"""Online updates, against least squares written out in numpy."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nextrow import Bundle, NextrowError, load_bundle
from nextrow.datasets.schema import Schema
from nextrow.engine.ensemble import Blend, Member
from nextrow.engine.online import Updates
from nextrow.engine.program import INPUT, Program
from nextrow.engine.storage import _checksum

FEATURES, UPDATES = ["a", "b", "c"], Updates(half_life=2, ridge=7)
SCHEMA = Schema(features=FEATURES, returns=["y"], time="time_id", symbol="symbol_id").model_dump()
HIDDEN = np.random.default_rng(0).normal(size=(3, 5, 3))


def member(i):
    model = Program(3)
    hidden = model.activation(model.dense(INPUT, HIDDEN[i]), "tanh")
    model.dense(hidden, [[0.1] * 5])
    return Member(f"net {i}", "nets", Program(3), model, basis=hidden)


@pytest.fixture(scope="module")
def bundle():
    return Bundle([member(i) for i in range(3)], Blend(), SCHEMA, updates=UPDATES)


@pytest.fixture(scope="module")
def rows():
    """The second day is longer than one block of the stream's log."""
    rng = np.random.default_rng(1)
    keys = [
        (day, time, symbol)
        for day, n_times in enumerate([3, 60, 4, 2])
        for time in range(n_times)
        for symbol in day + rng.permutation(50)[:39]
    ]
    frame = pd.DataFrame(keys, columns=["date_id", "time_id", "symbol_id"])
    frame[FEATURES] = rng.normal(size=(len(frame), 3))
    return frame.assign(weight=rng.lognormal(size=len(frame)), y=frame["a"] + frame["date_id"])


def played(predict, rows, form=lambda frame: frame):
    answers = []
    for (date, time), step in rows.groupby(["date_id", "time_id"]):
        lags = rows[rows["date_id"] == date - 1].sample(frac=1, random_state=0)
        lags = lags[["symbol_id", "time_id"]].assign(y_lag_1=lags["y"], date_id=date)
        answers.append(predict(form(step.drop(columns="y")), None if time else form(lags)))
    return np.concatenate(answers)


def by_least_squares(rows, members=range(3)):
    date, weight, y = (rows[name].to_numpy() for name in ("date_id", "weight", "y"))
    answers = []
    for i in members:
        basis = np.tanh(rows[FEATURES].to_numpy() @ HIDDEN[i].T)
        frozen = 0.1 * basis.sum(axis=1)
        answers.append(frozen.copy())
        for day in np.unique(date)[1:]:
            past = (date < day) & ~np.isnan(y)
            fading = 0.5 ** ((day - 1 - date[past]) / UPDATES.half_life)
            root = np.sqrt(fading * weight[past] / np.average(weight[past], weights=fading))
            design = np.vstack([root[:, None] * basis[past], UPDATES.ridge**0.5 * np.eye(5)])
            change = np.linalg.lstsq(design, np.r_[root * (y - frozen)[past], np.zeros(5)])[0]
            answers[-1][date == day] += basis[date == day] @ change
    return np.median(answers, axis=0)


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas])
def test_updates_are_ridge_regression_with_forgetting(bundle, rows, form):
    rows = rows.assign(y=rows["y"].mask(rows.index % 7 == 0))
    found = played(bundle.batch_stream().predict, rows, form)
    np.testing.assert_allclose(found, by_least_squares(rows), atol=1e-4)


def test_the_frozen_answers_are_those_of_a_bundle_without_updates(bundle, rows):
    stream, frozen = bundle.batch_stream(), Bundle(bundle.members, Blend(), SCHEMA).batch_stream()
    beside = played(lambda *call: (stream.predict(*call), stream.frozen)[1], rows)
    np.testing.assert_array_equal(beside, played(frozen.predict, rows))
    assert np.abs(beside - by_least_squares(rows)).max() > 0.1


def test_a_saved_bundle_learns_the_same(bundle, rows):
    bundle.save("bundle")
    loaded = load_bundle("bundle")
    assert loaded.updates == UPDATES
    assert json.loads(Path("bundle/bundle.json").read_bytes())["format_version"] == 3
    np.testing.assert_array_equal(
        *(played(b.batch_stream().predict, rows) for b in (bundle, loaded))
    )
    with pytest.raises(NextrowError, match="use batch_stream"):
        loaded.stream()


def with_node(op, *inputs, **settings):
    node = {"op": op, "inputs": inputs, "settings": settings}
    return lambda saved: saved["programs"][1]["nodes"].append(node)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda saved: saved["members"][0].update(basis=99), "basis is not a node"),
        (lambda saved: saved["members"][0].update(basis=-1), "basis is not a node"),
        (lambda saved: saved["updates"].update(ridge=0), "above zero"),
        (lambda saved: saved["updates"].update(half_life=np.nan), "above zero"),
        (lambda saved: saved["schema"].update(returns=[]), "name of its label"),
        (lambda saved: saved["schema"].update(in_steps=False), "need rows that come in steps"),
        (with_node("past_labels", 0, n_labels=10**9), "the schema's 1 labels"),
        (with_node("rolling", 0, window=0), "does not fit"),
        (with_node("rolling", 0, window=10**9), "does not fit"),
        (with_node("correction", 2, 3), "cannot hold a correction"),
        (with_node("ids", 0), "one value a row"),
    ],
)
def test_damage_is_refused_on_loading_even_under_a_right_checksum(bundle, damage, message):
    bundle.save("bundle")
    file = Path("bundle/bundle.json")
    saved = json.loads(file.read_bytes())
    del saved["checksum"]
    damage(saved)
    saved["checksum"] = _checksum(saved, Path("bundle/arrays.npz").read_bytes())
    file.write_text(json.dumps(saved))
    with pytest.raises(NextrowError, match=f"bundle: the bundle is damaged: .*{message}"):
        load_bundle("bundle")


def test_members_that_are_shed_and_brought_back_keep_what_they_learned(bundle, rows):
    streams = [bundle.batch_stream()]

    def predict(test, lags):
        if members := {(2, 1): [0], (2, 3): [0, 1, 2]}.get(tuple(test.iloc[0, :2])):
            streams.append(bundle.batch_stream(members, after=streams[-1]))
        return streams[-1].predict(test, lags)

    found, today = played(predict, rows), rows["date_id"] == 2
    alone, back = today & rows["time_id"].between(1, 2), today & (rows["time_id"] == 3)
    np.testing.assert_allclose(found[alone], by_least_squares(rows, [0])[alone], atol=1e-4)
    np.testing.assert_allclose(found[back], by_least_squares(rows, [0, 1, 2])[back], atol=1e-4)


def test_a_day_whose_labels_never_came_is_not_matched_with_later_ones(bundle):
    stream, fresh, step = bundle.batch_stream(), bundle.batch_stream(), np.ones((1, 3))
    stream.step(5 * step, 0, 0, [1], 1)
    for each in (stream, fresh):
        each.step(step, 1, 0, [1], 1)
        each.learn([0], [1], [4.0])
    assert stream.step(step, 2, 0, [1], 1) == fresh.step(step, 2, 0, [1], 1) != fresh.frozen


def test_what_would_leak_or_split_a_step_is_refused(bundle, rows):
    stream, step = bundle.batch_stream(), np.zeros((2, 3))
    stream.step(step, 0, 4, [0, 1], 1)
    with pytest.raises(NextrowError, match="day 0, time 4 came after day 0, time 4"):
        stream.step(step, 0, 4, [2, 3], 1)
    with pytest.raises(NextrowError, match="the symbol is -1"):
        stream.step(step, 0, 5, [0, -1], 1)
    with pytest.raises(NextrowError, match="2 symbols, but 3 weights"):
        stream.step(step, 0, 5, [0, 1], [1, 1, 1])
    with pytest.raises(NextrowError, match="one date_id and one time_id"):
        stream.predict(rows[:50])
    with pytest.raises(NextrowError, match="lags came in the middle of day 0"):
        stream.predict(rows[:5].assign(time_id=9), rows)
    stream.learn([4, 4], [0, 1], [1.0, 2.0])
    with pytest.raises(NextrowError, match="day 0, time 6 came after day 0, its labels"):
        stream.step(step, 0, 6, [0, 1], 1)


def test_a_notebook_shows_members_names_as_text():
    shown = Bundle([member(0)._replace(name="<b>")], Blend(), SCHEMA)._repr_html_()
    assert "<td>&lt;b&gt;</td><td>nets</td><td>all</td><td>3</td><td>1</td><td>20</td>" in shown
