"""Tables that are in no competition's layout."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nextrow import NextrowError, load_data
from nextrow.datasets import market_tables
from nextrow.datasets.prepare import open_store
from nextrow.datasets.schema import DataOptions

TEXT = """when,ticker,id,sector,x,updated,fwd_2h,y
2024-03-02 09:00:00.25,B,r4,bank,4,2024-03-05,0,
2024-03-01 10:00:00,B,r2,NA,2,2024-03-05,0,0.2
2024-03-01 09:30:00,007,r1,tech,1,2024-03-05,0,0.1
2024-03-01 10:00:00,007,r3,tech,3,2024-03-05,0,inf
"""
HOUR = 3_600_000_000


def saved(text, name="t.csv"):
    Path(name).write_text(text)
    return name


@pytest.mark.parametrize(
    "read", [str, pl.read_csv, lambda file: pd.read_csv(file, dtype={"sector": "category"})]
)
def test_timestamps_text_and_missing_labels(read):
    store = load_data(read(saved(TEXT)), target="y", day="when")
    schema = store.schema
    assert (schema.purpose, schema.in_steps, schema.reveal) == ("predict", True, (1, "days"))
    assert (schema.features, schema.categories) == (("sector", "x"), {"sector": ("bank", "tech")})
    assert store.date.tolist() == [20240301, 20240301, 20240301, 20240302]
    assert store.time.tolist() == [9.5 * HOUR, 10 * HOUR, 10 * HOUR, 9 * HOUR + 250_000]
    assert store.weight.tolist() == [1] * 4
    np.testing.assert_array_equal(store.features, [[1, 1], [1, 3], [np.nan, 2], [0, 4]])
    np.testing.assert_array_equal(store.resp, [0.1, np.nan, 0.2, np.nan])
    assert store.input_places().tolist() == [2, 3, 1, 0]
    assert {name: keys.tolist() for name, keys in store.key_columns(slice(1, 3)).items()} == {
        "when": ["2024-03-01 10:00:00"] * 2,
        "ticker": ["007", "B"],
        "id": ["r3", "r2"],
    }
    assert "'fwd_2h'" in store.notes[0]
    assert "'updated'" in store.notes[1]


def test_a_later_file_is_read_with_the_bundles_codes():
    like = load_data(saved(TEXT), target="y", day="when").schema
    later = pd.DataFrame({"WHEN": "2025-01-01", "ticker": [5, 7], "sector": ["mine", "tech"]})
    store = open_store(later.assign(x=0), DataOptions(), like)
    assert (store.symbols, store.symbol.tolist()) == (["007", "B", "5"], [2, 0])
    np.testing.assert_array_equal(store.features[:, 0], [np.nan, 1])
    assert open_store("t.csv", DataOptions(), like).folder.samefile(
        load_data("t.csv", target="y", day="when").folder
    )


@pytest.mark.parametrize(
    ("columns", "options", "wanted"),
    [
        ({"date": [1, 2, 3]}, {"target": "y"}, (True, "predict", None)),
        ({"date": [1, 1, 2]}, {"target": "y"}, (False, "predict", None)),
        ({"date": [1, 1, 2], "stock": list("aba")}, {"target": "y"}, (True, "predict", "stock")),
        ({"date": 1, "s": [3, 10**6, 4]}, {"returns": "y", "symbol": "s"}, (True, "trade", "s")),
        ({"date": [1, 2, 3]}, {"returns": "y"}, (False, "trade", None)),
    ],
)
def test_the_keys_decide_how_rows_arrive(columns, options, wanted):
    table = pd.DataFrame({**columns, "feature_x": [1, 2, 3], "y": 0.0})
    store = load_data(table, **options)
    assert (store.schema.in_steps, store.schema.purpose, store.schema.symbol) == wanted
    assert pd.DataFrame(store.key_columns(slice(0, 3))).to_dict() == table[[*columns]].to_dict()


@pytest.mark.parametrize(
    "times",
    [
        ["09:30:00", "9:30:01.5", "1:00 PM"],
        [34200, 34201.5, 46800],
        pd.to_timedelta([34200, 34201.5, 46800], "s"),
        pd.Timestamp("2024-03-01") + pd.to_timedelta([34200, 34201.5, 46800], "s"),
    ],
)
def test_each_kind_of_time_column(times):
    table = pd.DataFrame({"date": "2024-03-01", "time": times, "x": 1, "y": 0})
    assert (load_data(table, target="y").time / 1e6).tolist() == [34200, 34201.5, 46800]


def test_a_clock_that_is_put_back_repeats_no_step():
    stamps = pd.date_range("2023-11-05", periods=26, freq="h", tz="America/New_York")
    table = pd.DataFrame({"x": 1.0, "y": 0.0}, stamps)
    table.to_csv("t.csv")
    for data in (table, "t.csv"):
        store = load_data(data, target="y")
        assert (store.time / HOUR).tolist() == [*range(25), 0]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (TEXT.replace("007,r3", "B,r3"), {}, "line 5, column 'ticker': line 3 has the same day, t"),
        (TEXT.replace("r3", "r4"), {}, "line 5, column 'id': line 2 has the same id"),
        (TEXT.replace("B,r2", ",r2"), {}, "line 3, column 'ticker': the value is missing"),
        (TEXT.replace("tech,1", "tech,one"), {}, "line 4, column 'x': 'one' is not a number"),
        (TEXT, {"features": "x,updated"}, "line 2, column 'updated': '2024-03-05' is not a num"),
        (TEXT, {"returns": "y"}, "and not both"),
        (TEXT, {"reveal": "0 days"}, "must be a delay such as 2days"),
        (TEXT, {"pooled": "x"}, "'x', which is not among the labels"),
    ],
)
def test_bad_input(text, options, message):
    with pytest.raises(NextrowError, match=message):
        load_data(saved(text), target="y", day="when", **options)


def test_only_the_first_label_is_pooled_unless_names_or_options_say_so():
    table = pd.DataFrame(1, [0], ["date", "resp", "resp_1", "other", "feature_0"])
    assert load_data(table, returns="resp,other,resp_1").schema.pooled == ("resp", "resp_1")
    assert load_data(table, returns="other,resp").schema.pooled == ("other",)
    assert load_data(table, returns="other,resp", pooled="RESP").schema.pooled == ("other", "resp")


def test_features_keep_the_digits_that_float32_would_lose():
    x = np.random.default_rng(0).normal(size=(3, 500))
    price = 60_000 + np.arange(500) + 0.01 * x[2]
    table = pd.DataFrame({"far": 1.7e9 + 10 * x[0], "near": x[1], "price": price, "flat": 0.1})
    store = load_data(table.assign(date=range(500), y=0)[::-1], target="y")
    assert (store.schema.wide, store.schema.offsets) == (("far", "price"), {"far": table.far[0]})
    np.testing.assert_array_equal(store.to_frame()[["far", "price"]], table[["far", "price"]])
    plain = load_data(table[["near", "flat"]].assign(date=range(500), y=0), target="y")
    assert plain.features.dtype == np.float32


@pytest.mark.parametrize("keeps_its_time", [False, True])
def test_a_file_that_changes_while_it_is_read_leaves_no_store(keeps_its_time, monkeypatch):
    monkeypatch.setenv("NEXTROW_CACHE", "cache")
    file, write = Path(saved(TEXT)), market_tables.write_store
    stat = file.stat()

    def interrupted(*arguments):
        saved(TEXT.replace("0.2\n", "0.7\n"))
        os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns + (not keeps_its_time)))
        write(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(market_tables, "write_store", interrupted)
        with pytest.raises(NextrowError, match=r"t\.csv: it changed while it was read"):
            load_data(file, target="y", day="when")
    assert load_data(saved(TEXT), target="y", day="when").resp[2] == 0.2


def test_names_that_were_reordered_in_the_manifest_are_noticed():
    import shutil

    folder = shutil.copytree(load_data(saved(TEXT), target="y", day="when").folder, "store")
    manifest = Path(folder, "store.json")
    text = manifest.read_text()
    for one, other in (('"sector",', '"x"'), ('"007",', '"B"'), ('"bank",', '"tech"')):
        swapped = text.replace(other, one[:-1], 1).replace(one, other + ",", 1)
        manifest.write_text(swapped)
        with pytest.raises(NextrowError, match=r"store\.json has changed since it was written"):
            load_data(folder)
