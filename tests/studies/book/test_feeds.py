import gzip
import json
from pathlib import Path

import pandas as pd
import pytest

from nextrow import NextrowError
from nextrow.studies.book import make_feed

GEMINI = """\
,Event ID,Event Date,Event Time,Event Millis,Order ID,Execution Options,Event Type,Symbol,\
Order Type,Side,Limit Price (BTC),Original Quantity (ETH),Fill Quantity (ETH),\
Remaining Quantity (ETH)
0,1,2019-01-05,09:00:00,0,1,,Initial,ETHBTC,limit,buy,99,9,,5
1,2,2020-02-06,10:00:00,0,2,,Initial,ETHBTC,limit,sell,101,5,,5
2,3,2021-04-17,00:00:00,500,3,maker-or-cancel,Place,ETHBTC,limit,buy,100,3,,3
3,4,2021-04-17,00:00:01,200,4,immediate-or-cancel,Place,ETHBTC,limit,buy,102,7,,7
4,5,2021-04-17,00:00:01,200,4,immediate-or-cancel,Fill,ETHBTC,limit,buy,102,7,2,5
5,6,2021-04-17,00:00:01,200,2,,Fill,ETHBTC,limit,sell,101,5,2,3
6,7,2021-04-17,00:00:01,300,5,auction-only,Place,ETHBTC,limit,buy,100.5,1,,1
7,8,2021-04-17,00:00:01,400,6,,Place,ETHBTC,market,sell,,1,,1
8,9,2021-04-17,00:00:02,500,3,maker-or-cancel,Cancel,ETHBTC,limit,buy,100,3,,3
"""
DATABENTO = """\
ts_recv,action,side,price,size,order_id,flags,symbol
2021-04-17T00:00:00.1Z,A,B,55,1,9,32,ARL
2021-04-17T00:00:00.1Z,R,N,,0,0,8,ARL
2021-04-17T00:00:00.1Z,A,B,99,5,1,32,ARL
2021-04-17T00:00:00.1Z,A,A,101,5,2,32,ARL
2021-04-17T00:00:00.5Z,A,B,100,3,3,0,ARL
2021-04-17T00:00:01.2Z,T,B,101,2,0,0,ARL
2021-04-17T00:00:01.2Z,F,A,101,2,2,0,ARL
2021-04-17T00:00:01.2Z,C,A,101,2,2,0,ARL
2021-04-17T00:00:02.5Z,C,B,100,3,3,0,ARL
"""
LOBSTER = """\
0.1,1,1,5,990000,1
0.1,1,2,5,1010000,-1
0.5,1,3,3,1000000,1
1.2,4,2,2,1010000,-1
2.4,2,3,1,1000000,1
2.5,3,3,2,1000000,1
"""
BITSTAMP = "id,timestamp,price,volume,action,direction\n{},{},99,1,created,bid\n"
MS = 1_618_617_600_000


def change(side, price, remaining, reason):
    return {
        "type": "change",
        "side": side,
        "price": price,
        "remaining": remaining,
        "reason": reason,
    }


def level(*changes, symbol="BTCUSD"):
    return {"type": "l2_updates", "symbol": symbol, "changes": changes}


TRADE = {"type": "trade", "price": "101", "amount": "2", "makerSide": "ask"}
V1 = "\n".join(
    json.dumps({"type": "update", "events": events} | ({"timestampms": MS + ms} if ms else {}))
    for ms, events in [
        (0, [change("bid", "99", "5", "initial"), change("ask", "101", "5", "initial")]),
        (500, [change("bid", "100", "3", "place")]),
        (1200, [TRADE, change("ask", "101", "3", "trade")]),
        (2500, [change("bid", "100", "0", "cancel")]),
    ]
)
V2 = "\n".join(
    f"{(MS + ms) / 1000}: {json.dumps(message)}"
    for ms, message in [
        (100, level(["buy", "99", "5"], ["sell", "101", "5"])),
        (500, level(["buy", "100", "3"])),
        (1200, {"type": "trade", "symbol": "BTCUSD", "price": 101, "quantity": 2, "side": "buy"}),
        (1200, level(["sell", "101", "3"])),
        (1300, {"type": "heartbeat"}),
        (2500, level(["buy", "100", "0"])),
    ]
)
TARDIS = "exchange,symbol,timestamp,local_timestamp,is_snapshot,side,price,amount\n" + "".join(
    f"deribit,BTC-PERPETUAL,{1000 * (MS + ms - 400)},{1000 * (MS + ms)},{row}\n"
    for ms, row in [
        (50, "false,bid,100.5,1"),  # from before the snapshot
        (100, "true,bid,99,5"),
        (100, "true,ask,101,5"),
        (500, "false,bid,100,3"),
        (1200, "false,ask,101,3"),
        (2500, "false,bid,100,0"),
        (3100, "true,bid,98,1"),
        (3100, "true,ask,103,2"),
    ]
)
BITSTAMP_TODAY = (
    '{"event": "bts:subscription_succeeded", "channel": "x", "data": {}}\n'
    + "\n".join(
        json.dumps(
            {
                "data": {"id": 2**53 + order, "order_type": side, "amount": amount, "price": price}
                | {"microtimestamp": str(1000 * (MS + ms))},
                "channel": "live_orders_btcusd",
                "event": f"order_{event}",
            }
        )
        for ms, event, order, side, price, amount in [
            (100, "created", 1, 0, 99, 5),
            (100, "created", 2, 1, 101, 5),
            (500, "created", 3, 0, 100, 3),
            (1200, "created", 4, 0, 101, 2),
            (1200, "changed", 2, 1, 101, 3),
            (1200, "deleted", 4, 0, 101, 0),
            (2500, "deleted", 3, 0, 100, 3),
        ]
    )
)
OTHER_SYMBOL = f"\n{MS / 1000 + 2.6}: " + json.dumps(level(["buy", "7", "1"], symbol="LTCUSD"))


def saved(text, name="AMZN_2021-04-17_message.txt"):
    Path(name).write_text(text)
    return name


@pytest.mark.parametrize(
    ("layout", "text"),
    [
        ("Gemini orders", GEMINI),
        ("Gemini websocket v1", V1),
        ("Gemini websocket v2", V2),
        ("Databento MBO", DATABENTO),
        ("LOBSTER messages", LOBSTER),
        ("Bitstamp log", BITSTAMP_TODAY),
    ],
    ids=lambda text: text[:19],
)
def test_one_story_in_each_layout(bars_of, layout, text):
    """A snapshot; a bid joins; a buyer takes 2 of the ask's 5; the bid is cancelled."""
    bars = bars_of(saved(text))
    assert bars.attrs["layout"] == layout
    assert list(bars["time"]) == list(pd.date_range("2021-04-17 00:00:01", periods=3, freq="s"))
    expected = {
        "best_bid": [100, 100, 99],
        "best_ask": [101, 101, 101],
        "bid_depth_5": [8, 8, 5],
        "ask_depth_5": [5, 3, 3],
        "n_trades": [0, 1, 0],
        "n_fills": [0, 1, 0],
        "signed_trade_flow": [0, 2, 0],
        "cancelled_volume": [0, 0, 3],
        "placed_volume": [13 if text in (LOBSTER, BITSTAMP_TODAY) else 3, 0, 0],  # no snapshot
    }
    assert bars[list(expected)].to_dict("list") == expected


def test_a_later_snapshot_resets_the_book(bars_of):
    again = """\
9,10,2019-01-05,09:00:00,0,7,,Initial,ETHBTC,limit,buy,50,1,,1
10,11,2019-01-05,09:00:00,0,8,,Initial,ETHBTC,limit,sell,200,1,,1
11,12,2021-04-17,00:00:03,500,9,,Place,ETHBTC,limit,buy,40,2,,2
"""
    last = bars_of(saved(GEMINI + again)).iloc[-1]
    assert list(last[["best_bid", "best_ask", "bid_depth_5", "placed_volume"]]) == [50, 200, 3, 2]


def test_tardis_levels(bars_of):
    bars = bars_of(saved(TARDIS))
    assert bars["time"][0] == pd.Timestamp("2021-04-17 00:00:01")
    expected = {
        "best_bid": [100, 100, 99, 98],
        "best_ask": [101, 101, 101, 103],
        "bid_depth_5": [8, 8, 5, 1],
        "cancelled_volume": [0, 2, 3, 0],
    }
    assert bars[list(expected)].to_dict("list") == expected
    assert bars_of(pd.read_csv(saved(TARDIS))).equals(bars)


def test_geminis_top_of_book_replaces_the_best_level(bars_of):
    tops = [("ask", 102, 4), ("ask", 104, 1), ("ask", 103, 2), ("ask", 105, 7), ("bid", 98, 6)]
    lines = [
        json.dumps({"timestampms": MS + 1000 * second, "events": [change(*top, "top-of-book")]})
        for second, top in enumerate(tops)
    ]
    bars = bars_of(saved("\n".join([V1.splitlines()[0], *lines])))
    expected = {
        "best_ask": [102, 104, 103, 105, 105],
        "ask_depth_5": [4, 1, 2, 7, 7],
        "best_bid": [99, 99, 99, 99, 98],
        "placed_volume": [0, 0, 2, 0, 0],
        "cancelled_volume": [5, 4, 0, 2, 5],
    }
    assert bars[list(expected)].to_dict("list") == expected


# The bid of 99 is cancelled out of view, below that of 100. Then one of 97 comes into view.
SHALLOW = "0.1,1,1,5,990000,1\n0.5,1,3,3,1000000,1\n1.2,4,2,2,1010000,-1\n2.5,3,3,3,1000000,1\n"
ITS_BOOK = "1010000,5,990000,5\n1010000,5,1000000,3\n1010000,3,1000000,3\n1010000,3,970000,8\n"


def test_lobsters_orderbook_file_gives_the_book_and_its_messages_the_flow(bars_of):
    messages = saved(SHALLOW, "A_2021-04-17_message_1.csv")
    with pytest.raises(NextrowError, match=r"below level 1, .*orderbook file in the same folder"):
        bars_of(messages)
    empty = ",9999999999,0,-9999999999,0\n"
    Path("A_2021-04-17_orderbook_1.csv.gz").write_bytes(
        gzip.compress(ITS_BOOK.replace("\n", empty).encode())
    )
    expected = {
        "best_bid": [100, 100, 97],
        "bid_depth_5": [3, 3, 8],
        "ask_depth_5": [5, 3, 3],
        "n_events": [2, 1, 1],
        "placed_volume": [8, 0, 0],
        "cancelled_volume": [0, 0, 3],
        "signed_trade_flow": [0, 2, 0],
    }
    assert bars_of(messages)[list(expected)].to_dict("list") == expected


@pytest.mark.parametrize(
    ("book", "message"),
    [
        (ITS_BOOK[:-19], r"message_1\.csv, line 4: .* has no row for it"),
        (ITS_BOOK * 2, "more rows than"),
        (ITS_BOOK.replace("970000", "-1"), r"orderbook_1\.csv, line 4: a price or size"),
        (SHALLOW, "an ask, its size, a bid and its size"),
    ],
    ids=["short", "long", "negative", "messages"],
)
def test_an_orderbook_file_that_does_not_match(bars_of, book, message):
    saved(book, "orderbook_1.csv")
    with pytest.raises(NextrowError, match=message):
        bars_of(saved(SHALLOW, "message_1.csv"))


def test_lobsters_hidden_trades_and_halts(bars_of):
    bars = bars_of(saved(LOBSTER + "3.1,5,0,4,1000000,1\n4.1,7,0,0,-1,-1\n6.1,7,0,0,1,-1\n"))
    assert list(bars.iloc[3][["sell_volume", "bid_depth_5"]]) == [4, 5]
    assert list(bars["is_live"][3:]) == [True, False, False, True]


def test_lobster_messages_saved_as_floats(bars_of):
    pd.read_csv(saved(LOBSTER), header=None, dtype=float).to_csv(
        "2021-04-17.csv", header=False, index=False
    )
    assert bars_of("2021-04-17.csv").equals(bars_of(saved(LOBSTER)))


def test_databentos_binary_format_is_named(bars_of):
    with pytest.raises(NextrowError, match="DBN is not read; export it as CSV"):
        bars_of(saved("DBN", "xnas.mbo.dbn.zst"))


def test_databentos_raw_prices_and_times(bars_of):
    rows = pd.read_csv(saved(DATABENTO), parse_dates=["ts_recv"])
    rows["ts_recv"] = rows["ts_recv"].dt.as_unit("ns").astype("int64")
    rows["price"] = [2**63 - 1 if pd.isna(p) else int(p) * 10**9 for p in rows["price"]]
    rows.to_csv("raw.csv", index=False)
    assert bars_of("raw.csv").equals(bars_of(saved(DATABENTO)))


def test_bitstamps_layout_in_satoshi_or_coins_gives_geminis_bars(feed, bars_of):
    rows = pd.read_csv(make_feed("bitstamp.csv.gz", hours=0.5, layout="bitstamp"))
    names = ["time", "best_bid", "best_ask", "bid_depth_5", "signed_trade_flow", "passive_flow"]
    expected = bars_of(feed)[names][1:]  # Bitstamp has no snapshot, so its first bar has more flow
    for source in ("bitstamp.csv.gz", rows.assign(volume=rows["volume"] / 1e8)):
        pd.testing.assert_frame_equal(bars_of(source)[names][1:], expected, atol=1e-6)


def test_files_as_they_are_saved(feed, bars_of):
    rows, expected = pd.read_csv(feed), bars_of(feed)
    rows.to_parquet("events.parquet")
    rows.to_csv("windows.csv", lineterminator="\r\n", encoding="utf-8-sig")
    rows.to_csv("european.csv", sep=";", decimal=",", index=False)
    for source in ("events.parquet", "windows.csv", "european.csv", rows):
        pd.testing.assert_frame_equal(bars_of(source), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("text", "other", "symbol"),
    [
        (V2, OTHER_SYMBOL, "BTCUSD"),
        (BITSTAMP_TODAY, "\n" + BITSTAMP_TODAY.replace("btcusd", "LTCUSD"), "btcusd"),
        (DATABENTO, "2021-04-17T00:00:02.6Z,A,B,100.5,3,4,0,LTCUSD\n", "ARL"),
        (GEMINI, "9,9,2021-04-17,00:00:02,600,7,,Place,LTCUSD,limit,buy,100,3,,3\n", "ETHBTC"),
    ],
    ids=["log", "bitstamp", "databento", "gemini"],
)
def test_mixed_symbols_need_a_choice(bars_of, text, other, symbol):
    mixed = saved(text + other, "mixed.txt")
    with pytest.raises(NextrowError, match=f"mixes the symbols (?=.*{symbol}).*LTCUSD.*--symbol"):
        bars_of(mixed)
    with pytest.raises(NextrowError, match=f"no symbol 'XRP', only .*{symbol}"):
        bars_of(mixed, "XRP")
    assert bars_of(mixed, symbol.lower()).equals(bars_of(saved(text)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,open,close\n2020-01-02,1,2\n", "layout is unknown.*'open'.*Gemini.*LOBSTER"),
        ("1,2,3\n4,5,6\n", "The layouts that are read"),
        ('{"e": "depthUpdate", "b": [["1", "2"]]}\n' * 3, "The layouts that are read"),
        ("", "the file is empty"),
        (GEMINI.replace("Side", "Way"), "no column 'Side'"),
        (GEMINI.replace("Cancel", "Amend"), "line 10, column 'Event Type': 'Amend' is not one"),
        (GEMINI.replace(",100,3", ",-1,3", 1), "line 4, column 'Limit Price"),
        (GEMINI.replace("00:00:02", "noon"), "line 10, column 'Event Time'"),
        (GEMINI[:-12], "line 10: .*cut short"),
        (DATABENTO.replace("symbol", "bid_px_00"), "order events .MBO. are needed"),
        (TARDIS + TARDIS.splitlines()[-1].replace("deribit", "okex"), "line 10.*one exchange"),
        (LOBSTER + "3,9,1,1,1,1\n", "line 7, column 'type'"),
        (LOBSTER.replace("990000", "#REF!"), "line 1, column 'price'"),
        (
            BITSTAMP.format(7, "1.43044E+12"),
            "line 2, column 'timestamp': a spreadsheet has rounded",
        ),
        (BITSTAMP.format("1.23457E+11", MS), "line 2, column 'id': a spreadsheet has rounded"),
        ("time,best_bid,best_ask\n2021-04-17,1,2\n", "holds bars, not events"),
        (V1.replace("\n{", "\n2021-04-17 00:00:01 {"), "line 2: .*perhaps after a Unix time"),
        (V1[:-9], "line 4: it is not valid JSON"),
        (V1.replace('"remaining"', '"left"'), "line 1: .*'remaining' is missing"),
        (json.dumps(level(["buy", "99", "5"])), "have no times"),
    ],
    ids=lambda text: text[:12],
)
def test_errors_say_what_is_needed(bars_of, text, message):
    with pytest.raises(NextrowError, match=f"^bad.txt.*{message}"):
        bars_of(saved(text, "bad.txt"))
