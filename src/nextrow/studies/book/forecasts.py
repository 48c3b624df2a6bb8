"""Train folds in worker processes, and stitch their answers into one path."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl

from nextrow.engine.errors import NextrowError
from nextrow.execution.processes import local_workers
from nextrow.execution.tasks import Call
from nextrow.execution.workers import Workers
from nextrow.io.table import is_saved_index
from nextrow.studies.book.bar_file import BarFile
from nextrow.studies.book.features import NOT_INPUTS
from nextrow.studies.book.labels import CLASSES, MID, Fold, round_trip_cost
from nextrow.studies.book.learning import Dataset, FoldForecast, fit_fold
from nextrow.studies.book.settings import StudySettings

CHANCES = [f"prob_{name}" for name in CLASSES]


class Forecasts(NamedTuple):
    """`path` has a row for each test bar: its quote, its target and the answer of its fold."""

    path: pd.DataFrame
    folds: list[Fold]
    answers: list[FoldForecast]


def input_names(file: BarFile) -> list[str]:
    return [
        name
        for name, kind in file.schema.items()
        if kind.is_numeric()
        and name not in (*NOT_INPUTS, "index")
        and not (is_saved_index(name) or name.lower().startswith("target"))
    ]


class Forecaster:
    """Trains on the bars of a file, as far as `labelled` goes."""

    def __init__(self, file: BarFile, labelled: pl.DataFrame, workers: Workers) -> None:
        if not (names := input_names(file)):
            raise NextrowError("the bars have prices, but no features to learn from")
        targets = labelled.select("target_ret", "target_class").cast(pl.Float64).to_numpy()
        self._dataset = Dataset(file, names, *targets.T)
        self._labelled, self._workers = labelled, workers

    def __call__(self, folds: list[Fold], settings: StudySettings, label: str | None) -> Forecasts:
        calls = [
            Call(f"fold {number}", "lightgbm", partial(fit_fold, self._dataset, fold, settings))
            for number, fold in enumerate(folds, start=1)
        ]
        answers = self._workers.run(calls[::-1], label)[::-1]  # the longest first
        path = self._labelled[folds[0].test.first : folds[-1].test.last + 1].select(
            "time", "best_bid", "best_ask", "is_live", "target_ret", "target_class",
            mid=MID, round_trip_cost=round_trip_cost(settings),
        ).to_pandas()  # fmt: skip
        path["fold"] = np.repeat(np.arange(len(folds)) + 1, [len(a.chances) for a in answers])
        path[CHANCES] = np.concatenate([answer.chances for answer in answers])
        path["expected_return"] = np.concatenate([answer.expected_returns for answer in answers])
        return Forecasts(path, folds, answers)


@contextmanager
def forecasting(
    file: BarFile, labelled: pl.DataFrame, settings: StudySettings, n_workers: int | None
) -> Iterator[Forecaster]:
    with local_workers(n_workers, settings.n_folds, keep_idle=False) as workers:
        yield Forecaster(file, labelled, workers)
