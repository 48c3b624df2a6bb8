"""The answers of a replay or of a submission, and what their figures mean."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nextrow.datasets.scored_rows import scored_rows
from nextrow.datasets.store import DayStore
from nextrow.engine.bundle import Bundle
from nextrow.engine.decision import Decision
from nextrow.metrics.card import Card, card_of
from nextrow.metrics.metric import Metric
from nextrow.metrics.scored import step_numbers
from nextrow.report.latency import Latency


@dataclass(frozen=True, repr=False)
class Outcome:
    """What was answered, and how well.

    Attributes
    ----------
    ids, answer : (n,) arrays
        Each row's number and its answer. They are also `ts_id` and `action`, and `row_id` and
        `prediction`.
    all_days : Card or None
        The figures of every row. None if the data has no labels.
    out_of_sample : Card or None
        In a bundle's replay, those of the days after its `last_day_seen`.
    latency, seconds, startup_seconds
        In a replay: the summary, each scored step's time, and the time before the first.
    frozen : array or None
        In a bundle's replay, its predictions without updates.
    file : Path or None
        The submission that was written.
    """

    ids: np.ndarray
    answer: np.ndarray
    decision: Decision
    all_days: Card | None
    out_of_sample: Card | None = None
    latency: Latency | None = None
    seconds: np.ndarray | None = None
    startup_seconds: float | None = None
    frozen: np.ndarray | None = None
    bundle: Bundle | None = None
    file: Path | None = None

    ts_id = row_id = property(lambda self: self.ids)
    action = prediction = property(lambda self: self.answer)

    @property
    def score(self) -> float | None:
        """The metric's value on all days."""
        return self.all_days.score if self.all_days else None

    @property
    def utility(self) -> float | None:
        return self.all_days.utility if self.all_days else None

    @property
    def r2(self) -> float | None:
        return self.score if self.all_days and self.all_days.metric == "r2" else None

    @property
    def metrics(self) -> dict[str, Any]:
        """The figures, as `--json` prints them."""
        figures: dict[str, Any] = {"all_days": self.all_days and self.all_days.as_json()}
        if self.latency:
            figures |= {"latency": self.latency.as_json(), "startup_seconds": self.startup_seconds}
        if self.bundle and self.bundle.reveal:
            figures["updates"] = self.bundle.updates and self.bundle.updates.as_json()
        if self.bundle and self.bundle.last_day_seen is not None:
            fresh = self.out_of_sample and self.out_of_sample.as_json()
            figures |= {"last_day_seen": self.bundle.last_day_seen, "out_of_sample": fresh}
        return figures

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        card, bundle = self.all_days, self.bundle
        trades = f", {int(self.answer.sum()):,} trades" * (self.decision.kind == "trade")
        is_frozen = bool(bundle and bundle.reveal and not bundle.updates)
        frozen = " The bundle is frozen: its run did not choose updates." * is_frozen
        yield f"{len(self.answer):,} rows{trades}.{frozen}"
        seen = bundle.last_day_seen if bundle else None
        if card is None:
            yield "The rows have no labels, so there is no score."
        elif seen is not None and card.first_day <= seen:
            yield f"In sample, as the bundle has seen days up to {seen}. {_figures(card)}"
            if fresh := self.out_of_sample:
                yield f"Out of sample. {_figures(fresh)} {fresh.verdict()}"
        else:
            yield f"{'' if seen is None else 'Out of sample. '}{_figures(card)} {card.verdict()}"
        if self.latency:
            yield f"Latency: {self.latency.describe()}"


def judge(
    store: DayStore,
    rows: np.ndarray,
    metric: Metric,
    answer: np.ndarray,
    score: np.ndarray | None = None,
    frozen: tuple[np.ndarray, np.ndarray] | None = None,
) -> Card | None:
    """The figures of these rows, if any has a label. `frozen` is a score and an answer too."""
    if not store.schema.returns:
        return None
    scored = scored_rows(store, rows, answer if score is None else score, answer)
    if not len(scored):
        return None
    unlearned = frozen and scored_rows(store, rows, *frozen)
    horizon = store.schema.label_days
    return card_of(metric, scored, horizon, frozen=unlearned, has_scores=score is not None)


def decided(decision: Decision, store: DayStore, rows: slice, score: np.ndarray) -> np.ndarray:
    steps = step_numbers(store.step_of(rows))
    return decision.answers(score, store.weight[rows], steps)


def _figures(card: Card) -> str:
    return f"Days {card.first_day}-{card.last_day}: {card.describe()}."
