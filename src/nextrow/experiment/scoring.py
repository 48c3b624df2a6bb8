"""Score predictions of a day store's rows by the run's metric, and lay them out as tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from nextrow.datasets.scored_rows import scored_rows
from nextrow.datasets.store import DayStore
from nextrow.engine.decision import Decision
from nextrow.experiment import trials
from nextrow.metrics.card import Card, card_of
from nextrow.metrics.luck import Luck
from nextrow.metrics.metric import Metric
from nextrow.metrics.scored import Scored, step_numbers
from nextrow.report.run_record import DailyMerits, DataFacts


@dataclass(frozen=True)
class Answers:
    """Predictions of whole steps of a store, labelled or not, and what the decision made of them.

    `more` has further columns for their table, such as each family's own score.
    """

    rows: np.ndarray
    score: np.ndarray
    answer: np.ndarray
    more: Mapping[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        columns = zip(*((p.rows, p.score, p.answer) for p in parts), strict=True)
        rows, score, answer = map(np.concatenate, columns)
        more = {name: np.concatenate([p.more[name] for p in parts]) for name in parts[0].more}
        return cls(rows, score, answer, more)


@dataclass(frozen=True)
class Scorer:
    """`expected` has the true expected label of each of a stand-in's rows."""

    store: DayStore
    metric: Metric
    expected: np.ndarray | None = None

    @property
    def horizon(self) -> int:
        return max(self.store.schema.label_days, 1)

    def answers(
        self, rows: np.ndarray, score: np.ndarray, decision: Decision, **more: np.ndarray
    ) -> Answers:
        store = self.store
        step = step_numbers(store.date[rows], None if store.time is None else store.time[rows])
        return Answers(rows, score, decision.answers(score, store.weight[rows], step), more)

    def scored(self, answers: Answers) -> Scored:
        """Those of the rows that have a label."""
        return scored_rows(self.store, answers.rows, answers.score, answers.answer)

    def card(self, answers: Answers, frozen: Answers | None = None) -> Card:
        rows, truth = answers.rows, None
        if self.expected is not None:
            truth = self.scored(self.answers(rows, self.expected[rows], self.metric.decision))
        before = self.scored(frozen) if frozen else None
        return card_of(self.metric, self.scored(answers), self.horizon, frozen=before, truth=truth)

    def daily(self, answers: Answers) -> DailyMerits:
        return daily_merits(self.metric, self.scored(answers))

    def count_trial(self, answers: Answers) -> None:
        trials.record(self.store.fingerprint, [trials.trial_of(self.metric, self.scored(answers))])

    def luck(self, out_of_fold: Answers) -> Luck | None:
        trial = trials.trial_of(self.metric, self.scored(out_of_fold))
        return trials.luck_of(self.store.fingerprint, trial, self.horizon)

    def table(self, answers: Answers) -> pl.DataFrame:
        """A key that has the name of one of our columns gets `_key` added, unless they agree."""
        store, rows = self.store, answers.rows
        ours = {"date": store.date[rows], "weight": store.weight[rows], "resp": store.resp[rows]}
        ours |= {"score": answers.score, "action": answers.answer, **answers.more}
        table = pl.DataFrame(ours)
        return table.with_columns(
            key.alias(f"{key.name}_key") if key.name in ours else key
            for key in store.key_frame(rows)
            if not (key.name in ours and key.dtype.is_numeric() and (key == table[key.name]).all())
        )

    def data_facts(self) -> DataFacts:
        store = self.store
        return DataFacts(
            name=Path(store.name).name,
            kind=store.schema.kind,
            synthetic=self.expected is not None,
            n_rows=len(store),
            n_days=len(store.days),
            n_features=len(store.schema.features),
            fingerprint=store.fingerprint,
            notes=store.notes,
        )


def daily_merits(metric: Metric, rows: Scored) -> DailyMerits:
    merits = [merit if np.isfinite(merit) else None for merit in metric.merits(rows).tolist()]
    title = metric.merit_title or metric.title
    return DailyMerits(title=title, days=rows.days.tolist(), merits=merits)
