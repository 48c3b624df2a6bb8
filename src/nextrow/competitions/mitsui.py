"""Mitsui Commodity Prediction: order 424 spreads between prices each day.

Its one wide row a day is read as a step with a row for each target, so one model serves them all.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from nextrow.competitions.api import GatewayApi, Submission
from nextrow.competitions.competition import Competition
from nextrow.competitions.files import Files
from nextrow.competitions.shown import Shown
from nextrow.datasets.synthetic import competition_files
from nextrow.metrics.correlations import RankIC, mean_over_std
from nextrow.metrics.scored import Scored
from nextrow.report.latency import TimeLimit

_PAIRS, _LABELS = "target_pairs.csv", "train_labels.csv"
_FORMULAS = {
    "_spread": "log(ffill(first_price)) - log(ffill(second_price))",
    "_risk": "ts_std(delta(_spread, 1), 20, min_count=5)",
    **{f"move_{n}": f"delta(_spread, {n}) / _risk" for n in (1, 2, 5, 20)},
    "risk_rank": "cs_rank(_risk)",
}


class RankSharpe(RankIC):
    """The mean of each day's Spearman correlation, over their standard deviation."""

    name, title, form = "mitsui_sharpe", "Sharpe ratio of rank correlations", ".3f"

    def daily(self, rows: Scored) -> np.ndarray:
        values = self.by_step(rows)
        known = np.nan_to_num(values)
        return rows.steps_by_day(known, known**2, ~np.isnan(values))

    def combine(self, totals: np.ndarray) -> np.ndarray:
        return mean_over_std(totals, ddof=0)


def read(files: Files) -> pl.DataFrame:
    wide = files.read(whole=["date_id"]).with_columns(one=1.0)
    parts, main = [], files.table()
    for target, days, pair in _pairs(files)["target", "lag", "pair"].rows():
        first, second = [*main.require(pair.split(" - ")), "one"][:2]
        prices = {"first_price": first, "second_price": second}
        parts.append(wide.select("date_id", target=pl.lit(target), days=days, **prices))
    table = pl.concat(parts).sort("date_id", maintain_order=True)
    if "is_scored" in wide:  # a test table, which has no labels
        return table
    labels = files.read(_LABELS, ["date_id"])
    labels = labels.unpivot(index="date_id", variable_name="target", value_name="label")
    return table.join(labels, ["date_id", "target"], "left", maintain_order="left")


def _pairs(files: Files) -> pl.DataFrame:
    return files.read(_PAIRS, ["lag"], ["target", "pair"])


def frames(shown: Shown) -> Iterator[tuple[Any, ...]]:
    """A label of k days comes k + 1 days later. Those from before the test's first day never do."""
    store, pairs = shown.store, _pairs(shown.files)
    today, first_day = store.date[[shown.rows.start, shown.first_row]].tolist()
    wide = shown.files.read(whole=["date_id"]).filter(pl.col("date_id") >= first_day)
    as_text = {column.name: pl.String for column in wide if not column.count()}
    test = wide.filter(date_id=today).cast(as_text)  # type: ignore[arg-type]
    lags = []
    for k in range(1, 5):
        day, targets = today - k - 1, pairs.filter(lag=k)["target"].to_list()
        rows = store.rows(max(day, first_day), day) if store.schema.returns else slice(0, 0)
        labels = dict(zip(store.key_frame(rows)["target"], store.returns[rows].flat, strict=True))
        columns = {"date_id": today, **{t: labels.get(t, np.nan) for t in targets}}
        lags.append(pl.DataFrame(columns | {"label_date_id": day}).fill_nan(None)[: len(labels)])
    yield test.with_columns(is_scored=shown.is_scored), *lags


def respond(session: Any, test: Any, *lags: Any) -> Any:
    import numpy as np
    import polars as pl

    if not session.kept:
        session.kept["pairs"] = pl.read_csv(session.file("target_pairs.csv"))[
            "target", "lag", "pair"
        ]
    targets, days, pairs = map(list, session.kept["pairs"])
    for row in (row for lag in lags for row in lag.cast(pl.Float64).rows(named=True)):
        _, day = row.pop("date_id"), row.pop("label_date_id")
        session.reveal({"target": list(row), "label": list(row.values())}, day=day)
    # A column with no value in the whole test arrives as text.
    prices = test.cast(pl.Float64, strict=False).row(0, named=True) | {"one": 1.0}
    both = np.array([[prices[n] for n in [*pair.split(" - "), "one"][:2]] for pair in pairs], float)
    rows = {"target": targets, "days": days, "first_price": both[:, 0], "second_price": both[:, 1]}
    answers = session.answer(rows | {"date_id": [prices["date_id"]] * len(targets)})
    if np.ptp(answers) == 0:  # Kaggle would refuse the whole submission
        answers = answers + 1e-12 * np.arange(len(answers))
    return pl.DataFrame(answers[None], targets, orient="row")


COMPETITION = Competition(
    slug="mitsui-commodity-prediction-challenge",
    title="Mitsui",
    columns=("date_id", "LME_AH_Close", "LME_CA_Close", "JPX_Gold_Standard_Futures_Close"),
    read=read,
    side_files=(_PAIRS, _LABELS),
    data={
        "day": "date_id",
        "symbol": "target",
        "target": "label",
        "features": "days",
        "inputs": ("first_price", "second_price"),
        # A day's labels are shown to the model together, when the last of them has come.
        "reveal": "5 days",
        "horizon": 5,
        "protocol": "batches",
    },
    metric=RankSharpe(),
    config={"formulas": _FORMULAS, "models": {"ridge": {"kind": "ridge"}}},
    submission=Submission("submission.parquet", ("date_id", "target"), wide=True, must_vary=True),
    api=GatewayApi(
        module="kaggle_evaluation.mitsui_inference_server",
        server="MitsuiInferenceServer",
        frames=frames,
        respond=respond,
        repeated_days=140,
        ships=(_PAIRS,),
    ),
    limit=TimeLimit(n_rows=424 * 230, hours=8),
    stand_in=competition_files.mitsui,
)
