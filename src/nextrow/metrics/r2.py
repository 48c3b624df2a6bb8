"""The 2024 competition's weighted R², its uncertainty, and what it means in words."""

from typing import Any

import numpy as np

from nextrow.engine.errors import NextrowError
from nextrow.io.days import day_positions
from nextrow.metrics.skill import MIN_DAYS, SIGNIFICANCE, MeanTest, mean_test
from nextrow.metrics.utility import finite_columns


def weighted_r2(weight: Any, label: Any, prediction: Any) -> float:
    """1 - Σw(y - p)² / Σwy². It is measured against predicting zero, and not the mean.

    Examples
    --------
    >>> weighted_r2(weight=[1, 3], label=[2, -2], prediction=[0, -1])
    0.5625
    """
    w, y, p = finite_columns(len(label), weight=weight, label=label, prediction=prediction)
    if not (w * y**2).sum() > 0:
        raise NextrowError("R² is undefined when every weighted label is zero")
    return float(1 - (w * (y - p) ** 2).sum() / (w * y**2).sum())


def daily_explained(date: Any, weight: Any, label: Any, prediction: Any) -> np.ndarray:
    """For each distinct day, how much less squared error the prediction has than zero has."""
    w, y, p = finite_columns(len(date), weight=weight, label=label, prediction=prediction)
    return np.bincount(day_positions(date, len(date))[1], w * p * (2 * y - p))


def share_test(part: np.ndarray, whole: np.ndarray) -> MeanTest | None:
    """Test Σpart / Σwhole over days. Rows of a day move together, so days are the sample."""
    share = part.sum() / whole.sum()
    return mean_test(share + (part - share * whole) / whole.mean())


def r2_card(
    date: np.ndarray,
    weight: np.ndarray,
    label: np.ndarray,
    prediction: np.ndarray,
    *,
    frozen: np.ndarray | None = None,
    expected: np.ndarray | None = None,
) -> dict[str, Any]:
    """`frozen` adds the figures without updates. `expected`, the truth, adds the best possible."""

    def explained(values: np.ndarray) -> np.ndarray:
        return daily_explained(date, weight, label, values)

    whole, ours = explained(label), explained(prediction)
    parts = {"r2": ours}
    if frozen is not None:
        before = explained(frozen)
        parts |= {"frozen_r2": before, "gain": ours - before}
    if expected is not None:
        parts["attainable_r2"] = explained(expected)
    card: dict[str, Any] = {
        "first_day": int(date.min()),
        "last_day": int(date.max()),
        "n_days": len(whole),
        "n_rows": len(date),
    }
    for name, part in parts.items():
        test = share_test(part, whole) if whole.any() else None
        card[name] = float(part.sum() / whole.sum()) if whole.any() else None
        card[f"{name}_interval"] = test and [test.low, test.high]
        card[f"{name}_p_value"] = test and test.p_value
    return card


def with_interval(card: dict[str, Any], name: str, form: str = ".4f") -> str:
    if card[name] is None:
        return "undefined"
    ends = card[f"{name}_interval"]
    interval = f" (95% interval {ends[0]:{form}} to {ends[1]:{form}})" if ends else ""
    return f"{card[name]:{form}}{interval}"


def describe_r2(card: dict[str, Any]) -> str:
    text = f"weighted R² {with_interval(card, 'r2')}"
    if "gain" in card and card["gain"] is not None:
        text += (
            f" with daily updates, and {card['frozen_r2']:.4f} frozen: a change of "
            f"{with_interval(card, 'gain', '+.4f')}"
        )
    return text


def r2_verdict(card: dict[str, Any]) -> str:
    """One or two plain sentences on an out-of-sample card."""
    if card["r2"] is None:
        return "Every weighted label is zero, so there is nothing to predict."
    p_value, worse = card["r2_p_value"], "It did worse than predicting zero. " * (card["r2"] < 0)
    if p_value is None:
        return f"{worse}With fewer than {MIN_DAYS} days, the result cannot be told from luck."
    chance = f"p = {p_value:.2g}" if p_value >= 1e-4 else "p < 0.0001"
    if p_value < SIGNIFICANCE:
        return f"It beat predicting zero by more than luck explains ({chance})."
    return f"{worse}It shows no skill beyond luck ({chance}; skill needs p < {SIGNIFICANCE})."
