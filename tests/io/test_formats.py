"""Workbooks, folders and long text files give their rows, and name the place of a fault."""

from datetime import datetime
from pathlib import Path

import openpyxl
import polars as pl
import pytest

from nextrow import NextrowError
from nextrow.io import text_file, text_table
from nextrow.io.dates import parse_days
from nextrow.io.sources import open_table


def workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("t.xlsx")
    return "t.xlsx"


ROWS = [["date", "name", "x"], *([datetime(2020, 1, d), "é", d / 3e12] for d in range(1, 9))]


def test_a_workbook_is_read_past_its_title_and_its_notes():
    rows = [["Prices"], [], *ROWS, [datetime(2020, 1, 9), 7203], [43840, "a,\nb", "#N/A"]]
    table = open_table(workbook(notes=[["Made by hand"]], data=rows))
    frame, lines, *_ = table.read({"date": None, "name": None, "x": pl.Float64})
    assert frame["x"].to_list() == [
        *(pytest.approx(x, rel=1e-15) for *_, x in ROWS[1:]),
        None,
        None,
    ]
    assert frame["name"][-3:].to_list() == ["é", "7203", "a,\nb"]
    assert parse_days(table, frame["date"][:9], lines[:9]).day[-1] == 20200109
    assert lines[0] == 4


def test_a_workbook_of_several_tables_or_a_damaged_one_is_refused():
    with pytest.raises(NextrowError, match="just one of its sheets, 'AAA', 'BBB'"):
        open_table(workbook(AAA=ROWS, BBB=ROWS))
    Path("t.xlsx").write_bytes(Path("t.xlsx").read_bytes()[:-50])
    with pytest.raises(NextrowError, match="damaged or cut short"):
        open_table("t.xlsx")


def test_a_folders_files_may_be_saved_in_different_ways():
    Path("README.txt").write_text("Not a table")
    Path("BRK.B.csv").write_text("x,y\n1.5,2\n")
    Path("a.CSV").write_text("Y;X\n3;4,5\n5;oops\n")
    table = open_table(".")
    frame, lines, *_ = table.read({"x": None, "y": pl.Float64})
    assert frame["y"].to_list() == [2, 3, 5]
    assert table.file_names(lines).to_list() == ["BRK.B", "a", "a"]
    with pytest.raises(NextrowError, match=r"^a.CSV, line 3, column 'X': 'oops' is not a number"):
        table.read({"x": pl.Float64})


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", [None, "utf-16"])
def test_lines_are_counted_across_blocks(ending, encoding, monkeypatch):
    monkeypatch.setattr(text_table, "_BLOCK_BYTES", 50)
    monkeypatch.setattr(text_file, "_LINE_BYTES", 40)
    rows = ["title", "", "x,note", *(f"{line},é" if line % 7 else "" for line in range(4, 90))]
    Path("t.csv").write_text(ending.join(rows), encoding or "utf-8", newline="")
    frame, lines, *_ = open_table("t.csv", None, encoding).read({"x": pl.Float64})
    assert frame["x"].to_list() == lines.tolist() == [n for n in range(4, 90) if n % 7]
