"""The past-day-mean fill against polars and a memory copy, on one thread each."""

import os

os.environ["POLARS_MAX_THREADS"] = "1"

import numpy as np
import polars as pl
from harness import best_seconds, print_machine, print_ratio

import nextrow
from nextrow.datasets.synthetic import row_market


def polars_fill(frame):
    """It leaves out the first day's special case, which only helps it."""
    names = frame.columns[:-1]
    means = frame.group_by("date", maintain_order=True).mean()
    past = means.select("date", pl.col(names).forward_fill().shift())
    joined = frame.lazy().join(past.lazy(), on="date", how="left", maintain_order="left")
    return joined.select(pl.coalesce(name, f"{name}_right") for name in names).collect()


def compare(n_rows, n_days):
    sizes = row_market.day_sizes(n_rows, n_days, seed=0)
    X = np.concatenate([row_market.draw_day(d, n, 0, 1.0).features for d, n in enumerate(sizes)])
    date = np.repeat(np.arange(n_days), sizes)
    frame = pl.DataFrame(X, nan_to_null=True).with_columns(date=date)
    ours, theirs = nextrow.fill_past_day_mean(X, date), polars_fill(frame).to_numpy()
    np.testing.assert_allclose(ours[sizes[0] :: 97], theirs[sizes[0] :: 97], atol=1e-4)
    del ours, theirs

    seconds = best_seconds(
        {
            "nextrow": lambda: nextrow.fill_past_day_mean(X, date),
            "polars": lambda: polars_fill(frame),
            "memory copy": X.copy,
        }
    )
    print(f"Past-day fill, {n_rows:,} synthetic rows x 130")
    for name, value in seconds.items():
        print(f"  {name:<14}{value:.3f} s")
    print_ratio("against polars", seconds["polars"] / seconds["nextrow"], must=8)
    print(f"  => {seconds['nextrow'] / seconds['memory copy']:.2f} times a copy (aim: 1.5 or less)")


if __name__ == "__main__":
    print_machine()
    compare(1_000_000, 210)
