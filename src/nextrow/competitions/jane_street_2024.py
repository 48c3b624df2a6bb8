"""Jane Street Real-Time Market Data Forecasting, 2024: steps of symbols, and lagged labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from nextrow.competitions.api import GatewayApi, Submission
from nextrow.competitions.competition import Competition
from nextrow.competitions.shown import Shown
from nextrow.datasets.steps import labels_of
from nextrow.datasets.synthetic import competition_files
from nextrow.engine.columns import lag_name, natural_order
from nextrow.report.latency import TimeLimit

_LABELS = tuple(f"responder_{k}" for k in range(9))


def frames(shown: Shown) -> Iterator[tuple[Any, ...]]:
    """As on Kaggle, days and rows count from 0, and lags carry the day on which they are shown."""
    store, rows = shown.store, shown.rows
    day = np.diff(store.days.searchsorted(store.date[[shown.first_row, rows.start]]))[0]
    test = pl.DataFrame(
        [
            pl.Series("row_id", np.arange(rows.start, rows.stop) - shown.first_row),
            *_ids(day, *store.keys(rows)),
            pl.Series("weight", store.weight[rows].astype(np.float32)),
            pl.Series("is_scored", np.full(rows.stop - rows.start, shown.is_scored)),
            *shown.features(),
        ]
    )
    lags = None
    if shown.revealed is not None:
        names = sorted(store.schema.labels or _LABELS, key=natural_order)
        times, symbols, labels, _ = labels_of(store, shown.revealed, names)
        if not len(times):  # Kaggle's first lags have rows, though this data has no earlier day
            times, symbols = store.keys(rows)
            labels = np.full((len(times), len(names)), np.nan)
        columns = zip(map(lag_name, names), labels.T.astype(np.float32, "C"), strict=True)
        lagged = (pl.Series(*column, nan_to_null=True) for column in columns)
        lags = pl.DataFrame([*_ids(day, times, symbols), *lagged])
    for i, (step,) in enumerate(shown.each_step(test)):
        yield step, None if i else lags


def _ids(day: int, times: np.ndarray, symbols: np.ndarray) -> Iterator[pl.Series]:
    """In Kaggle's types where they fit."""
    columns = {"date_id": np.full(len(times), day), "time_id": times, "symbol_id": symbols}
    for (name, values), kind in zip(columns.items(), (np.int16, np.int16, np.int8), strict=True):
        yield pl.Series(name, values.astype(kind if (values.astype(kind) == values).all() else int))


def respond(session: Any, test: Any, lags: Any) -> Any:
    if lags is not None:
        session.reveal(lags, "{}_lag_1")
    return type(test)({"row_id": test["row_id"], "responder_6": session.answer(test)})


COMPETITION = Competition(
    slug="jane-street-real-time-market-data-forecasting",
    title="Jane Street 2024",
    columns=("date_id", "time_id", "symbol_id", "weight", "feature_00", "feature_78"),
    train_file="train.parquet",
    data={
        "day": "date_id",
        "time": "time_id",
        "symbol": "symbol_id",
        "weight": "weight",
        "protocol": "batches",
    },
    sends=(*(f"feature_{j:02}" for j in range(79)), *_LABELS),
    metric="r2",
    submission=Submission("submission.parquet", ("row_id",), "responder_6"),
    api=GatewayApi(
        module="kaggle_evaluation.jane_street_inference_server",
        server="JSInferenceServer",
        frames=frames,
        respond=respond,
        call_seconds=60,
        sample_file="lags.parquet",
        sample_paths=("test.parquet", "lags.parquet"),
    ),
    # The time that Kaggle's relay takes for a call is not known, and so is not counted.
    limit=TimeLimit(n_rows=4_500_000, hours=8),
    stand_in=competition_files.jane_street_2024,
)
