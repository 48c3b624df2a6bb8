"""Is a planted edge earned, is none claimed on a random walk, and what do lost deletes do?"""

import tempfile
from pathlib import Path

import pandas as pd

from nextrow.studies import book

# The tests and the notebook use seed 0.
SEEDS = range(100, 110)


def backtests(folder, edge):
    rows = []
    for seed in SEEDS:
        feed = book.make_feed(folder / "events.parquet", edge=edge, seed=seed)
        metrics = book.backtest(feed, folder / "backtest").metrics
        timing = metrics["original_rule"]["timing_interval"]
        rows.append(
            {
                "has_edge": metrics["has_edge"],
                "trades": metrics["strategy"]["n_trades"],
                "strategy": metrics["strategy"]["net_return"],
                "no_hurdle": metrics["original_rule"]["net_return"],
                "no_hurdle_times_well": bool(timing and timing[0] > 0),
                "buy_and_hold": metrics["buy_and_hold"]["net_return"],
            }
        )
    print(f"edge {edge}, {len(SEEDS)} seeds")
    print(pd.DataFrame(rows).astype(float).agg(["mean", "min", "max"]).round(4).to_string())


def lost_deletes(folder):
    def bars(share):
        feed = book.make_feed(folder / "events.parquet", lost_deletes=share, seed=SEEDS[0])
        return pd.read_parquet(book.build_features(feed, folder / "bars").folder / "bars.parquet")

    clean = bars(0)
    print(f"no deletes lost: median spread {clean['spread_bps'].median():.2f} bps")
    for share in (0.001, 0.01, 0.05):
        dirty = bars(share)
        error_bps = 1e4 * (dirty["mid"] / clean["mid"] - 1).abs()
        print(
            f"{share:.1%} lost: {(dirty['spread'] <= 0).sum()} of {len(dirty):,} bars crossed, "
            f"{dirty['is_live'].mean():.1%} live, mid off by {error_bps.median():.2f} bps "
            f"(p99 {error_bps.quantile(0.99):.2f}), spread {dirty['spread_bps'].median():.2f} bps"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lost_deletes(Path(scratch))
        for edge in (1, 0):
            backtests(Path(scratch), edge)
