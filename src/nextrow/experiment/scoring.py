"""The tables and scorecards of a run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nextrow.datasets.store import DayStore
from nextrow.engine.ensemble import Blend
from nextrow.experiment.blending import Blender, two_stage_mean
from nextrow.experiment.plan import Plan
from nextrow.experiment.training import Trained
from nextrow.metrics.r2 import r2_card
from nextrow.metrics.scorecard import scorecard
from nextrow.metrics.utility import utility

SPAN_DAYS = 25

_R2_COLUMNS = ("row", "date", "weight", "resp", "score")


@dataclass(frozen=True)
class Judge:
    store: DayStore
    plan: Plan
    trained: Trained
    blender: Blender
    expected: np.ndarray | None

    def frame(self, rows: np.ndarray, score: np.ndarray, threshold: float) -> pl.DataFrame:
        return frame_of(self.store, rows, score, threshold)

    def out_of_fold(self) -> tuple[pl.DataFrame, Blend]:
        """Each fold's days scored by that fold's models alone, and the blend that they choose.

        A fold's own threshold comes from the folds before it, never from the days that it judges.
        """
        blender, frames = self.blender, []
        past_rows, past_scores = np.zeros(0, int), np.zeros(0)
        for fold, jobs in zip(self.plan.folds, self.trained.by_fold, strict=True):
            rows = np.r_[self.store.rows(*fold.valid)]
            blend = blender.tuned(blender.fit(fold.train), past_rows, past_scores)
            score = blender.scores(blend, jobs, "valid", rows)
            alone = {
                f"score_{family}": two_stage_mean(
                    [job for job in jobs if job.family == family], "valid", blend.keep, blend.keep
                )
                for family in blender.config.models
            }
            frame = self.frame(rows, score + blender.run(blend.offset, rows), blend.threshold)
            frames.append(frame.with_columns(**alone))
            past_rows, past_scores = np.append(past_rows, rows), np.append(past_scores, score)
        return pl.concat(frames), blender.tuned(
            blender.fit(self.plan.refit), past_rows, past_scores
        )

    def card(self, frame: pl.DataFrame) -> dict[str, Any]:
        card = card_of(frame, self.expected)
        if self.store.schema.is_batched:
            rows, *columns = (frame[name].to_numpy() for name in _R2_COLUMNS)
            frozen = frame["frozen"].to_numpy() if "frozen" in frame else None
            expected = None if self.expected is None else self.expected[rows]
            card |= r2_card(*columns, frozen=frozen, expected=expected)
        return card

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

    def families(self, out_of_fold: pl.DataFrame) -> dict[str, Any]:
        """Each family alone on all validation rows, at the threshold that needs no choosing."""
        rows, threshold = out_of_fold["row"].to_numpy(), self.blender.fit(self.plan.refit).threshold
        return {
            family: self.card(
                self.frame(rows, out_of_fold[f"score_{family}"].to_numpy(), threshold)
            )
            for family in self.blender.config.models
        }

    def spans(self, frame: pl.DataFrame) -> dict[str, Any] | None:
        """The utility of each whole span of 25 days, and its spread."""
        days, spans = frame["date"].unique().sort().to_list(), []
        for first, last in zip(days[::SPAN_DAYS], days[SPAN_DAYS - 1 :: SPAN_DAYS], strict=False):
            part = frame.filter(pl.col("date").is_between(first, last))
            value = utility(*part["date", "weight", "resp", "action"])
            spans.append({"first_day": first, "last_day": last, "utility": value})
        values = [span["utility"] for span in spans]
        return {"each": spans, "mean": np.mean(values), "std": np.std(values)} if spans else None

    def data_facts(self) -> dict[str, Any]:
        return data_facts(self.store, self.expected is not None)


def frame_of(
    store: DayStore, rows: np.ndarray, score: np.ndarray, threshold: float
) -> pl.DataFrame:
    weight = store.weight[rows]
    return pl.DataFrame(
        {
            "row": rows,
            "date": store.date[rows],
            "weight": weight,
            "resp": store.resp[rows],
            "score": score,
            "action": ((score >= threshold) & (weight > 0)).astype(np.int64),
        }
    )


def card_of(frame: pl.DataFrame, expected: np.ndarray | None = None) -> dict[str, Any]:
    """`expected` has the true expected return of each of the store's rows."""
    rows, date, weight, resp, score, action, *_ = (column.to_numpy() for column in frame)
    expected = None if expected is None else expected[rows]
    return scorecard(date, weight, resp, action, score=score, expected=expected)


def data_facts(store: DayStore, is_synthetic: bool) -> dict[str, Any]:
    return {
        "name": Path(store.name).name,
        "kind": store.schema.kind,
        "protocol": "batches" if store.schema.is_batched else "rows",
        "synthetic": is_synthetic,
        "n_rows": len(store),
        "n_days": len(store.days),
        "n_features": len(store.schema.features),
        "fingerprint": store.fingerprint,
        "notes": store.notes,
    }
