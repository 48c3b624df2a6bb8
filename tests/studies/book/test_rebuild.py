import runpy
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nextrow import NextrowError
from nextrow.io import text_table
from nextrow.studies.book import book_at, make_feed
from nextrow.studies.book.rebuild import replay


def quotes(bars):
    return list(zip(bars["best_bid"], bars["best_ask"], strict=True))


def test_every_feature_equals_a_dict_book_with_pandas(feed, bars_of):
    peer = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "dict_book.py"))
    expected = peer["features"](peer["read_gemini"](feed))
    bars = bars_of(feed).set_index("time")
    assert set(bars) - set(expected) == {"is_live"}
    assert (bars.index == expected.index).all()
    for name, values in expected.items():
        # pandas gives no number, or a rounding error, for a window that stood still.
        is_known = np.isfinite(values) & (values.abs() < 1e9)
        assert is_known.mean() > 0.3, name
        is_close = np.isclose(bars[name], values, rtol=1e-4, atol=1e-4)[is_known]
        assert is_close.mean() > (0.995 if name.endswith("_5s") else 0.9999), name


def test_thousands_of_levels_equal_a_dict_of_orders():
    rng, live, rows, expected = np.random.default_rng(0), {}, [], {}
    start = pd.Timestamp("2024-01-02").value
    for step in range(30_000):
        order, time = int(rng.integers(8000)), start + step * 10**6
        side = "BA"[order % 2]
        price, size = (
            5000 + (1 + rng.integers(4000)) * (1 if side == "A" else -1),
            rng.integers(1, 9),
        )
        action = "A" if order not in live else "MC"[rng.integers(2)]
        if action == "C":
            price, size = live[order][1], min(size, live[order][2])
        rows.append((time, action, side, price, size, order))
        live[order] = (side, price, live[order][2] - size if action == "C" else size)
        if not live[order][2]:
            del live[order]
        if step % 5000 == 4999:
            expected[time] = levels = defaultdict(int)
            for side, price, size in live.values():
                levels["bid" if side == "B" else "ask", price] += size
    events = pd.DataFrame(rows, columns=["ts_recv", "action", "side", "price", "size", "order_id"])
    books = book_at(events, expected, n_levels=10_000)
    assert books["level"].max() > 2000
    for (_, book), levels in zip(books.groupby("time"), expected.values(), strict=True):
        assert book.set_index(["side", "price"])["size"].to_dict() == levels
        assert book.query("side == 'bid'")["price"].is_monotonic_decreasing


@pytest.mark.parametrize("step", [1e-8, 1e-4, 0.25, 3.0])
def test_depth_is_in_order_however_close_or_far_the_prices_are(bars_of, step):
    """The levels share one bucket of the ring, lie in many, or lie whole turns of it apart."""
    rng, live, rows, expected = np.random.default_rng(0), {}, [], []
    for second in range(1, 600):
        order = int(rng.integers(24))
        side = ("bid", "ask")[order % 2]
        price = (90, 110)[order % 2] * (1 + step) ** (rng.integers(1, 9) * (-1, 1)[order % 2])
        action = "A" if order not in live else "C"
        live = {o: p for o, p in live.items() if o != order} | (
            {order: price} if action == "A" else {}
        )
        rows.append((1.7e9 + second, action, side[0], price, 1, order))
        bids = sorted((p for o, p in live.items() if o % 2 == 0), reverse=True)
        asks = sorted(p for o, p in live.items() if o % 2)
        if bids and asks:
            expected.append((bids[0], asks[0], sum(p >= sorted({*bids})[-5:][0] for p in bids)))
    events = pd.DataFrame(rows, columns=["ts_recv", "action", "side", "price", "size", "order_id"])
    bars = bars_of(events.assign(price=events["price"] / 1e3)).query("is_live")
    found = bars[["best_bid", "best_ask", "bid_depth_5"]] * [1e3, 1e3, 1]
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_bars_are_stamped_at_their_end_and_leave_no_gap(orders, bars_of):
    bars = bars_of(orders((1, "created", 1, "bid", 95, 1), (4.5, "created", 2, "ask", 105, 1)))
    assert list(bars["time"].dt.second) == [1, 2, 3, 4, 5]
    assert quotes(bars) == [(90, 110), (95, 110), (95, 110), (95, 110), (95, 105)]
    assert list(bars["n_events"]) == [2, 1, 0, 0, 1]


def test_a_quote_goes_out_of_date_in_a_long_silence(orders, bars_of):
    bars = bars_of(orders((5.5, "created", 1, "bid", 95, 1)), quiet_seconds=3)
    assert list(bars["is_live"]) == [True, True, True, False, False, True]


def test_a_delete_that_comes_before_its_create(orders, bars_of):
    bars = bars_of(orders((1, "deleted", 1, "bid", 95, 1), (2, "created", 1, "bid", 95, 1)))
    assert quotes(bars)[-1] == (90, 110)
    assert (bars.attrs["unknown_orders"], bars.attrs["ended_orders"]) == (1, 1)


def test_a_late_event_changes_no_closed_bar(orders, bars_of):
    bars = bars_of(orders((2.5, "created", 1, "bid", 91, 1), (0.5, "created", 2, "bid", 95, 1)))
    assert list(bars["best_bid"]) == [90, 90, 95]
    assert bars.attrs["late_events"] == 1


def test_an_order_that_the_market_moved_through_is_evicted(orders, bars_of):
    stale, through = (1, "created", 1, "bid", 100, 1), (2, "created", 2, "ask", 99, 1)
    bars = bars_of(orders(stale, through, (6, "deleted", 1, "bid", 100, 1)))
    assert quotes(bars)[1:] == [(100, 110)] * 2 + [(90, 99)] * 4
    assert list(bars["is_live"]) == [True, True, False, True, True, True, True]
    assert bars.attrs["evicted_orders"] == 1


@pytest.mark.parametrize("maker_first", [True, False])
def test_a_match_counts_once_and_its_taker_is_not_passive_flow(orders, bars_of, maker_first):
    fills = [(1.1, "changed", -2, "ask", 110, 0.75), (1.1, "deleted", 1, "bid", 110, 0)]
    bars = bars_of(orders((1, "created", 1, "bid", 110, 0.25), *fills[:: 1 if maker_first else -1]))
    names = ["n_trades", "buy_volume", "sell_volume", "passive_flow", "ask_depth_1", "best_bid"]
    assert list(bars[names].iloc[-1]) == [1, 0.25, 0, 0, 0.75, 90]


@pytest.mark.parametrize("layout", ["gemini", "bitstamp"])
def test_lost_deletes_cross_no_bar_and_quotes_follow_the_market(bars_of, layout):
    clean, dirty = (
        bars_of(make_feed(f"{share}.parquet", hours=1, lost_deletes=share, layout=layout))
        for share in (0, 0.05)
    )
    assert dirty.attrs["evicted_orders"] > 100
    assert (dirty["best_bid"] < dirty["best_ask"]).all()
    assert clean["mid"].max() / clean["mid"].min() > 1.01
    error_bps = 1e4 * (dirty["mid"] / clean["mid"] - 1).abs()
    assert error_bps.median() < 1.5
    assert error_bps[dirty["is_live"]].quantile(0.99) < 10
    assert dirty["is_live"].mean() > 0.75


@pytest.mark.parametrize("layout", ["gemini", "bitstamp"])
def test_cutting_the_file_short_changes_no_earlier_bar(bars_of, layout):
    path = make_feed("whole.csv", hours=0.4, lost_deletes=0.05, layout=layout)
    whole, lines = bars_of(path), path.read_text().splitlines(keepends=True)
    for n_lines in (90, 1001, 7777, len(lines) - 3):
        Path("cut.csv").write_text("".join(lines[:n_lines]))
        cut = bars_of("cut.csv")[:-1]  # the last bar holds only part of its second
        assert len(cut)
        assert cut.equals(whole[: len(cut)])


def test_batches_of_any_size_give_the_same_bars(feed, bars_of, monkeypatch):
    whole = bars_of(feed)
    monkeypatch.setattr(text_table, "_BLOCK_BYTES", 100_000)
    monkeypatch.setattr(replay, "_BARS_AT_ONCE", 97)
    assert bars_of(feed).equals(whole)


@pytest.mark.parametrize(
    ("seconds", "message"),
    [
        ([1, 8 * 86400], "row 4: the time jumps ahead by more than 7 days"),
        (np.arange(50) * 6 * 86400, "row 42: this time is more than 20,000,000 bars after"),
        ([9, 8, 7, 6, 5, 4], "sort them by time"),
        ([1000, *np.linspace(1, 2, 1100)], "row 4: from about here, 1,000 events in a row"),
    ],
)
def test_times_that_cannot_be_repaired(orders, bars_of, seconds, message):
    with pytest.raises(NextrowError, match=message):
        bars_of(orders(*[(s, "created", i, "bid", 80, 1) for i, s in enumerate(seconds)]))


def test_a_book_with_one_side(orders, bars_of):
    with pytest.raises(NextrowError, match="never has both a bid and an ask"):
        bars_of(orders()[:1])
