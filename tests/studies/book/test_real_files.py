import json
import lzma

import numpy as np
import pandas as pd
import pytest

from nextrow import NextrowError
from nextrow.studies.book import StudySettings, book_at
from nextrow.studies.book.bars import open_bars
from nextrow.studies.book.features import NOT_INPUTS
from nextrow.studies.book.inputs import choose_inputs


def test_ten_levels_equal_databentos(reference):
    events = pd.read_csv(reference / "book/databento_arl_mbo.csv")
    expected = pd.read_csv(reference / "book/databento_arl_mbp10.csv")
    # The reference keeps no time of receipt, so its rows are placed by their sequence number.
    received = events.groupby("sequence")["ts_recv"].last()
    expected = expected.assign(time=expected["sequence"].map(received))
    expected = expected.drop_duplicates("time", keep="last").set_index("time")
    expected.index = pd.to_datetime(expected.index).tz_localize(None)
    books = book_at(reference / "book/databento_arl_mbo.csv", expected.index)
    books = books.pivot(index="time", columns=["side", "level"]).reindex(expected.index).fillna(0)
    assert len(expected) == 3322
    for side in ("bid", "ask"):
        for ours, theirs in (("price", "px"), ("size", "sz"), ("n_orders", "ct")):
            columns = [f"{side}_{theirs}_{level:02}" for level in range(10)]
            np.testing.assert_array_equal(
                books[ours][side].sort_index(axis=1), expected[columns].fillna(0)
            )


@pytest.fixture(scope="module")
def bitstamp_log(reference):
    with lzma.open(reference / "book/bitstamp_2015_log_5h.xz", "rt") as lines:
        return [line.split(" ", 2) for line in lines]


@pytest.mark.parametrize("name", ["bitstamp_2015_log_5h.xz", "bitstamp_2015_orders_24h.csv.bz2"])
def test_best_prices_match_bitstamps_snapshots(reference, bitstamp_log, name):
    times, expected = [], []
    for ms, kind, message in bitstamp_log:
        if kind == "order_book":
            times.append(pd.Timestamp(int(ms), unit="ms"))
            expected.append([float(json.loads(message)[side][0][0]) for side in ("bids", "asks")])
    books = book_at(reference / "book" / name, times, n_levels=1).drop_duplicates()
    best = books.pivot(index="time", columns="side", values="price").reindex(times)
    n_matches = (best[["bid", "ask"]].to_numpy() == expected).all(axis=1).sum()
    print(f"{n_matches} of {len(times)} snapshots match")
    assert len(times) == 5011
    assert n_matches >= 0.985 * len(times)


def test_implied_trades_add_up_to_bitstamps(reference, bitstamp_log, bars_of):
    sizes = [json.loads(message)["amount"] for _, kind, message in bitstamp_log if kind == "trade"]
    bars = bars_of(reference / "book/bitstamp_2015_log_5h.xz")
    print(f"{bars['trade_volume'].sum():.1f} traded in {bars['n_trades'].sum():.0f}, "
          f"against {sum(sizes):.1f} in {len(sizes)}")  # fmt: skip
    assert bars["trade_volume"].sum() == pytest.approx(sum(sizes), rel=0.05)
    assert bars["n_trades"].sum() == pytest.approx(len(sizes), rel=0.1)


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        ("bitstamp_2015_orders_24h.csv.bz2", None),
        ("databento_arl_mbo.csv", None),
        ("gemini_2021-04-17.ws.txt", "BTCUSD"),
    ],
)
def test_no_bar_is_crossed_and_every_feature_is_a_number(reference, bars_of, name, symbol):
    bars = bars_of(reference / "book" / name, symbol)
    assert len(bars) >= 30
    assert (bars["best_bid"] < bars["best_ask"]).all()
    assert np.isfinite(bars.drop(columns=["time", "is_live"])).all(axis=None)


def test_every_bar_of_a_level_1_lobster_file_has_the_true_quotes(reference, bars_of):
    stem = "book/AMZN_2012-06-21_34200000_57600000_{}_1.csv"
    messages = pd.read_csv(reference / stem.format("message"), header=None)
    book = pd.read_csv(reference / stem.format("orderbook"), header=None).to_numpy()
    bars = bars_of(reference / stem.format("message"))
    ends = (bars["time"] - pd.Timestamp("2012-06-21")).dt.total_seconds()
    np.testing.assert_array_equal(
        bars[["best_ask", "ask_depth_1", "best_bid", "bid_depth_1"]],
        book[messages[0].searchsorted(ends) - 1] / [1e4, 1, 1e4, 1],
    )
    volumes = messages.groupby(1)[3].sum()
    assert bars["trade_volume"].sum() == volumes[4] + volumes[5]
    assert bars["placed_volume"].sum() == volumes[1]
    # Under another name its depth is unknown, and its stale orders give it away.
    messages.to_csv("amzn.csv", header=False, index=False)
    with pytest.raises(NextrowError, match=r"never deleted, .*orderbook file"):
        bars_of("amzn.csv")


@pytest.mark.parametrize(
    "name",
    [
        "AMZN_2012-06-21_34200000_57600000_message_1.csv",
        "databento_arl_mbo.csv",
        "bitstamp_2015_log_5h.xz",
    ],
)
def test_no_real_feature_is_taken_for_a_label(reference, bars_of, name, tmp_path):
    bars = bars_of(reference / "book" / name)
    bars = bars.rename(columns=lambda c: c if c in NOT_INPUTS else f"my_{c}").assign(
        my_price=bars["microprice"]
    )
    settings = StudySettings(horizon_seconds=5)
    inputs = choose_inputs(open_bars(bars, settings, tmp_path), settings)
    assert "my_imbalance_1" in inputs.names
    assert inputs.left_out == []
