from datetime import datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from nextrow import NextrowError
from nextrow.io.dates import parse_days
from nextrow.io.sources import open_table

TOKYO = ZoneInfo("Asia/Tokyo")


def parsed(values, name="date"):
    table = open_table(pl.DataFrame({name: values}))
    frame, lines, *_ = table.read({name: None})
    return [part.tolist() for part in parse_days(table, frame[name], lines)]


@pytest.mark.parametrize(
    "spelled",
    [
        ["2020-01-30 06:00", "2020-02-03T18:00:00+09:00"],
        [datetime(2020, 1, 30, 6, tzinfo=TOKYO), datetime(2020, 2, 3, 18, tzinfo=TOKYO)],
        [1580364000, 1580752800],
        [1580364000.0, 1580752800.0],
        ["1580364000000", "1580752800000"],
        [1580364000 * 10**6, 1580752800 * 10**6],
        [str(1580364000 * 10**9), str(1580752800 * 10**9)],
        [2020013006, 2020020318],
        ["20200130060000", "20200203180000"],
        [43860.25, 43864.75],
    ],
)
def test_each_spelling_gives_the_same_days_and_times(spelled):
    assert parsed(spelled) == [[20200130, 20200203], [6 * 3600, 18 * 3600]]


def test_a_spreadsheets_serials_are_dates_and_other_counts_are_not():
    assert parsed([43860, 43864])[0] == [20200130, 20200203]
    assert parsed([43860, 43864], "date_id")[0] == [43860, 43864]
    assert parsed([0, 43864])[0] == [0, 43864]


@pytest.mark.parametrize(
    ("spelled", "message"),
    [
        ([1580364000, 1580752800000], "row 2.*a Unix time like the others"),
        (["1.58036E+12", "1.58075E+12"], "row 1.*a spreadsheet has rounded it"),
        ([1580364000, None], "row 2.*missing"),
    ],
)
def test_a_time_that_cannot_be_trusted_is_refused(spelled, message):
    with pytest.raises(NextrowError, match=message):
        parsed(spelled)
