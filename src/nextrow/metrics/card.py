"""The figures of some answers on one stretch of days, and what they mean in words."""

from typing import Any

import numpy as np
from pydantic import model_serializer

from nextrow.metrics.metric import Metric
from nextrow.metrics.scored import Scored
from nextrow.metrics.skill import SIGNIFICANCE, MeanTest, least_days, mean_test
from nextrow.metrics.trading import AUC, Profit, Utility
from nextrow.records import Record

Ends = tuple[float, float]


class Card(Record):
    """A metric's value on some days. It holds all that a report needs to say of that metric.

    Attributes
    ----------
    score, score_interval, baseline
        The value, its 95% interval, and what no skill would score. None where undefined.
    skill_p_value : float or None
        One-sided, against the baseline. None if the days are too few for labels of this `horizon`.
    frozen_score, gain, gain_interval
        With updates: the value without them, and what they added. More is always better.
    attainable_score, share_of_attainable
        On a stand-in: what the planted truth scores, or for trades the share of its profit.
    utility, profit, trade_rate, auc and the rest
        Only where the answers are trades.
    """

    metric: str
    title: str
    form: str
    higher_is_better: bool
    chance: str
    horizon: int = 1
    first_day: int
    last_day: int
    n_days: int
    n_rows: int
    score: float | None
    score_interval: Ends | None = None
    baseline: float | None = None
    skill_p_value: float | None
    frozen_score: float | None = None
    gain: float | None = None
    gain_interval: Ends | None = None
    attainable_score: float | None = None
    utility: float | None = None
    profit: float | None = None
    trade_rate: float | None = None
    auc: float | None = None
    utility_of_all_trades: float | None = None
    profit_of_all_trades: float | None = None
    daily_excess_profit: tuple[float, float, float] | None = None
    share_of_attainable: float | None = None

    @model_serializer(mode="wrap")
    def _also_by_its_name(self, dump: Any) -> dict[str, Any]:
        """So that `r2` and `frozen_r2` stand beside `score` and `frozen_score`."""
        values = dump(self)
        named = {k.replace("score", self.metric): v for k, v in values.items() if "score" in k}
        return named | {f"{self.metric}_p_value": self.skill_p_value} | values

    @property
    def shows_skill(self) -> bool:
        return self.skill_p_value is not None and self.skill_p_value < SIGNIFICANCE

    @property
    def is_losing(self) -> bool:
        return self.profit is not None and self.profit < 0

    def shown(self, value: float | None, sign: str = "") -> str:
        return "undefined" if value is None else format(value, sign + self.form)

    def describe(self) -> str:
        """The figures, as the middle of a sentence."""
        text = f"{self.title} {self._with_interval(self.score, self.score_interval)}"
        if self.frozen_score is not None:
            text += f" with updates, and {self.shown(self.frozen_score)} frozen"
        if self.gain is not None:
            text += f": a gain of {self._with_interval(self.gain, self.gain_interval, '+')}"
        if not self.higher_is_better and self.baseline is not None:
            text += f"; with no skill, {self.shown(self.baseline)}"
        if self.profit is not None:
            text += f", profit {self.profit:,.2f}" * (self.metric != Profit.name)
            text += f" (taking every trade: {self.profit_of_all_trades:,.2f})"
        if self.auc is not None and self.metric != AUC.name:
            text += f", AUC {self.auc:.3f}"
        if self.share_of_attainable is not None:
            text += f", {self.share_of_attainable:.0%} of the attainable profit"
        if self.attainable_score is not None:
            text += f"; the truth scores {self.shown(self.attainable_score)}"
        return text

    def verdict(self) -> str:
        """One or two plain sentences, for days that are out of sample."""
        if self.score is None:
            return f"The {self.title} is undefined on these rows, so they show nothing."
        if self.trade_rate == 0 and not self.shows_skill:
            return "It made no trades, so it shows no skill."
        lead = "It lost money. " * self.is_losing
        if self.profit is None and self.baseline is not None and self.score != self.baseline:
            is_worse = (self.score < self.baseline) == self.higher_is_better
            lead = f"It did worse than {self.chance}. " * is_worse
        if (p_value := self.skill_p_value) is None:
            labels = f" of labels that look {self.horizon} days ahead" * (self.horizon > 1)
            few = f"With fewer than {least_days(self.horizon)} days{labels}"
            return f"{lead}{few}, the result cannot be told from luck."
        odds = f"p = {p_value:.2g}" if p_value >= 1e-4 else "p < 0.0001"
        if self.shows_skill:
            return f"{lead}It beat {self.chance} by more than luck explains ({odds})."
        return (
            f"{lead}The result cannot be told from luck ({odds}; skill needs p < {SIGNIFICANCE})."
        )

    def _with_interval(self, value: float | None, ends: Ends | None, sign: str = "") -> str:
        between = ends and " to ".join(self.shown(end, sign) for end in ends)
        return self.shown(value, sign) + (f" (95% interval {between})" if between else "")


def card_of(
    metric: Metric,
    rows: Scored,
    horizon: int = 1,
    *,
    frozen: Scored | None = None,
    truth: Scored | None = None,
    has_scores: bool = True,
) -> Card:
    """Judge at least one row.

    Parameters
    ----------
    horizon : int
        How many days ahead the label looks.
    frozen, truth : Scored, optional
        The same rows as answered without updates, and with their true expected labels as scores.
    has_scores : bool
        False where only the answers are known, as in a submission of trades.
    """
    unskilled = metric.baseline(rows)
    merits, score = metric.merits(rows), _known(metric.value(rows))

    def test(daily: np.ndarray) -> MeanTest | None:
        return mean_test(daily, horizon) if np.isfinite(daily).all() else None

    skill = test(merits - metric.merits(unskilled))
    figures: dict[str, Any] = {"score": score, "skill_p_value": skill and skill.p_value}
    if metric.merit_title is None:
        figures["score_interval"] = _ends(test(metric.sign * merits))
        figures["baseline"] = _known(metric.value(unskilled))
    if frozen is not None:
        figures["frozen_score"] = _known(metric.value(frozen))
    if frozen is not None and metric.merit_title is None:
        gains = merits - metric.merits(frozen)
        figures |= {"gain": _known(gains.mean()), "gain_interval": _ends(test(gains))}
    if metric.decision.kind == "trade":
        figures |= _trade_figures(rows, test(Profit().gains(rows)), truth, has_scores)
    elif truth is not None:
        figures["attainable_score"] = _known(metric.value(truth))
    days = {"first_day": rows.days[0], "last_day": rows.days[-1], "n_days": len(rows.days)}
    return Card(**wording_of(metric), **days, horizon=horizon, n_rows=len(rows), **figures)


def wording_of(metric: Metric) -> dict[str, Any]:
    """The fields of a card that only its metric decides."""
    fields = ("title", "form", "higher_is_better", "chance")
    return {"metric": metric.name} | {name: getattr(metric, name) for name in fields}


def _trade_figures(
    rows: Scored, excess: MeanTest | None, truth: Scored | None, has_scores: bool
) -> dict[str, Any]:
    weight, every = rows.weight, rows.answering(1)
    figures: dict[str, Any] = {
        "utility": Utility().value(rows),
        "profit": Profit().value(rows),
        "trade_rate": rows.answer[weight > 0].mean() if weight.any() else 0.0,
        "utility_of_all_trades": Utility().value(every),
        "profit_of_all_trades": Profit().value(every),
        "daily_excess_profit": excess and (excess.low, excess.mean, excess.high),
    }
    if has_scores:
        figures["auc"] = _known(AUC().value(rows))
    if truth is not None and (attainable := weight @ truth.score.clip(0)) > 0:
        figures["share_of_attainable"] = weight @ (truth.score * rows.answer) / attainable
    return figures


def _known(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _ends(test: MeanTest | None) -> Ends | None:
    return test and (test.low, test.high)
