import csv

import polars as pl

from nextrow.io.writing import write_table

FRAME = pl.DataFrame({"=name": ["=1+1", "@a", "-5", "a-b", None], "size": [-1, 2, 3, 4, 5]})


def test_a_csv_file_holds_no_formula(tmp_path):
    write_table(tmp_path / "table.csv", [FRAME[:1], FRAME[1:]])
    with (tmp_path / "table.csv").open() as file:
        names, sizes = zip(*csv.reader(file), strict=True)
    assert names == ("'=name", "'=1+1", "'@a", "-5", "a-b", "")
    assert sizes == ("size", "-1", "2", "3", "4", "5")


def test_parquet_keeps_text_as_it_is(tmp_path):
    write_table(tmp_path / "table.parquet", [FRAME])
    assert pl.read_parquet(tmp_path / "table.parquet").equals(FRAME)
