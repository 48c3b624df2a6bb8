"""The competition's utility, and the daily profits behind it."""

from typing import Any

import numpy as np

from nextrow.engine.errors import NextrowError
from nextrow.io.days import day_positions


def finite_columns(n_rows: int, **columns: Any) -> list[np.ndarray]:
    """Each as floats: one for each row, or one for all."""
    arrays = [np.asarray(column, dtype=np.float64) for column in columns.values()]
    for name, values in zip(columns, arrays, strict=True):
        if values.shape not in ((n_rows,), ()):
            raise NextrowError(f"{name} has shape {values.shape}, and there are {n_rows} rows")
        if not np.isfinite(values).all():
            raise NextrowError(
                f"{name} is missing or infinite in row {np.isfinite(values).argmin()}"
            )
    return [np.broadcast_to(values, n_rows) for values in arrays]


def daily_profit(date: Any, weight: Any, resp: Any, action: Any) -> np.ndarray:
    """The sum of weight x resp x action for each distinct day, in day order."""
    weight, resp, action = finite_columns(len(date), weight=weight, resp=resp, action=action)
    return np.bincount(day_positions(date, len(date))[1], weights=weight * resp * action)


def utility(date: Any, weight: Any, resp: Any, action: Any) -> float:
    """The competition's score: total profit, times its yearly Sharpe-like ratio held to 0..6.

    Days without a trade count as days. No trades, or a loss, gives 0.

    Parameters
    ----------
    date, weight, resp, action : (n,) array-like
        Each row's day, its weight, its return, and 1 if it was traded.

    Examples
    --------
    >>> utility(date=[0, 1], weight=[1, 2], resp=[0.5, 0.25], action=[1, 1])
    6.0
    """
    profit = daily_profit(date, weight, resp, action)
    return float(utility_of_totals(profit.sum(), (profit**2).sum(), len(profit)))


def utility_of_totals(profit: Any, squares: Any, n_days: Any) -> np.ndarray:
    """From the totals of the daily profits and of their squares."""
    with np.errstate(all="ignore"):
        t = profit / np.sqrt(squares) * np.sqrt(np.divide(250, n_days))
    return np.where(profit > 0, np.minimum(t, 6) * profit, 0.0)
