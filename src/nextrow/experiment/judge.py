"""The tables and scorecards of a run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nextrow.data.store import DayStore
from nextrow.engine.bundle import Bundle
from nextrow.experiment.evaluation import blend
from nextrow.experiment.plan import Plan
from nextrow.experiment.training import Trained
from nextrow.validation.scorecard import scorecard


@dataclass(frozen=True)
class Judge:
    store: DayStore
    plan: Plan
    trained: Trained
    bundle: Bundle
    expected: np.ndarray | None

    def frame(self, rows: np.ndarray, score: np.ndarray) -> pl.DataFrame:
        weight = self.store.weight[rows]
        return pl.DataFrame(
            {
                "row": rows,
                "date": self.store.date[rows],
                "weight": weight,
                "resp": self.store.resp[rows],
                "score": score,
                "action": ((score >= self.bundle.threshold) & (weight > 0)).astype(np.int64),
            }
        )

    def out_of_fold(self, family: str | None = None) -> pl.DataFrame:
        """Each fold's days, scored by that fold's models alone."""
        frames = []
        for fold, jobs in zip(self.plan.folds, self.trained.by_fold, strict=True):
            rows, chosen = (
                self.store.rows(*fold.valid),
                [j for j in jobs if family in (None, j.family)],
            )
            frames.append(
                self.frame(
                    np.arange(rows.start, rows.stop), blend(chosen, "valid", self.bundle.keep)
                )
            )
        return pl.concat(frames)

    def card(self, frame: pl.DataFrame) -> dict[str, Any]:
        rows, date, weight, resp, score, action = (column.to_numpy() for column in frame)
        expected = None if self.expected is None else self.expected[rows]
        return scorecard(date, weight, resp, action, score=score, expected=expected)

    def folds(self, out_of_fold: pl.DataFrame) -> list[dict[str, Any]]:
        return [
            {
                "train_days": fold.train,
                "stop_days": fold.stop,
                "rounds": {job.name: job.facts["rounds"] for job in jobs},
                **self.card(out_of_fold.filter(pl.col("date").is_between(*fold.valid))),
            }
            for fold, jobs in zip(self.plan.folds, self.trained.by_fold, strict=True)
        ]

    def data_facts(self) -> dict[str, Any]:
        store = self.store
        return {
            "name": Path(store.name).name,
            "kind": store.schema.kind,
            "synthetic": self.expected is not None,
            "n_rows": len(store),
            "n_days": len(store.days),
            "n_features": len(store.schema.features),
            "fingerprint": store.fingerprint,
            "notes": store.notes,
        }
