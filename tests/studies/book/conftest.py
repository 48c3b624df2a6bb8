import pandas as pd
import polars as pl
import pytest

from nextrow.studies.book import StudySettings, make_feed
from nextrow.studies.book.bars import BarStream
from nextrow.studies.book.feeds import open_feed

START = pd.Timestamp("2021-04-01")


@pytest.fixture(scope="session")
def feed(tmp_path_factory):
    """Half an hour in Gemini's layout, large enough for the compiled parser."""
    return make_feed(tmp_path_factory.mktemp("book") / "events.csv", hours=0.5)


@pytest.fixture(scope="session")
def bars_of():
    """Gives a source's bars as a pandas frame, with the counts of repairs in its `attrs`."""

    def build(source, symbol=None, **settings):
        bars = BarStream(open_feed(source, symbol), StudySettings(**settings))
        frame = pl.concat(list(bars)).to_pandas()
        frame.attrs = bars.facts["repairs"] | {"layout": bars.facts["layout"]}
        return frame

    return build


@pytest.fixture(scope="session")
def orders():
    """Makes Bitstamp rows from (second, action, id, side, price, volume), after a wide quote."""

    def make(*rows):
        quote = [(0, "created", -1, "bid", 90, 1), (0, "created", -2, "ask", 110, 1)]
        names = ["timestamp", "action", "id", "direction", "price", "volume"]
        frame = pd.DataFrame([*quote, *rows], columns=names)
        return frame.assign(timestamp=START.timestamp() + frame["timestamp"])

    return make
