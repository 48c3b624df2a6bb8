"""Train folds as jobs, and stitch their answers into one path."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl

from nextrow.execution.cluster import Backend
from nextrow.execution.kept_calls import KeptCall, KeptCalls, SharedFile, kept_calls
from nextrow.io.files import PathLike, staging
from nextrow.models.learner import Learner
from nextrow.models.nets import NetLearner
from nextrow.models.on_arrays import choose_learner
from nextrow.models.trees.boosters import TreeLearner
from nextrow.studies.book.bars import Bars, open_bars
from nextrow.studies.book.inputs import ModelInputs, choose_inputs
from nextrow.studies.book.labels import CLASSES, MID, BarFold, round_trip_cost
from nextrow.studies.book.learning import BarLabels, FoldForecast, fit_fold
from nextrow.studies.book.settings import StudySettings

CHANCES = [f"prob_{name}" for name in CLASSES]

_USUAL_TREES = {
    "rounds": 300, "patience": 30, "learning_rate": 0.05, "n_leaves": 15, "min_leaf_rows": 100,
    "feature_share": 0.3, "row_share": 0.8, "l2": 10.0,
}  # fmt: skip


class Forecasts(NamedTuple):
    """`path` has a row for each test bar: its quote, its target and the answer of its fold."""

    path: pd.DataFrame
    folds: list[BarFold]
    answers: list[FoldForecast]


def learner_of(settings: StudySettings, model: Any = None) -> Learner:
    usual: dict[Any, dict[str, Any]] = {TreeLearner: _USUAL_TREES, NetLearner: {"batch_size": 256}}
    kind = settings.model.kind if model is None else model
    return choose_learner(kind, settings.model.model_extra, usual)


@dataclass(frozen=True)
class Forecaster:
    """`settings` include those that stored bars were built with."""

    bars: Bars
    inputs: ModelInputs
    settings: StudySettings
    model: Any
    file: SharedFile
    jobs: KeptCalls

    def calls(
        self, labelled: pl.DataFrame, folds: list[BarFold], settings: StudySettings
    ) -> list[KeptCall]:
        """They train on the bars as far as `labelled` goes."""
        targets = labelled.select("target_ret", "target_class").cast(pl.Float64).to_numpy()
        data, learner = (
            (self.file, self.inputs.names, BarLabels(*targets.T)),
            learner_of(settings, self.model),
        )
        how = settings.stride, learner, settings.seed
        return [
            KeptCall(f"fold {number}", learner.framework, fit_fold, (*data, fold, *how))
            for number, fold in enumerate(folds, start=1)
        ]

    def __call__(
        self,
        labelled: pl.DataFrame,
        folds: list[BarFold],
        settings: StudySettings,
        *,
        is_trial: bool = False,
    ) -> Forecasts:
        longest_first = self.calls(labelled, folds, settings)[::-1]
        label = None if is_trial else "Training"
        answers = self.jobs.run(longest_first, label, keep=not is_trial)[::-1]
        path = labelled[folds[0].test.first : folds[-1].test.last + 1].select(
            "time", "best_bid", "best_ask", "is_live", "target_ret", "target_class",
            mid=MID, round_trip_cost=round_trip_cost(settings),
        ).to_pandas()  # fmt: skip
        path["fold"] = np.repeat(np.arange(len(folds)) + 1, [len(a.chances) for a in answers])
        path[CHANCES] = np.concatenate([answer.chances for answer in answers])
        path["expected_return"] = np.concatenate([answer.expected_returns for answer in answers])
        return Forecasts(path, folds, answers)


@contextmanager
def forecasting(
    events: Any,
    out: PathLike,
    settings: StudySettings,
    model: Any,
    workers: int | None,
    backend: Backend,
    **reading: Any,
) -> Iterator[Forecaster]:
    """The bars lie beside `out` meanwhile, where every node of a cluster can read them."""
    learner_of(settings, model)  # a mistake in it shows before any reading
    with staging(Path(out)) as scratch, kept_calls(out, workers, backend, settings.n_folds) as jobs:
        bars = open_bars(events, settings, scratch, **reading)
        settings = settings.changed(bars.facts.get("settings", {}))
        inputs = choose_inputs(bars, settings)
        yield Forecaster(bars, inputs, settings, model, SharedFile.at(bars.file.path), jobs)
