"""Train folds in worker processes, and stitch their answers into one path."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl

from nextrow.engine.errors import NextrowError
from nextrow.experiment.workers import Call, LocalWorkers, Workers
from nextrow.studies.book.features import NOT_INPUTS
from nextrow.studies.book.labels import CLASSES, MID, Fold, round_trip_cost
from nextrow.studies.book.learning import INPUTS, TARGETS, Forecast, fit_fold
from nextrow.studies.book.settings import StudySettings

CHANCES = [f"prob_{name}" for name in CLASSES]
_ROWS_AT_ONCE = 1 << 15


class Forecasts(NamedTuple):
    """`path` has a row for each test bar: its quote, its target and the answer of its fold."""

    path: pd.DataFrame
    folds: list[Fold]
    answers: list[Forecast]


def input_names(dataset: pl.DataFrame) -> list[str]:
    return [
        name
        for name, kind in dataset.schema.items()
        if kind.is_numeric() and name not in NOT_INPUTS and not name.lower().startswith("target")
    ]


class Forecaster:
    """Labelled bars, whose inputs lie in a folder for the workers to map."""

    def __init__(self, dataset: pl.DataFrame, folder: Path, workers: Workers) -> None:
        self._dataset, self._folder, self._workers = dataset, folder, workers
        if not (names := input_names(dataset)):
            raise NextrowError("the bars have prices, but no features to learn from")
        shape = len(dataset), len(names)
        inputs = np.lib.format.open_memmap(folder / INPUTS, "w+", np.float32, shape)
        for start in range(0, len(dataset), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            inputs[rows] = (
                dataset[rows].select(pl.col(n).cast(pl.Float32) for n in names).to_numpy()
            )
        np.save(
            folder / TARGETS, dataset.select("target_ret", "target_class").cast(float).to_numpy()
        )

    def __call__(self, folds: list[Fold], settings: StudySettings, label: str | None) -> Forecasts:
        calls = [
            Call(f"fold {number}", "lightgbm", partial(fit_fold, self._folder, fold, settings))
            for number, fold in enumerate(folds, start=1)
        ]
        answers = self._workers.run(calls[::-1], label)[::-1]  # the longest first
        path = self._dataset[folds[0].test.first : folds[-1].test.last + 1].select(
            "time", "best_bid", "best_ask", "is_live", "target_ret", "target_class",
            mid=MID, round_trip_cost=round_trip_cost(settings),
        ).to_pandas()  # fmt: skip
        path["fold"] = np.repeat(np.arange(len(folds)) + 1, [len(a.chances) for a in answers])
        path[CHANCES] = np.concatenate([answer.chances for answer in answers])
        path["expected_return"] = np.concatenate([answer.expected_returns for answer in answers])
        return Forecasts(path, folds, answers)


@contextmanager
def forecasting(
    dataset: pl.DataFrame, settings: StudySettings, n_workers: int | None
) -> Iterator[Forecaster]:
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalWorkers(n_workers, settings.n_folds, keep_idle=False) as workers,
    ):
        yield Forecaster(dataset, Path(folder), workers)
