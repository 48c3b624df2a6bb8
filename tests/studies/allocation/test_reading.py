import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nextrow import NextrowError
from nextrow.studies.allocation import Options, read_panel

TRAIN = "t,shop,size,y\n10,b,1.5,4\n9,b,,2\n9,a,0.5,1\n"
TEST = "t,shop,size\n100,a,0.25\n10,a,\n"
COLUMNS = {"period": "t", "entity": "shop", "floor_column": "size"}


def read(train=TRAIN, test=TEST, **options):
    Path("train.csv").write_text(train)
    Path("test.csv").write_text(test)
    return read_panel("train.csv", "test.csv", Options(**COLUMNS | options))


def assert_is_the_small_panel(panel):
    np.testing.assert_array_equal(panel.labels, [[1, 2], [np.nan, 4], [np.nan, np.nan]])
    np.testing.assert_array_equal(panel.features.ravel(), [0.5, np.nan, np.nan, 1.5, 0.25, np.nan])
    assert np.transpose(panel.test).tolist() == [[2, 0], [1, 0]]
    assert panel.protected[panel.test].tolist() == [True, False]


def test_periods_are_ranked_and_test_rows_keep_their_order():
    assert_is_the_small_panel(read())


def test_a_saved_index_and_a_spare_date_are_no_features():
    train = pd.read_csv(io.StringIO(TRAIN)).set_axis([7, 3, 5]).assign(opened="2019-03-01")
    train.to_parquet("train.parquet")
    test = pd.read_csv(io.StringIO(TEST))
    assert_is_the_small_panel(read_panel("train.parquet", test, Options(**COLUMNS)))


def test_a_spreadsheets_file_reads_the_same():
    train = "Sales\n\nY;Size;Shop;T\n4;1,5; B ;10\n;;;\n2;NA;b;9\n1;0,5;a;9\n"
    assert_is_the_small_panel(read(train))


@pytest.mark.parametrize(
    "periods",
    [
        ("2019-12-31", "2020-01-15", "2020-02-01"),
        ("31/12/2019", "15/01/2020", "28/02/2020"),
        ("31.12.2019", "15.01.2020", "28.02.2020"),
        ("2020-01-01 9:00", "2020-01-01 10:00", "2020-01-02 8:00"),
        ("2019Q4", "2020Q1", "2020Q2"),
        ("2020-9", "2020-10", "2021-1"),
        ('"990,025"', '"1,000,000"', '"1,016,064"'),
        ("-1", "0.5", "2"),
    ],
)
def test_periods_of_any_kind(periods):
    def respelt(text):
        for old, new in zip(("9", "10", "100"), periods, strict=True):
            text = text.replace(f"\n{old},", f"\n{new},")
        return text

    assert_is_the_small_panel(read(respelt(TRAIN), respelt(TEST)))


def test_words_row_numbers_and_test_labels_are_not_features():
    read()
    train, test = (pd.read_csv(f"{name}.csv").assign(town="Oslo") for name in ("train", "test"))
    panel = read(train.to_csv(), test.assign(y=7).to_csv())
    assert_is_the_small_panel(panel)
    assert "'town'" in panel.notes[0]
    assert "'y' is not read" in panel.notes[1]
    assert "the test rows that have no 'size': 1 of 2" in panel.notes[2]
    assert_is_the_small_panel(read_panel(train, test, Options(**COLUMNS)))
    assert_is_the_small_panel(
        read_panel(train.assign(x=1), test, Options(**COLUMNS, features="s*"))
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"train": TRAIN + "9,a,1,1\n"},
            "train.csv, line 5: line 4 has the same period and entity",
        ),
        ({"test": TEST + "9,b,1\n"}, "test.csv, line 4: line 3 of the training table has the same"),
        ({"train": TRAIN + "8,a,big,1\n"}, "line 5, column 'size': 'big' is not a number"),
        ({"train": TRAIN + "8,a,1,inf\n"}, "line 5, column 'y': the label is infinite"),
        ({"train": TRAIN + ",a,1,1\n"}, "line 5, column 't': the period is missing"),
        ({"train": TRAIN + "soon,a,1,1\n"}, "line 5, column 't'"),
        ({"test": TEST + "8,,1\n"}, "line 4, column 'shop': the name is missing"),
        ({"train": "t,shop,size,y\n1,a,1,\n"}, "it has no labels"),
        ({"test": "t,shop,size\n2021-05-06,a,1\n"}, "dates in one table and numbers in the other"),
        ({"train": TEST, "test": TRAIN}, "train.csv: no column 'y'.*--target"),
        ({"test": "t,shop\n1,a\n", "floor": 0}, "test.csv: no column 'size'.*--features"),
        ({"floor_column": "age"}, "test.csv: no column 'age'.*--floor 0"),
        ({"entity": "T"}, "must be three columns"),
        ({"features": "size,y"}, "column 'y': a feature cannot be the period, entity or target"),
        (
            {"train": TRAIN + "".join(f"{t},c,1,1\n" for t in range(2001))},
            "limits are 2,000 periods",
        ),
    ],
)
def test_faults_are_named(change, message):
    with pytest.raises(NextrowError, match=message):
        read(**change)
