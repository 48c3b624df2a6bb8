"""The metric contract."""

from abc import ABC, abstractmethod
from typing import Literal

import numpy as np

from nextrow.engine.decision import Decision
from nextrow.metrics.scored import Scored

Loss = Literal["log", "squared", "huber", "absolute"]


class Metric(ABC):
    """What a run is judged by. Subclass it where a function of one day is not enough.

    A metric gives a few sums for each day, and turns their totals into one value. Intervals, the
    test of skill and comparisons all follow from that, by leaving out one day at a time.

    Attributes
    ----------
    name, title, form : str
        Its key in `metrics.json`, its name in a sentence, and the format of its values.
    higher_is_better : bool
    decision : Decision
        How predictions become the answers that it scores.
    loss : {"log", "squared", "huber", "absolute"}
        What models minimise. "log" makes them classifiers of whether the label is above zero.
    stops_on_score : bool
        Whether early stopping watches the metric itself. Otherwise it watches the loss.
    is_relative : bool
        Whether only the differences within a step count, so that the market's move does not.
    chance : str
        What `baseline` does, as in "It beat ...".

    Examples
    --------
    >>> class HitRate(Metric):
    ...     name = title = "hit_rate"
    ...     def daily(self, rows):
    ...         return rows.by_day(rows.answer * rows.label > 0, 1)
    >>> HitRate().value(Scored.of([0, 0, 1, 1], 1, label=[1, -1, 2, 3], score=[1, 1, 1, 1]))
    0.75
    """

    name: str
    title: str
    form: str = ".4f"
    higher_is_better: bool = True
    decision: Decision = Decision()
    loss: Loss = "squared"
    stops_on_score: bool = False
    is_relative: bool = False
    chance: str = "a constant prediction"
    # Set where `merits` are not the metric's own values, so that they give it no interval.
    merit_title: str | None = None

    @abstractmethod
    def daily(self, rows: Scored) -> np.ndarray:
        """(n_days, k) sums."""

    def combine(self, totals: np.ndarray) -> np.ndarray:
        """The value of k totals, along the first axis. By default, the first over the second."""
        return totals[0] / totals[1]

    def baseline(self, rows: Scored) -> Scored:
        """The same rows as no skill would answer them. By default, with their mean label."""
        mean = np.average(rows.label, weights=rows.weight) if rows.weight.any() else 0.0
        score = np.full(len(rows), mean)
        return rows.answering(score, self.decision.answers(score, rows.weight, rows.step))

    def unfit_for(self, rows: Scored) -> str | None:
        """Why rows of this shape can never be scored, if so. It is asked before training."""
        return None

    @property
    def steadier(self) -> "Metric":
        """What searches go by, for a metric that is mostly noise over a few months."""
        return self

    @property
    def sign(self) -> int:
        return 1 if self.higher_is_better else -1

    def value(self, rows: Scored) -> float:
        """NaN where it is undefined."""
        with np.errstate(all="ignore"):
            return float(self.combine(self.daily(rows).sum(axis=0))) if len(rows) else np.nan

    def merits(self, rows: Scored) -> np.ndarray:
        """What each day says of the value, signed so that more is better. Their mean is the value.

        These are the jackknife's pseudo-values, so they vary as a sample of days would.
        """
        sums = self.daily(rows).T
        totals = sums.sum(axis=1)
        with np.errstate(all="ignore"):
            value, without = self.combine(totals), self.combine(totals[:, None] - sums)
            without = np.where(np.isfinite(without), without, value)
            return self.sign * (value + (len(without) - 1) * (without.mean() - without))

    def gains(self, rows: Scored) -> np.ndarray:
        """Each day's merit over that of no skill."""
        return self.merits(rows) - self.merits(self.baseline(rows))

    def __repr__(self) -> str:
        return f"<the metric {self.name}>"
