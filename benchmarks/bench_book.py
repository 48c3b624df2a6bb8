"""Order events to one-second features, against a dict book with pandas, and against hftbacktest.

The feed is synthetic, with 100 events a second; an argument changes its 10M events. Each contender
runs in a fresh process that is held to one core, and its CPU time is taken. Imports and compiling
are apart.
"""

import dataclasses
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import print_machine, print_ratio

RATE = 100


def seconds_of(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def ours(path, layout):
    import polars as pl

    from nextrow.studies.book.bars import BarStream
    from nextrow.studies.book.feeds import open_feed
    from nextrow.studies.book.rebuild.replay import Replay
    from nextrow.studies.book.settings import BarSettings

    settings, feed = BarSettings(), open_feed(path)
    batches = list(feed.batches)

    def in_memory():
        return dataclasses.replace(feed, batches=iter(batches))

    works = {
        "csv": lambda: pl.concat(list(BarStream(open_feed(path), settings))),
        "memory": lambda: pl.concat(list(BarStream(in_memory(), settings))),
        "replay": lambda: list(Replay(in_memory(), settings)),
    }
    return {name: min(seconds_of(work) for _ in range(3)) for name, work in works.items()}


def dicts(path, layout):
    import dict_book

    read = []
    reading = seconds_of(lambda: read.append(getattr(dict_book, f"read_{layout}")(path)))
    building = seconds_of(lambda: dict_book.features(read[0]))
    return {"csv": reading + building, "memory": building}


def hftbacktest(path, layout):
    """Its level-3 replay of the resting orders' events, reading the best quotes once a second."""
    import dict_book
    import hftbacktest as hft
    import numba
    import numpy as np

    rows = dict_book.read_gemini(path)
    is_gone = (rows["kind"] == dict_book.CANCEL) | (rows["left"] == 0)
    kinds = np.select(
        [rows["kind"] <= dict_book.PLACE, is_gone],
        [hft.ADD_ORDER_EVENT, hft.CANCEL_ORDER_EVENT],
        hft.MODIFY_ORDER_EVENT,
    )
    sides = np.where(rows["side"] > 0, hft.BUY_EVENT, hft.SELL_EVENT)
    events = np.zeros(len(rows), hft.event_dtype)
    # Marked for its local book alone, which spares it a second book for the exchange.
    events["ev"], events["order_id"] = kinds | sides | hft.LOCAL_EVENT, rows["id"]
    events["exch_ts"] = events["local_ts"] = rows["ms"] * 10**6
    events["px"], events["qty"] = rows["price"], rows["left"]

    @numba.njit
    def replay(backtest):
        total = 0.0
        while backtest.elapse(10**9) == 0:
            total += backtest.depth(0).best_ask - backtest.depth(0).best_bid
        return total

    def seconds(kind):
        asset = hft.BacktestAsset().data([events]).linear_asset(1.0).l3_fifo_queue_model()
        asset = asset.constant_order_latency(0, 0).no_partial_fill_exchange()
        asset = asset.tick_size(0.01).lot_size(1e-8)
        asset = asset.roi_lb(0.9 * rows["price"].min()).roi_ub(1.1 * rows["price"].max())
        backtest = kind([asset])
        took = seconds_of(lambda: replay(backtest))
        assert backtest.current_timestamp >= events["local_ts"][-1] - 10**9
        backtest.close()
        return took

    kinds = hft.HashMapMarketDepthBacktest, hft.ROIVectorMarketDepthBacktest
    return {"replay": min(seconds(kind) for kind in kinds for _ in range(2))}


def measure(contender, path, layout):
    def on_one_core():
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    command = [sys.executable, __file__, "measure", contender.__name__, path, layout]
    pin = on_one_core if hasattr(os, "sched_setaffinity") else None
    return json.loads(subprocess.check_output(command, preexec_fn=pin))


def synthetic(folder, n_events, layout):
    from nextrow.studies.book import make_feed

    path = Path(folder, f"{layout}.csv")
    return make_feed(path, hours=n_events / RATE / 3600, rate=RATE, layout=layout, seed=1)


def compare(n_events):
    for layout in ("bitstamp", "gemini"):
        with tempfile.TemporaryDirectory() as folder:
            path = synthetic(folder, n_events, layout)
            print(f"{n_events:,} events in the {layout} layout, {path.stat().st_size / 1e9:.2f} GB")
            mine, theirs = measure(ours, path, layout), measure(dicts, path, layout)
            for source in ("csv", "memory"):
                print(
                    f"  from {source:<8}{mine[source]:6.3f} s   dict book {theirs[source]:6.2f} s"
                )
            print_ratio("from memory", theirs["memory"] / mine["memory"], must=50)
            if layout == "gemini" and importlib.util.find_spec("hftbacktest"):
                seconds = measure(hftbacktest, path, layout)["replay"]
                print(f"  replay alone {mine['replay']:6.3f} s   hftbacktest {seconds:6.3f} s")
                print_ratio("against hftbacktest", seconds / mine["replay"], must=1.2, aim=2)


if __name__ == "__main__":
    if sys.argv[1:2] == ["measure"]:
        print(json.dumps(globals()[sys.argv[2]](*sys.argv[3:])))
    else:
        print_machine()
        compare(int(float(sys.argv[1])) if sys.argv[1:] else 10**7)
