"""Ubiquant Market Prediction: 300 anonymous features of each investment, one step a day."""

from collections.abc import Iterator
from typing import Any

from nextrow.competitions.api import IteratorApi, Submission
from nextrow.competitions.competition import Competition
from nextrow.competitions.shown import Shown
from nextrow.datasets.synthetic import competition_files
from nextrow.report.latency import TimeLimit


def frames(shown: Shown) -> Iterator[tuple[Any, ...]]:
    test = shown.table().select("row_id", "investment_id", *shown.store.schema.features).to_pandas()
    return shown.each_step(test, test[["row_id"]].assign(target=0.0))


def respond(session: Any, test: Any, sample_prediction: Any) -> Any:
    time_id = int(test["row_id"].iloc[0].split("_")[0])
    rows = test.drop(columns="row_id").copy().assign(time_id=time_id)
    return sample_prediction.assign(target=session.answer(rows))


COMPETITION = Competition(
    slug="ubiquant-market-prediction",
    title="Ubiquant",
    columns=("row_id", "time_id", "investment_id", "f_0", "f_299"),
    data={
        "day": "time_id",
        "symbol": "investment_id",
        "id": "row_id",
        "target": "target",
        "features": "f_*",
        "reveal": "never",
        "protocol": "batches",
    },
    metric="ic",
    config={
        "models": {
            "lightgbm": {"kind": "lightgbm", "rounds": 400, "transforms": ["market"]},
            "ridge": {"kind": "ridge"},
        }
    },
    submission=Submission("submission.csv", ("row_id",), "target"),
    api=IteratorApi(module="ubiquant", frames=frames, respond=respond, python="3.7"),
    limit=TimeLimit(n_rows=1_000_000, hours=9),
    stand_in=competition_files.ubiquant,
)
