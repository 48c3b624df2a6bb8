"""The usual way to one-second features: a book of Python dicts, and pandas resampling.

It is the benchmark's peer and the tests' second opinion, and shares no code with the library. It
is written to be quick: it tracks the best prices, and sorts levels only once a second. It makes no
repairs, so it holds for clean feeds only, in which takers never rest.
"""

import heapq

import numpy as np
import pandas as pd

SEED, PLACE, CANCEL, FILL = range(4)
FLOW = ["ms", "kind", "side", "size"]


def read_gemini(path):
    names = {
        "Event Date": "date", "Event Time": "clock", "Event Millis": "millis", "Order ID": "id",
        "Event Type": "kind", "Order Type": "type", "Side": "side", "Limit Price (USD)": "price",
        "Remaining Quantity (BTC)": "left",
    }  # fmt: skip
    rows = pd.read_csv(path, usecols=list(names)).rename(columns=names)
    seconds = pd.to_datetime(rows["date"] + " " + rows["clock"], format="%Y-%m-%d %H:%M:%S")
    return rows.assign(
        ms=seconds.dt.as_unit("ms").astype("int64") + rows["millis"],
        kind=rows["kind"].map({"Initial": SEED, "Place": PLACE, "Cancel": CANCEL, "Fill": FILL}),
        side=np.where(rows["side"] == "buy", 1, -1),
    )[rows["type"] == "limit"]


def read_bitstamp(path):
    rows = pd.read_csv(path, usecols=lambda name: name != "exchange.timestamp")
    is_cancel = (rows["action"] == "deleted") & (rows["volume"] > 0)
    return rows.assign(
        ms=rows["timestamp"],
        kind=np.select([rows["action"] == "created", is_cancel], [PLACE, CANCEL], FILL),
        side=np.where(rows["direction"] == "bid", 1, -1),
        left=rows["volume"] / 1e8,
    )


def replay(events):
    """The flows, the quotes, and the top five levels at the end of each second with events."""
    orders, bids, asks, flows, quotes, depths = {}, {}, {}, [], [], []
    bid, ask, now, last_quote = 0.0, np.inf, None, None

    def look(closes_second):
        nonlocal last_quote
        if bids and asks:
            quote = bid, ask, bids[bid][0], asks[ask][0]
            if quote != last_quote:
                last_quote = quote
                quotes.append((now, bid, ask))
            if closes_second:
                top = heapq.nlargest(5, bids) + heapq.nsmallest(5, asks)
                depths.append((now, *top, *[(bids.get(p) or asks[p])[0] for p in top]))

    columns = (events[name].tolist() for name in ("ms", "kind", "id", "side", "price", "left"))
    for ms, kind, order, side, price, left in zip(*columns, strict=True):
        if ms != now:
            look(now is not None and ms // 1000 != now // 1000)
            now = ms
        levels = bids if side > 0 else asks
        if kind <= PLACE:
            if price >= ask if side > 0 else price <= bid:
                continue
            orders[order] = size = left
            level = levels.setdefault(price, [0.0, 0])
            level[0] += left
            level[1] += 1
            if side > 0:
                bid = max(bid, price)
            else:
                ask = min(ask, price)
        elif order in orders:
            left = 0.0 if kind == CANCEL else left
            size, level = orders[order] - left, levels[price]
            level[0] -= size
            if left:
                orders[order] = left
            else:
                del orders[order]
                level[1] -= 1
                if not level[1]:
                    del levels[price]
                    if price == bid:
                        bid = max(bids, default=0.0)
                    elif price == ask:
                        ask = min(asks, default=np.inf)
        else:
            continue
        flows.append((ms, kind, side, size))
    look(True)
    frames = pd.DataFrame(flows, columns=FLOW), pd.DataFrame(quotes, columns=["ms", "bid", "ask"])
    return *frames, pd.DataFrame(depths).rename(columns={0: "ms"})


def by_second(frame):
    frame = frame.set_index(pd.to_datetime(frame["ms"], unit="ms")).drop(columns="ms")
    return frame.resample("1s", label="right")


def features(events):
    flows, quotes, depths = replay(events)
    depth = by_second(depths).last().ffill()
    bid_prices, ask_prices, bids, asks = np.split(depth.to_numpy(), 4, axis=1)
    bar = {"best_bid": bid_prices[:, 0], "best_ask": ask_prices[:, 0]}
    mid, spread = (bar["best_bid"] + bar["best_ask"]) / 2, bar["best_ask"] - bar["best_bid"]
    micro = (bar["best_bid"] * asks[:, 0] + bar["best_ask"] * bids[:, 0]) / (bids + asks)[:, 0]
    bar |= {"mid": mid, "mid_close": mid, "spread": spread, "microprice": micro}
    bar |= {"spread_bps": 1e4 * spread / mid, "microprice_offset_bps": 1e4 * (micro / mid - 1)}
    for name, prices, sizes in (("bid", bid_prices, bids), ("ask", ask_prices, asks)):
        shares = sizes / sizes.sum(axis=1, keepdims=True)
        bar[f"{name}_depth_1"], bar[f"{name}_depth_5"] = sizes[:, 0], sizes.sum(axis=1)
        bar[f"{name}_entropy"] = -(shares * np.log(shares)).sum(axis=1)
        bar[f"{name}_hhi"] = (shares**2).sum(axis=1)
        bar[f"{name}_slope"] = sizes[:, 1:].sum(axis=1) / abs(
            1e4 * (prices[:, 4] / prices[:, 0] - 1)
        )
    bar["depth_ratio"] = bar["bid_depth_5"] / bar["ask_depth_5"]
    mixes = {
        "imbalance_1": np.eye(5)[0],
        "imbalance_5": np.ones(5),
        "depth_pressure": 1 / np.arange(1, 6),
    }
    bar |= {name: (bids - asks) @ mix / ((bids + asks) @ mix) for name, mix in mixes.items()}
    bars = pd.DataFrame(bar, depth.index)
    bars = bars.join(flow_features(flows).reindex(bars.index, fill_value=0))
    bars = bars.join(path_features(quotes, bars["mid"]))
    return pd.concat([bars, *(rolling_features(bars, w) for w in (5, 15, 60, 300))], axis=1)


def flow_features(flows):
    kind, side, size = flows["kind"], flows["side"], flows["size"]
    placed, cancelled, traded = (size * (kind == k) for k in (PLACE, CANCEL, FILL))
    columns = {
        "ms": flows["ms"],
        "n_places": kind == PLACE,
        "n_cancels": kind == CANCEL,
        "n_fills": kind == FILL,
        "placed_volume": placed,
        "cancelled_volume": cancelled,
        "buy_volume": traded * (side < 0),
        "sell_volume": traded * (side > 0),
        "passive_flow": side * (placed - cancelled),
    }
    sums = by_second(pd.DataFrame(columns)).sum()
    signed = sums["buy_volume"] - sums["sell_volume"]
    return sums.assign(
        n_trades=sums["n_fills"],
        n_events=sums["n_places"] + sums["n_cancels"] + 3 * sums["n_fills"],
        trade_volume=sums["buy_volume"] + sums["sell_volume"],
        signed_trade_flow=signed,
        net_order_flow=signed + sums["passive_flow"],
    )


def path_features(quotes, close):
    mid, spread = (quotes["bid"] + quotes["ask"]) / 2, quotes["ask"] - quotes["bid"]
    steps = quotes[["ms"]].assign(
        mid=mid, square=(1e4 * mid.pct_change()) ** 2, move=1e4 * spread.diff().abs() / mid.shift()
    )
    path = by_second(steps).agg({"mid": ["max", "min", "count"], "square": "sum", "move": "sum"})
    path, start = path.reindex(close.index), close.shift(fill_value=mid.iloc[0])
    high, low = np.fmax(path["mid", "max"], start), np.fmin(path["mid", "min"], start)
    columns = {
        "mid_open": start,
        "mid_high": high,
        "mid_low": low,
        "return_bps": 1e4 * np.log(close / start),
        "range_bps": 1e4 * (high - low) / close,
        "realized_variance": path["square", "sum"],
        "spread_variation_bps": path["move", "sum"],
        "n_quotes": path["mid", "count"],
    }
    return pd.DataFrame(columns).fillna(0)


def rolling_features(bars, seconds):
    flows = ["imbalance_5", "signed_trade_flow", "net_order_flow"]
    others = "return_bps spread_bps imbalance_1 depth_pressure microprice_offset_bps passive_flow"
    others += " trade_volume n_trades n_events realized_variance"
    window, scored = bars.rolling(seconds, min_periods=1), ["spread_bps", *flows]
    mean, std = window[flows + others.split()].mean(), window[["return_bps", *scored]].std(ddof=0)
    parts = [
        mean.add_suffix("_mean"),
        bars[["return_bps", *flows]].ewm(span=seconds, adjust=False).mean().add_suffix("_ewm"),
        std["return_bps"].rename("volatility_bps"),
        (mean["signed_trade_flow"] / mean["trade_volume"]).rename("trade_imbalance"),
        std[scored].add_suffix("_std"),
        ((bars[scored] - mean[scored]) / std[scored]).add_suffix("_z"),
        window[flows].corr(bars["return_bps"]).add_suffix("_return_corr"),
    ]
    return pd.concat(parts, axis=1).add_suffix(f"_{seconds}s")
