"""The competition's utility, and the daily profits behind it."""

from typing import Any

import numpy as np

from nextrow.days import day_positions
from nextrow.engine.errors import NextrowError


def daily_profit(date: Any, weight: Any, resp: Any, action: Any) -> np.ndarray:
    """The sum of weight x resp x action for each distinct day, in day order."""
    columns = {"weight": weight, "resp": resp, "action": action}
    profit = np.ones(len(date))
    for name, column in columns.items():
        values = np.asarray(column, dtype=np.float64)
        if values.shape not in (profit.shape, ()):
            raise NextrowError(f"{name} has shape {values.shape}, and there are {len(date)} rows")
        if not np.isfinite(values).all():
            raise NextrowError(
                f"{name} is missing or infinite in row {np.isfinite(values).argmin()}"
            )
        profit *= values
    return np.bincount(day_positions(date, len(date))[1], weights=profit)


def utility(date: Any, weight: Any, resp: Any, action: Any) -> float:
    """The competition's score: total profit, times its yearly Sharpe-like ratio held to 0..6.

    Days without a trade count as days. No trades, or a loss, gives 0.

    Examples
    --------
    >>> utility(date=[0, 1], weight=[1, 2], resp=[0.5, 0.25], action=[1, 1])
    6.0
    """
    profit = daily_profit(date, weight, resp, action)
    total = profit.sum()
    if total <= 0:
        return 0.0
    t = total / np.sqrt((profit**2).sum()) * np.sqrt(250 / len(profit))
    return float(min(t, 6) * total)
