"""Hull Tactical: how much of the S&P 500 to hold each day, from nothing to twice."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from nextrow.competitions.api import GatewayApi, Submission
from nextrow.competitions.competition import Competition
from nextrow.competitions.files import Files
from nextrow.competitions.shown import Shown
from nextrow.datasets.synthetic import competition_files
from nextrow.engine.decision import Decision
from nextrow.metrics.metric import Metric
from nextrow.metrics.scored import Scored
from nextrow.report.latency import TimeLimit

_LABELS = ("forward_returns", "risk_free_rate", "market_forward_excess_returns")
_LAGGED = tuple(f"lagged_{name}" for name in _LABELS)
_FORMULAS = {
    "last_week": "ts_mean(lagged_forward_returns, 5)",
    "last_month": "ts_mean(lagged_forward_returns, 21)",
    "volatility": "ts_std(lagged_forward_returns, 21)",
}


class AdjustedSharpe(Metric):
    """The Sharpe ratio, cut for volatility over 1.2 times the market's, and for lagging it."""

    name, title, form = "hull_sharpe", "adjusted Sharpe ratio", ".3f"
    decision = Decision("position")
    chance = "holding the market"

    def daily(self, rows: Scored) -> np.ndarray:
        market, free = rows.label, rows.others.get("risk_free_rate", 0.0)
        own = free * (1 - rows.answer) + rows.answer * market
        excess = np.log1p(own - free), np.log1p(market - free)
        return rows.by_day(1, *excess, own, market, own**2, market**2)

    def combine(self, totals: np.ndarray) -> np.ndarray:
        n_days, (own, market) = totals[0], np.expm1(totals[1:3] / totals[0])
        own_std, market_std = np.sqrt((totals[5:] - totals[3:5] ** 2 / n_days) / (n_days - 1))
        too_wild = 1 + np.maximum(0, own_std / market_std - 1.2)
        too_tame = 1 + np.maximum(0, (market - own) * 25_200) ** 2 / 100
        return own / own_std * np.sqrt(252) / (too_wild * too_tame)

    def baseline(self, rows: Scored) -> Scored:
        return rows.answering(0.0, 1.0)


def read(files: Files) -> pl.DataFrame:
    """The test shows yesterday's labels as features, so the training table gets them too."""
    table = files.read(whole=["date_id"]).sort("date_id")
    lagged = [pl.col(name).shift().alias(f"lagged_{name}") for name in _LABELS if name in table]
    return table.with_columns(lagged)


def frames(shown: Shown) -> Iterator[tuple[Any, ...]]:
    table, lagged = shown.table(), pl.selectors.starts_with("lagged_")
    test = table.with_columns(is_scored=shown.is_scored).select(~lagged, lagged)
    return shown.each_step(test)


def respond(session: Any, test: Any) -> Any:
    session.reveal(test, "lagged_{}")
    return float(session.answer(test)[0])


COMPETITION = Competition(
    slug="hull-tactical-market-prediction",
    title="Hull",
    columns=("date_id", "D1", "E1", "I1", "M1", "P1", "S1", "V1"),
    read=read,
    data={
        "day": "date_id",
        "target": _LABELS,
        "features": ("[DEIMPSV][0-9]*", *_LAGGED),
        "inputs": _LAGGED,
        "reveal": "1 day",
        # The rate hardly changes from day to day, but is known by the next.
        "horizon": 1,
        "protocol": "batches",
    },
    metric=AdjustedSharpe(),
    config={"formulas": _FORMULAS, "models": {"ridge": {"kind": "ridge"}}},
    submission=Submission("submission.parquet", ("date_id",), "prediction"),
    api=GatewayApi(
        module="kaggle_evaluation.default_inference_server",
        server="DefaultInferenceServer",
        frames=frames,
        respond=respond,
        repeated_days=200,
    ),
    limit=TimeLimit(n_rows=360, hours=8),
    stand_in=competition_files.hull,
)
