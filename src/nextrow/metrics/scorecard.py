"""The figures of one strategy on one stretch of days, and what they mean in words."""

from typing import Any

import numpy as np

from nextrow.metrics.r2 import r2_verdict
from nextrow.metrics.skill import MIN_DAYS, SIGNIFICANCE, skill_test
from nextrow.metrics.utility import daily_profit, utility


def scorecard(
    date: np.ndarray,
    weight: np.ndarray,
    resp: np.ndarray,
    action: np.ndarray,
    *,
    score: np.ndarray | None = None,
    expected: np.ndarray | None = None,
) -> dict[str, Any]:
    """`score` adds the AUC. `expected`, the true expected returns, adds the share captured."""
    profit, skill = daily_profit(date, weight, resp, action), skill_test(date, weight, resp, action)
    card: dict[str, Any] = {
        "first_day": int(date.min()),
        "last_day": int(date.max()),
        "n_days": len(profit),
        "n_rows": len(date),
        "utility": utility(date, weight, resp, action),
        "profit": float(profit.sum()),
        "trade_rate": float(action[weight > 0].mean()) if weight.any() else 0.0,
        "utility_of_all_trades": utility(date, weight, resp, 1),
        "profit_of_all_trades": float((weight * resp).sum()),
        "skill_p_value": skill.p_value if skill else None,
        "daily_excess_profit": [skill.low, skill.mean, skill.high] if skill else None,
    }
    if score is not None:
        card["auc"] = _auc(resp, score)
    if expected is not None and (attainable := (weight * expected.clip(0)).sum()) > 0:
        card["share_of_attainable"] = float((weight * expected * action).sum() / attainable)
    return card


def verdict(card: dict[str, Any]) -> str:
    """One or two plain sentences on an out-of-sample scorecard."""
    if "r2" in card:
        return r2_verdict(card)
    p_value = card["skill_p_value"]
    if card["trade_rate"] == 0:
        return "It made no trades, so it shows no skill."
    loss = "It lost money. " if card["profit"] < 0 else ""
    if p_value is None:
        return f"{loss}With fewer than {MIN_DAYS} days, the result cannot be told from luck."
    chance = f"p = {p_value:.2g}" if p_value >= 1e-4 else "p < 0.0001"
    if p_value < SIGNIFICANCE:
        return f"{loss}It beat random trading by more than luck explains ({chance})."
    return f"{loss}The result cannot be told from luck ({chance}; skill needs p < {SIGNIFICANCE})."


def _auc(resp: np.ndarray, score: np.ndarray) -> float | None:
    from sklearn.metrics import roc_auc_score

    up = resp > 0
    return float(roc_auc_score(up, score)) if 0 < up.sum() < len(up) else None
