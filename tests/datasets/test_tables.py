import gzip
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nextrow import NextrowError, load_data
from nextrow.io import text_table

CLEAN = """date,weight,resp,feature_1,feature_2
20200130,1.5,0.25,1234.5,
20200130,0,-0.5,-2,3
20200203,2,0.125,inf,4
"""


def load(text, name="t.csv", **options):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_data(name, **options)


def dated(first, second):
    return CLEAN.replace("20200130", first).replace("20200203", second)


def assert_clean(store):
    assert store.date.tolist() == [20200130, 20200130, 20200203]
    assert store.weight.tolist() == [1.5, 0, 2]
    assert store.resp.tolist() == [0.25, -0.5, 0.125]
    np.testing.assert_array_equal(store.features, [[1234.5, np.nan], [-2, 3], [np.nan, 4]])


SPELLINGS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "and thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands": CLEAN.replace("1234.5", '"$1,234.50"'),
    "percent": CLEAN.replace("0.25", "25%").replace("-0.5", "(0.5)"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": "Trades, 2020\nmade by hand,,,,\n\n" + CLEAN,
    "empty rows": CLEAN.replace("3\n", "3\n\n,,,,\n  \n") + "\n\n",
    "header case": CLEAN.replace("date,weight", "Date, WEIGHT ").replace("feature_", "Feature "),
    "spaces": CLEAN.replace(",", ", "),
    "NA": CLEAN.replace("5,\n", "5,NA\n").replace("inf", "null"),
    "no last newline": CLEAN.strip(),
    "index": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "iso": dated("2020-01-30", "2020-02-03"),
    "zone": dated("2020-01-30 23:00:00-05:00", "2020-02-03T00:10:00Z"),
    "month first": dated("1/30/2020", "2/3/2020"),
    "day first": dated("30.01.2020", "03.02.2020"),
    "digits": dated("30012020", "3022020"),
    "short years": dated("30/01/20", "03/02/20"),
    "month names": dated("30-Jan-20", '"February 3, 2020"'),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("block_bytes", [1 << 20, 70])
def test_each_way_of_saving_gives_the_same_store(spelling, block_bytes, monkeypatch, tmp_path):
    monkeypatch.setattr(text_table, "_BLOCK_BYTES", block_bytes)
    monkeypatch.setenv("NEXTROW_CACHE", str(tmp_path))
    assert_clean(load(SPELLINGS[spelling]))


@pytest.mark.parametrize("suffix", ["csv.gz", "csv.bz2", "csv.xz", "zip", "parquet", "feather"])
def test_each_format_with_columns_in_any_order_and_cut_short(suffix):
    frame, path = load(CLEAN).to_frame().reset_index().iloc[:, ::-1], Path(f"t.{suffix}")
    getattr(frame, f"to_{suffix}", frame.to_csv)(path)
    assert_clean(load_data(path))
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(NextrowError, match=f"{path}: the file is damaged or cut short"):
        load_data(path)


def test_frames_and_kaggles_archive():
    load(CLEAN)
    assert_clean(load_data(pd.read_csv("t.csv", index_col="date", parse_dates=True)))
    assert_clean(load_data(pl.read_csv("t.csv")))
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.writestr("example_test.csv", "a,b\n1,2\n")
        archive.writestr("train.csv", CLEAN)
    assert_clean(load_data("all.zip"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        (CLEAN.splitlines()[0], "header but no rows"),
        (CLEAN.partition("\n")[2], "found no header"),
        (CLEAN[:-7], "line 4: it has 3 fields, and the header has 5"),
        (CLEAN.replace("-2,3", "-2,3,9"), "line 3: it has 6 fields"),
        (CLEAN.replace("weight", "wieght"), r"no column 'weight' \(did you mean 'wieght'"),
        (CLEAN.replace("feature_2", "Feature_1"), "'Feature_1' more than once"),
        (CLEAN.replace("\n", "\n\n").replace("-2", "n.a"), "line 5, column 'feature_1': 'n.a' is"),
        (CLEAN.replace("-2", '"1,2"'), "line 3, column 'feature_1': '1,2' is not a number"),
        (CLEAN.replace(",2,", ",-2,"), "line 4, column 'weight': the weight is negative"),
        (CLEAN.replace(",2,", ",,"), "line 4, column 'weight': the weight is missing"),
        (dated("1", "1.5"), "line 4, column 'date': the value must be a whole number"),
        (dated("2020-01-30", "2020-02-30"), "line 4, column 'date': '2020-02-30' is not"),
        (dated("01/02/2020", "02/02/2020"), "line 2, column 'date'.*--date-order"),
        (dated("21/01/14", "22/01/03"), "--date-order"),
        ("date;weight;resp;feature_1\n1;1,234;1;2\n", "--decimal"),
        ("date,weight,resp,feature_1,ts_id\n1,1,1,1,7\n1,1,1,1,7\n", "line 2 has the same id"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (gzip.compress(CLEAN.encode()), "not UTF-8"),
    ],
)
def test_bad_input_names_the_file_the_place_and_the_cause(text, message, monkeypatch, tmp_path):
    monkeypatch.setenv("NEXTROW_CACHE", str(tmp_path / "cache"))
    with pytest.raises(NextrowError, match=f"^t.csv.*{message}"):
        load(text)
    assert not list(tmp_path.glob("cache/stores/*"))


def test_an_option_settles_ambiguous_dates():
    text = dated("01/02/2020", "02/02/2020")
    assert load(text, date_order="dmy").date[0] == 20200201
    assert load(text, date_order="mdy").date[0] == 20200102


def test_unsorted_days_are_sorted_stably_and_by_time_of_day():
    rows = "".join(f"{day},1,0,{i}\n" for i, day in enumerate([2, 1, 2, 1, 0]))
    store = load("date,weight,resp,feature_0\n" + rows)
    assert store.features[:, 0].tolist() == store.ts_id.tolist() == [4, 1, 3, 0, 2]
    rows = "".join(f"2020-01-01 {time},1,0,0\n" for time in ["1:00 PM", "12:10 PM", "9:30 AM"])
    assert load("date,weight,resp,feature_0\n" + rows).ts_id.tolist() == [2, 1, 0]


def test_named_columns_never_make_a_return_a_feature():
    text, options = (
        "d,gain,f10,f2,resp_1\n1,0.5,10,2,0\n",
        {"day": "d", "weight": 1, "returns": "gain"},
    )
    store = load(text, features="*", **options)
    assert (store.schema.features, store.weight.tolist()) == (("f2", "f10"), [1])
    with pytest.raises(NextrowError, match="'gain': a feature cannot be"):
        load(text, features=["f2", "gain"], **options)
    with pytest.raises(NextrowError, match="name the features with --features"):
        load(text, **options)


def test_the_cache_goes_by_content_and_mends_itself():
    first = load(CLEAN)
    assert load_data(shutil.copy("t.csv", "copy.csv")).folder == first.folder
    assert load(CLEAN.replace("1.5", "2.5")).weight[0] == 2.5
    kept = Path(shutil.copytree(first.folder, "kept"))
    for folder in (first.folder, kept):
        (folder / "weight.bin").write_bytes(bytes(24))
    assert_clean(load_data("copy.csv"))
    with pytest.raises(NextrowError, match=r"kept: .*weight\.bin has changed"):
        load_data(kept)
