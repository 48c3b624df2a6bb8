"""G-Research Crypto Forecasting: each coin's next quarter of an hour, less the market's."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from nextrow.competitions.api import IteratorApi, Submission
from nextrow.competitions.competition import Competition
from nextrow.competitions.files import Files
from nextrow.competitions.shown import Shown
from nextrow.datasets.synthetic import competition_files
from nextrow.engine.errors import DataError
from nextrow.report.latency import TimeLimit

_COINS = "asset_details.csv"
_COLUMNS = ("Count", "Open", "High", "Low", "Close", "Volume", "VWAP")
_FORMULAS = {
    **{f"_move_{n}": f"delta(log(Close), {n})" for n in (1, 15, 60)},
    **{f"own_move_{n}": f"_move_{n} - cs_mean(_move_{n})" for n in (1, 15, 60)},
    "market_move": "cs_mean(_move_15)",
    "to_mean": "log(Close / ts_mean(Close, 30))",
    "bar_range": "log(High / Low)",
    "activity": "log((1 + Count) / ts_mean(1 + Count, 60))",
}


def read(files: Files) -> pl.DataFrame:
    """Each row gets its coin's weight."""
    bars = files.read(whole=["timestamp", "Asset_ID"])
    coins = files.read(_COINS, ["Asset_ID"], ["Asset_Name"]).select("Asset_ID", "Weight")
    if unknown := set(bars["Asset_ID"].unique()) - set(coins["Asset_ID"]):
        raise DataError(f"{files.path(_COINS)}: it has no weight for Asset_ID {min(unknown)}")
    return bars.join(coins, "Asset_ID", "left", maintain_order="left")


def frames(shown: Shown) -> Iterator[tuple[Any, ...]]:
    test = shown.table().select("timestamp", "Asset_ID", *_COLUMNS)
    test = test.with_columns(row_id=shown.store.ts_id[shown.rows].copy()).to_pandas()
    return shown.each_step(test, test[["row_id"]].assign(Target=0.0))


def respond(session: Any, test: Any, sample_prediction: Any) -> Any:
    answers = dict(zip(test["row_id"], session.answer(test)))  # noqa: B905
    return sample_prediction.assign(Target=[answers[row] for row in sample_prediction["row_id"]])


COMPETITION = Competition(
    slug="g-research-crypto-forecasting",
    title="G-Research",
    columns=("timestamp", "Asset_ID", *_COLUMNS),
    read=read,
    side_files=(_COINS,),
    data={
        "day": "timestamp",
        "symbol": "Asset_ID",
        "weight": "Weight",
        "target": "Target",
        "features": "Count",
        "inputs": _COLUMNS,
        "reveal": "never",
        # The last labels of a day end in the next.
        "horizon": 1,
        "protocol": "batches",
    },
    metric="pearson",
    config={
        "validation": {"gap": 1},
        "formulas": _FORMULAS,
        "models": {"lightgbm": {"kind": "lightgbm", "rounds": 200}},
    },
    submission=Submission("submission.csv", ("row_id",), "Target"),
    api=IteratorApi(
        module="gresearch_crypto", frames=frames, respond=respond, repeated_days=1, python="3.7"
    ),
    limit=TimeLimit(n_rows=1_900_000, hours=9),
    stand_in=competition_files.g_research,
)
