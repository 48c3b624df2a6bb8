import numpy as np
import pytest

from nextrow import NextrowError
from nextrow.studies.eras import read_panel


def test_one_file_and_two_give_the_same_panel(few):
    few.to_csv("both.csv", index=False)
    few[:2].to_csv("train.csv", index=False)
    few[2:].rename(columns=str.upper).iloc[:, ::-1].to_csv("tournament.csv", index=False, sep=";")
    for panel in (read_panel("both.csv"), read_panel("train.csv", "tournament.csv")):
        assert panel.ids.to_list() == ["007", "1e3", "0a", "10", "02"]
        assert panel.era.tolist() == [10, 2, 11, -1, -1]
        assert panel.part.tolist() == [0, 0, 1, 2, 3]
        assert panel.feature_names == ["feature2", "feature10"]
        np.testing.assert_array_equal(panel.features, few[panel.feature_names].astype("float32"))
        np.testing.assert_array_equal(panel.target, [1, 0, 1, np.nan, np.nan])
        assert panel.calendar.layout == "months"


def test_without_data_type_the_target_tells_the_parts_apart(few):
    few = few.drop(columns="data_type")
    assert read_panel(few).part.tolist() == [0, 0, 0, 3, 3]
    assert read_panel(few[:2], few[2:]).part.tolist() == [0, 0, 1, 3, 3]


def test_one_of_several_targets(few):
    few = few.rename(columns={"target": "target_ken"}).assign(target_bernie=1 - few.target)
    assert read_panel(few).target[:3].tolist() == [0, 1, 0]
    assert "target_bernie, of 2" in read_panel(few).notes[0]
    assert read_panel(few, target="ken").target[:3].tolist() == [1, 0, 1]
    assert read_panel(few, features="*").feature_names == ["feature2", "feature10"]
    with pytest.raises(NextrowError, match=r"no target 'bob'.*'target_bernie'"):
        read_panel(few, target="bob")


def test_todays_files_stay_int8(few):
    today = few.assign(era=["0010", "0002", "0011", "0012", "X"], feature2=[0, 1, 2, 3, 4])
    today = today.assign(feature10=[4, None, 0, 0, 0]).astype({"feature10": "Int8"}).set_index("id")
    today[:2].to_parquet("train.parquet")
    today[2:4].to_parquet("validation.parquet")
    today[4:].drop(columns="target").to_parquet("live.parquet")
    panel = read_panel("train.parquet", "validation.parquet", "live.parquet")
    assert panel.features.dtype == np.int8
    assert panel.features.T.tolist() == [[0, 1, 2, 3, 4], [4, 2, 0, 0, 0]]
    assert panel.era.tolist() == [10, 2, 11, 12, -1]
    assert panel.ids[0] == "007"
    assert panel.calendar.layout == "weeks"
    with pytest.raises(NextrowError, match="use files of one kind"):
        read_panel("train.parquet", today[2:].assign(feature2=0.25))


def test_whole_numbers_in_the_first_rows_only_are_still_floats(few, monkeypatch):
    monkeypatch.setattr("nextrow.io.arrow_table._BATCH_CELLS", 12)
    panel = read_panel(few.assign(feature2=[1, None, -1, 260, 0.5], feature10=0))
    np.testing.assert_array_equal(panel.features[:, 0], [1, np.nan, -1, 260, 0.5])


@pytest.mark.parametrize(
    ("column", "row", "value", "message"),
    [
        ("era", 1, "May", "line 3, column 'era': 'May' is not an era"),
        ("era", 2, "eraX", "line 4, column 'era': a row with a target needs a numbered era"),
        ("data_type", 0, None, "line 2, column 'data_type': an empty cell is not one of train"),
        ("target", 0, 2, "line 2, column 'target': a target must be from 0 to 1"),
        ("id", 4, "10", "line 6: an earlier row has the id '10'"),
        ("id", 3, None, "line 5, column 'id': the id is missing"),
        ("id", 3, "=1+1", "line 5, column 'id': a spreadsheet would run this id"),
        ("feature2", 2, "high", "line 4, column 'feature2': 'high' is not a number"),
    ],
)
def test_a_bad_cell_is_named(few, column, row, value, message):
    few = few.astype(object)
    few.loc[row, column] = value
    few.to_csv("both.csv", index=False)
    with pytest.raises(NextrowError, match=f"both.csv, {message}"):
        read_panel("both.csv", ids_for_csv=True)


def test_files_that_do_not_go_together(few):
    with pytest.raises(NextrowError, match="give the training file first"):
        read_panel(few[2:], few[:2])
    with pytest.raises(NextrowError, match="no column 'feature2'"):
        read_panel(few[:2], few[2:].drop(columns="feature2"))
    with pytest.raises(NextrowError, match="no column 'target'"):
        read_panel(few.drop(columns="target"))
