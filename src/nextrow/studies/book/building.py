"""`nextrow book features`."""

from pathlib import Path
from typing import Any

import polars as pl

from nextrow.io.files import PathLike, staging
from nextrow.report.page import Page
from nextrow.report.plots import MOST_POINTS
from nextrow.report.result import Result, check_outputs, publish
from nextrow.settings import Overrides
from nextrow.studies.book import pages, plots
from nextrow.studies.book.bars import BARS, BarStream, feed_facts, name_of
from nextrow.studies.book.features import NOT_INPUTS
from nextrow.studies.book.feeds import open_feed
from nextrow.studies.book.settings import StudySettings


def build_features(
    events: Any,
    out: PathLike,
    *,
    config: PathLike | None = None,
    overrides: Overrides = (),
    **reading: Any,
) -> Result:
    """Rebuild the book from a feed, and write its bars and their features to `out/bars.parquet`.

    The arguments are as for `backtest`. Events and features are held a batch at a time.
    """
    settings = StudySettings.load(config, overrides)
    check_outputs(out, [BARS])
    stream = BarStream(open_feed(events, **reading), settings)
    with staging(Path(out)) as scratch:
        stream.write(draft := scratch / BARS)
        n_features = len(pl.read_parquet_schema(draft).keys() - NOT_INPUTS)
        bars = pl.read_parquet(draft, columns=["time", "mid", "spread_bps"], glob=False)
        feed = feed_facts(bars, stream.facts, name_of(events))
        spread = bars["spread_bps"].median()
        metrics = {"feed": feed, "n_features": n_features, "median_spread_bps": spread}
        page = Page("Order-book features", pages.feed_line(feed))
        tiles = {"events": feed["n_events"], "bars": len(bars), "features": n_features}
        page.tiles(tiles | {"median spread, in basis points": spread})
        shown = bars.gather_every(len(bars) // MOST_POINTS + 1).to_pandas()
        page.plot(lambda axes: plots.plot_price(axes, shown), "the mid price")
        pages.add_repairs(page, feed)
        summary = [
            ("Feed", pages.feed_line(feed)),
            ("Repairs", pages.repairs_line(feed)),
            ("Bars", f"{Path(out) / BARS}, with {n_features} features"),
        ]
        return publish(out, metrics, page, summary, {BARS: draft.rename})
