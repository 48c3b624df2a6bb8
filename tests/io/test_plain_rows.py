import numpy as np
import pytest

from nextrow.io.plain_rows import split_rows

COLUMNS = ["id", "note", "price", "side"]
CELLS = {"id": "whole", "price": "number", "side": "word"}


def split(lines, newline="\n"):
    return split_rows("".join(line + newline for line in lines).encode(), ",", COLUMNS, CELLS)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_agrees_exactly_with_python(newline):
    rng, n = np.random.default_rng(0), 3000
    ids = (rng.integers(2**63, size=n) >> rng.integers(64, size=n)).tolist()
    numbers = rng.normal(size=n) * 10.0 ** rng.integers(-3, 6, n)
    prices = [f"{number:.{i % 10}f}" for i, number in enumerate(numbers)]
    prices[:5] = ["", ".5", "5.", "007", "0.00000000000000001"]
    words = ["buy", "", "é", "immediate-or-cancel", "x" * 24, *(f"w{i}" for i in range(500))]
    sides = rng.choice(words, n).tolist()
    lines = [f"{i},a b,{p},{s}" for i, p, s in zip(ids, prices, sides, strict=True)]
    frame, spellings = split(lines, newline)
    assert frame["id"].to_list() == ids
    np.testing.assert_array_equal(frame["price"], [float(price or "nan") for price in prices])
    assert [spellings["side"][code] for code in frame["side"]] == sides
    assert spellings["side"] == list(dict.fromkeys(sides))


@pytest.mark.parametrize(
    "line",
    ["1,x,2", "1,x,2,a,b", "", '1,"x",2,a', f"1,x,2,{'a' * 25}",
     *(f"{cell},x,2,a" for cell in ["", "1.5", "-1", "1e3", 2**63, 2**64 + 1]),
     *(f"1,x,{cell},a" for cell in
       ["NA", "-", ".", "1e3", "1.2.3", "1.23456789.1", " 1", "--1", "+1", 2**53 + 1])],
)  # fmt: skip
@pytest.mark.parametrize("place", [0, 256, 300])
def test_anything_else_is_left_to_the_general_reader(line, place):
    lines = ["1,x,0.5,buy"] * 300
    assert split(lines) is not None
    assert split([*lines[:place], line, *lines[place:]]) is None


def test_a_long_row_does_not_make_up_for_a_short_one():
    assert split(["1,x,2,a"] * 20 + ["1,x,2", "a,1,x,2,a"]) is None


def test_too_many_distinct_words():
    assert split([f"1,x,2,{i}" for i in range(40_000)]) is None
