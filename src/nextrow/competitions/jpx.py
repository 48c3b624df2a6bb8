"""JPX Tokyo Stock Exchange Prediction: rank about 2,000 stocks each day."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from nextrow.competitions.api import IteratorApi, Submission
from nextrow.competitions.competition import Competition
from nextrow.competitions.shown import Shown
from nextrow.datasets.synthetic import competition_files
from nextrow.engine.decision import Decision
from nextrow.metrics.correlations import mean_over_std
from nextrow.metrics.metric import Metric
from nextrow.metrics.scored import Scored
from nextrow.report.latency import TimeLimit

_WEIGHTS = np.linspace(2, 1, 200) / 1.5
_COLUMNS = (
    "Open", "High", "Low", "Close", "Volume", "AdjustmentFactor", "ExpectedDividend",
    "SupervisionFlag",
)  # fmt: skip
_OTHER_FILES = ("options", "financials", "trades", "secondary_stock_prices")
_FORMULAS = {
    # A split's factor stands on the last day before it.
    "move": "fill(log(Close / lag(ffill(Close) * AdjustmentFactor, 1)), 0)",
    **{f"move_{n}": f"ts_sum(move, {n})" for n in (5, 20, 60)},
    "risk": "ts_std(move, 20)",
    "day_move": "log(Close / Open)",
    "day_range": "log(High / Low)",
    "turnover": "cs_rank(Close * Volume)",
    "dividend": "fill(ExpectedDividend / Close, 0)",
}


class SpreadSharpe(Metric):
    """Each day's return of the best 200 less the worst 200: its mean over its deviation."""

    name, title, form = "jpx_sharpe", "Sharpe ratio of the spread", ".3f"
    decision = Decision("rank")
    loss = "huber"
    chance = "ranking at random"

    def daily(self, rows: Scored) -> np.ndarray:
        spreads = np.zeros(len(rows.days))
        for i, day in enumerate(rows.each_day()):
            ranked = rows.label[day][np.argsort(rows.answer[day], kind="stable")]
            if np.ptp(rows.answer[day]):
                spreads[i] = _WEIGHTS[: len(ranked)] @ (ranked - ranked[::-1])[: len(_WEIGHTS)]
        return np.column_stack([spreads, spreads**2, np.ones(len(spreads))])

    def combine(self, totals: np.ndarray) -> np.ndarray:
        return mean_over_std(totals)

    def baseline(self, rows: Scored) -> Scored:
        return rows.answering(0.0)

    def unfit_for(self, rows: Scored) -> str | None:
        is_enough = np.bincount(rows.day_place).max() >= len(_WEIGHTS)
        return None if is_enough else "it needs 200 stocks a day; try rank_ic"


def frames(shown: Shown) -> Iterator[tuple[Any, ...]]:
    """A file that the data's folder lacks is shown with no rows."""
    table = shown.table().with_columns(pl.col("Date").cast(pl.String))
    flag = pl.col("SupervisionFlag").cast(pl.Boolean)
    prices = table.select("RowId", "Date", "SecuritiesCode", *_COLUMNS)
    sample = table.select("Date", "SecuritiesCode", Rank=pl.int_range(pl.len()))
    others = [
        shown.files.as_written(f"{name}.csv").filter(Date=table["Date"][0])
        if shown.files.has(f"{name}.csv")
        else table.select("Date").clear()
        for name in _OTHER_FILES
    ]
    yield tuple(frame.to_pandas() for frame in (prices.with_columns(flag), *others, sample))


def respond(session: Any, prices: Any, *others: Any) -> Any:
    ranks = dict(zip(prices["SecuritiesCode"], session.answer(prices)))  # noqa: B905
    return others[-1].assign(Rank=others[-1]["SecuritiesCode"].map(ranks))


COMPETITION = Competition(
    slug="jpx-tokyo-stock-exchange-prediction",
    title="JPX",
    columns=("RowId", "Date", "SecuritiesCode", "AdjustmentFactor", "SupervisionFlag"),
    train_file="train_files/stock_prices.csv",
    data={
        "day": "Date",
        "symbol": "SecuritiesCode",
        "id": "RowId",
        "target": "Target",
        "features": "SupervisionFlag",
        "inputs": _COLUMNS,
        "reveal": "never",
        "horizon": 2,
        "protocol": "batches",
    },
    metric=SpreadSharpe(),
    config={"formulas": _FORMULAS, "models": {"ridge": {"kind": "ridge"}}},
    submission=Submission("submission.csv", ("Date", "SecuritiesCode"), "Rank"),
    api=IteratorApi(
        module="jpx_tokyo_market_prediction",
        frames=frames,
        respond=respond,
        repeated_days=140,
        python="3.7",
    ),
    limit=TimeLimit(n_rows=2000 * 200, hours=9),
    stand_in=competition_files.jpx,
)
