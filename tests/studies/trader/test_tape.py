import numpy as np
import pandas as pd
import pytest

from nextrow import NextrowError
from nextrow.studies.trader import read_tape, split_tape, synthetic_tape

UNDEFINED = 2**63 - 1
FIXED = """ts_event,action,price,size,bid_px_00,ask_px_00
1700000000000000001,T,100010000000,5,100000000000,100010000000
1700000000000000002,A,99000000000,7,100000000000,100010000000
1700000001500000000,T,100020000000,9,100020000000,100050000000
"""
SPELLINGS = {
    "fixed point": FIXED,
    "decimals": """ts_event,price,size,bid_px_00,ask_px_00
2023-11-14T22:13:20.000000001Z,100.01,5,100.00,100.01
2023-11-14T22:13:21.500000000Z,100.02,9,100.02,100.05
""",
    "a spreadsheet's, newest first": """TS_Event;Price;Size;Bid;Ask
2023-11-14 17:13:21.5-05:00;100,02;9;100,02;100,05
;;;;
2023-11-14 17:13:20.000000001-05:00;100,01;5;100;100,01
""",
    "day first": """ts_event,price,size,bid,ask
14/11/2023 22:13:20.000000001,$100.01,5,100,100.01
14/11/2023 22:13:21.5,$100.02,9,100.02,100.05
""",
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_each_spelling_gives_the_same_trades(tmp_path, text):
    (tmp_path / "tape.csv").write_text(text)
    tape = read_tape("tape.csv")
    assert tape.time.tolist() == [1700000000000000001, 1700000001500000000]
    assert tape.price.tolist() == [100.01, 100.02]
    assert tape.size.tolist() == [5, 9]
    assert (tape.bid.tolist(), tape.ask.tolist()) == ([100, 100.02], [100.01, 100.05])


def test_times_may_be_typed_or_in_coarser_units(make_frame):
    frame = make_frame([10, 10, 10])
    typed = pd.to_datetime(frame.ts_event, utc=True).dt.tz_convert("America/New_York")
    for times in (typed, frame.ts_event // 10**9, frame.ts_event // 10**3):
        assert read_tape(frame.assign(ts_event=times)).time.tolist() == frame.ts_event.tolist()


def test_bad_quotes_are_carried_forward_and_marked(make_frame):
    cents = 10**7
    bid = [UNDEFINED, 999 * cents, UNDEFINED, 1003 * cents, 1 * cents, 1002 * cents]
    ask = np.array([1001, 1001, 1002, 1002, 1002, 1002]) * cents
    tape = read_tape(make_frame([10] * 6, bid_px_00=bid, ask_px_00=ask))
    assert tape.is_quoted.tolist() == [False, True, False, False, False, True]
    assert tape.bid.tolist() == [10, 9.99, 9.99, 9.99, 9.99, 10.02]
    assert tape.ask.tolist() == [10, 10.01, 10.01, 10.01, 10.01, 10.02]
    assert "missing quote: 3; with a crossed one: 1" in tape.notes[0]


def test_a_stated_spread_completes_quotes(make_frame):
    frame = make_frame([10, 11, 12], ask_px_00=[10.5, np.nan, 12.25]).drop(columns="bid_px_00")
    tape = read_tape(frame, spread=0.25)
    assert tape.bid.tolist() == [10.25, 10.25, 12]
    assert tape.is_quoted.tolist() == [True, False, True]
    tape = read_tape(frame.drop(columns="ask_px_00"), spread=0.5)
    assert (tape.bid.tolist(), tape.ask.tolist()) == ([9.75, 10.75, 11.75], [10.25, 11.25, 12.25])


def test_one_symbol_is_chosen(make_frame):
    frame = make_frame([10, 500, 11], symbol=["A", "B", "A"])
    assert read_tape(frame, symbol="a").price.tolist() == [10, 11]
    with pytest.raises(NextrowError, match="'A', 'B'; choose one with --symbol"):
        read_tape(frame)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"bid_px_00": np.nan}, r"no bid \(bid_px_00\).*--spread"),
        ({"bid_px_00": [9.99] * 50 + [np.nan] * 150}, "row 151: the last 100 trades"),
        ({"bid_px_00": 10.01, "ask_px_00": 9.99}, "swapped"),
        ({"price": [10.0] * 7 + [np.nan] * 193}, "row 8, column 'price'.*missing"),
        ({"price": [10.0] * 7 + [1000] * 193}, "row 8, column 'price'.*doubles"),
        ({"size": -1}, "negative"),
        ({"size": np.nan}, "no trade has a size"),
        ({"action": "A"}, "no row is a trade"),
        ({"ts_event": "1.7E+18"}, "has rounded it"),
        ({"ts_event": "noon"}, "row 1, column 'ts_event'"),
    ],
)
def test_faults_are_named(make_frame, columns, message):
    with pytest.raises(NextrowError, match=message):
        read_tape(make_frame([10] * 200, **columns))


def test_a_tape_that_cannot_be_split_is_refused(make_frame):
    with pytest.raises(NextrowError, match="too short to split: of its 300 trades"):
        split_tape(read_tape(make_frame([10] * 300)))
    with pytest.raises(NextrowError, match="quote of a later time"):
        split_tape(read_tape(make_frame([10] * 2000, ts_event=10**18)))
    with pytest.raises(NextrowError, match="buys no share"):
        split_tape(read_tape(make_frame([60_000] * 2000)))


@pytest.mark.parametrize(("trend", "least", "most"), [(0, 0.8, 1.3), (0.15, 2.3, 3.5)])
def test_the_synthetic_trend_shows_in_the_variance_ratio(trend, least, most):
    tape = read_tape(synthetic_tape(trend=trend))
    middle = np.log(tape.bid + tape.ask)
    assert least < np.var(middle[100:] - middle[:-100]) / (100 * 4e-5**2) < most


def test_real_files(reference):
    amzn = read_tape(reference / "ticks/amzn_2012-06-21_tbbo_from_lobster.csv")
    assert (len(amzn), amzn.price[0], amzn.ask[0], amzn.notes) == (11_418, 223.81, 223.95, ())
    book = read_tape(reference / "ticks/aapl_2024-10-21_databento_mbp10.csv")
    assert (len(book), book.time_text(0)) == (286, "2024-10-21T11:57:06.459285665Z")
    path = reference / "ticks/aapl_2023-07-03_recovered_from_blotters.csv"
    with pytest.raises(NextrowError, match="--spread"):
        read_tape(path)
    aapl = read_tape(path, spread=0.01)
    assert len(aapl) == 42_793
    np.testing.assert_allclose(aapl.ask - aapl.bid, 0.01)
