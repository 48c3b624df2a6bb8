"""Optiver, Trading at the Close: each stock's move against an index in the closing auction."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from nextrow.competitions.api import IteratorApi, Submission
from nextrow.competitions.competition import Competition
from nextrow.competitions.shown import Shown
from nextrow.datasets.synthetic import competition_files
from nextrow.engine.decision import Decision
from nextrow.report.latency import TimeLimit

_KEYS = ("stock_id", "date_id", "seconds_in_bucket")
_FEATURES = (
    "imbalance_size", "imbalance_buy_sell_flag", "reference_price", "matched_size", "far_price",
    "near_price", "bid_price", "bid_size", "ask_price", "ask_size", "wap",
)  # fmt: skip
_FORMULAS = {
    "auction": "auction()",
    "book_lean": "(bid_size - ask_size) / (bid_size + ask_size)",
    "lean_rank": "cs_rank(book_lean)",
    "spread": "1e4 * (ask_price - bid_price)",
    "own_move": "1e4 * (wap - cs_mean(wap))",
}


def frames(shown: Shown) -> Iterator[tuple[Any, ...]]:
    table = shown.table()
    test = table.select(*_KEYS, *shown.store.schema.features, "row_id")
    test = test.with_columns(currently_scored=shown.is_scored).to_pandas()
    labels = shown.labels(["target"])
    revealed = labels.select(
        "stock_id",
        pl.repeat(table["date_id"][0], len(labels)).alias("date_id"),
        "seconds_in_bucket",
        revealed_target=pl.col("target").cast(pl.Float32),
        revealed_date_id="date_id",
        revealed_time_id=55 * pl.col("date_id") + pl.col("seconds_in_bucket") // 10,
    ).to_pandas()
    blank = revealed[:0].reindex([0])
    for i, (step, sample) in enumerate(shown.each_step(test, test[["row_id"]].assign(target=0.0))):
        now = {name: step[name].iloc[0] for name in _KEYS[1:]}
        yield step, blank.assign(**now) if i or revealed.empty else revealed, sample


def respond(session: Any, test: Any, revealed_targets: Any, sample_prediction: Any) -> Any:
    if len(revealed_targets) > 1:
        session.reveal(revealed_targets.dropna(subset=["stock_id"]), "revealed_{}")
    return sample_prediction.assign(target=session.answer(test))


COMPETITION = Competition(
    slug="optiver-trading-at-the-close",
    title="Optiver",
    columns=(*_KEYS, "imbalance_size", "wap"),
    data={
        "day": "date_id",
        "time": "seconds_in_bucket",
        "symbol": "stock_id",
        "id": "row_id",
        "target": "target",
        "features": _FEATURES,
        "reveal": "1 day",
        "horizon": 0,
        "protocol": "batches",
    },
    metric="mae",
    # The target is a move less an index's, so a step's targets are near zero on average.
    decision=Decision("centred"),
    config={
        "validation": {"gap": 1},
        "formulas": _FORMULAS,
        "models": {"lightgbm": {"kind": "lightgbm", "rounds": 400, "transforms": ["ids"]}},
    },
    submission=Submission("submission.csv", ("row_id",), "target"),
    api=IteratorApi(
        module="optiver2023", frames=frames, respond=respond, repeated_days=3, python="3.10"
    ),
    limit=TimeLimit(n_rows=2_200_000, hours=9),
    stand_in=competition_files.optiver,
)
