import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nextrow
from nextrow import NextrowError


def play(bundle, table):
    """Each row's action and score, one row at a time."""
    acting, scoring = bundle.stream(), bundle.stream()
    rows = zip(table[bundle.features].to_numpy(), table["date"], table["weight"], strict=True)
    return np.array([(acting.step(*row), scoring.score(*row[:2])) for row in rows])


@pytest.mark.parametrize("cut", [3, 500, 1234])
def test_changing_later_rows_never_changes_an_earlier_action(finished_run, table, cut):
    bundle, table = finished_run.bundle, table[:2000]
    changed = table.copy()
    changed.loc[cut:, bundle.features] = table.loc[cut:, bundle.features].to_numpy()[::-1] * 9 + 1
    before, after = play(bundle, table), play(bundle, changed)
    np.testing.assert_array_equal(before[:cut], after[:cut])
    assert (before[cut:, 0] != after[cut:, 0]).any()


def test_the_batch_form_is_identical_and_rows_of_no_weight_still_count(finished_run, table):
    bundle, weighted = finished_run.bundle, table["weight"] > 0
    played, scores = play(bundle, table), bundle.scores(table, table["date"])
    np.testing.assert_array_equal(played, np.c_[weighted & (scores >= 0.5), scores])
    assert (bundle.scores(table[weighted], table["date"][weighted]) != scores[weighted]).any()


def test_features_are_matched_by_name(finished_run, table):
    bundle, row = finished_run.bundle, table[:1]
    wanted = bundle.stream().score(row[bundle.features].to_numpy()[0], 0)
    shuffled = row[row.columns[::-1]].rename(columns=str.upper)
    for form in (shuffled, shuffled.iloc[0], shuffled.iloc[0].to_dict(), pl.from_pandas(shuffled)):
        assert bundle.stream().score(form, 0) == wanted
    with pytest.raises(NextrowError, match="lacks the features 'feature_7'"):
        bundle.stream().score(row.drop(columns="feature_7"), 0)


def test_a_row_with_names_may_hold_its_own_date_and_weight(finished_run, table):
    bundle, rows = finished_run.bundle, table[:200]
    apart, whole = bundle.stream(), bundle.stream()
    wanted = [apart.step(row, row["date"], row["weight"]) for _, row in rows.iterrows()]
    assert set(wanted) == {0, 1}
    assert [whole.step(rows[i : i + 1]) for i in range(len(rows))] == wanted
    with pytest.raises(NextrowError, match="give both a date and a weight"):
        whole.step(np.zeros(132))


def test_infinite_values_are_missing(finished_run, table):
    bundle = finished_run.bundle
    infinite = bundle.scores(table.fillna(np.inf), table["date"])
    np.testing.assert_array_equal(infinite, bundle.scores(table, table["date"]))


def test_a_stream_refuses_going_back_in_time_and_bad_weights(finished_run):
    stream, row = finished_run.bundle.stream(), np.zeros(130)
    stream.step(row, 5, 1.0)
    with pytest.raises(NextrowError, match="day 4 came after day 5"):
        stream.step(row, 4, 1.0)
    with pytest.raises(NextrowError, match="day 5 came after day 6"):
        stream.scores([row, row], [6, 5])
    with pytest.raises(NextrowError, match="weight is nan"):
        stream.step(row, 5, np.nan)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("arrays.npz", lambda data: data[:-100], "checksum"),
        ("arrays.npz", lambda data: data[:999] + bytes([data[999] ^ 1]) + data[1000:], "checksum"),
        ("bundle.json", lambda data: data[:500], "damaged"),
        ("bundle.json", lambda data: b"[]", "damaged"),
        ("bundle.json", lambda data: data.replace(b'"keep": 0.6', b'"keep": 0.7'), "checksum"),
        ("bundle.json", lambda data: data.replace(b'version": 3', b'version": 9'), "upgrade"),
    ],
)
def test_a_damaged_bundle_is_refused(finished_run, name, damage, message):
    file = Path(shutil.copytree(finished_run.folder / "bundle", "copy")) / name
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(NextrowError, match=f"copy.*{message}"):
        nextrow.load_bundle("copy")


def test_the_engine_folder_serves_alone_on_a_cpu_without_avx(finished_run, table, monkeypatch):
    shutil.copytree(Path(nextrow.__file__).parent / "engine", "engine")
    bundle = finished_run.bundle
    np.save("rows.npy", table[bundle.features][:200])
    code = (
        "import sys, numpy; sys.modules.update(nextrow=None, pandas=None, torch=None);"
        "from engine.bundle import load_bundle;"
        "print(load_bundle(sys.argv[1]).scores(numpy.load('rows.npy'), [0] * 200).tolist())"
    )
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    printed = subprocess.check_output([sys.executable, "-c", code, finished_run.folder])
    np.testing.assert_allclose(
        json.loads(printed), bundle.scores(table[:200], [0] * 200), atol=1e-6
    )
