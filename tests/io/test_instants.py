import pandas as pd
import polars as pl
import pytest

from nextrow.io.instants import parse_instants
from nextrow.io.sources import open_table

WANTED = pd.to_datetime(["2021-11-17 05:30", "2021-11-17 06:10"]).as_unit("ns").asi8.tolist()


@pytest.mark.parametrize(
    "spelled",
    [
        ["2021-11-17T05:30:00Z", "2021-11-17T06:10:00.000Z"],
        ["2021-11-17 01:30:00-04:00", "2021-11-17 01:10:00-05:00"],
        ["2021-11-17 01:30-04:00", "2021-11-17 11:40+0530"],
        ["2021-11-17T01:30:00-04:00", "2021-11-17 06:10:00Z"],
        ["17.11.2021 05:30", "17.11.2021 6:10 AM"],
        ["17-11-21 05:30:00", "17-11-21 06:10:00"],
        ["1637127000", "1637129400"],
        [1637127000000, 1637129400000],
        [1637127000.0, 1637129400.0],
    ],
)
def test_each_spelling_gives_the_same_instants(spelled):
    table = open_table(pl.DataFrame({"time": spelled}))
    frame, lines, *_ = table.read({"time": None})
    assert parse_instants(table, frame["time"], lines, None).tolist() == WANTED
