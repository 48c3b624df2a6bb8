import numpy as np
import pytest

from nextrow import NextrowError, load_data
from nextrow.io import text_table
from nextrow.io.plain_numbers import split_block

COLUMNS = ["day", "a", "note", "b"]


def split(text):
    return split_block(text.encode(), ",", COLUMNS, ["b", "a"], ["day"])


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_agrees_with_pythons_float(newline):
    rng = np.random.default_rng(0)
    numbers = (rng.normal(size=4000) * 10.0 ** rng.integers(-12, 6, 4000)).tolist()
    forms = [
        "{!r}",
        "{:.0f}",
        "{:.1f}",
        "{:.8f}",
        "{:.9f}",
        "{:.17f}",
        "{:.30f}",
        "{:E}",
        "{:#.0f}",
        "",
    ]
    cells = np.reshape([forms[i % 10].format(number) for i, number in enumerate(numbers)], (-1, 2))
    days, values = split("".join(f"d{i},{a},x y,{b}{newline}" for i, (a, b) in enumerate(cells)))
    np.testing.assert_array_equal(
        values[:, ::-1], np.where(cells == "", "nan", cells).astype(float).astype("f4")
    )
    assert days.decode().split() == [f"d{i}" for i in range(2000)]


@pytest.mark.parametrize(
    "line",
    ["1,2,x", "1,2,x,3,4", "", '1,"2",x,3', *(f"1,{cell},x,3" for cell in
     ["NA", "-", "1e", "1.2.3", "1.23456789x", " 1", "1 ", "--1", "1.2e+", "0x1", "1.é"])],
)  # fmt: skip
@pytest.mark.parametrize("place", [0, 10, 20])
def test_anything_else_is_left_to_the_general_reader(line, place):
    lines = ["1,0.5,x,0.25"] * 20
    assert split("\n".join(lines) + "\n") is not None
    assert split("\n".join([*lines[:place], line, *lines[place:]]) + "\n") is None


def test_a_file_that_takes_both_ways(table, stand_in, monkeypatch):
    monkeypatch.setattr(text_table, "_BLOCK_BYTES", 1 << 20)
    table = table.astype({"feature_3": object})
    table.loc[4000, "feature_3"] = f" {table.loc[4000, 'feature_3']} "
    table.to_csv("mixed.csv", index=False)
    assert load_data("mixed.csv").fingerprint == load_data(stand_in).fingerprint
    table.loc[6000, "weight"] = -1
    table.to_csv("mixed.csv", index=False)
    with pytest.raises(NextrowError, match="line 6002, column 'weight'"):
        load_data("mixed.csv")
