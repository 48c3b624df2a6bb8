"""The past-day-mean fill, as a function of arrays."""

from typing import Any

import numpy as np

from nextrow.engine.errors import NextrowError
from nextrow.engine.fill import fill_rows, new_fill_state
from nextrow.engine.lowering import aligned_copy
from nextrow.io.days import day_positions


def fill_past_day_mean(X: Any, date: Any) -> np.ndarray:
    """Fill each missing or infinite value with its column's mean over the previous day.

    If that day has no value, the last such mean stands. With no earlier mean, the fill is the
    day's mean so far, else 0.

    Parameters
    ----------
    X : (n, n_features) or (n,) array-like
        It is not changed. float32 stays float32, and anything else becomes float64.
    date : (n,) array-like
        Each row's day. Rows need not be sorted, and come back in the order given.

    Examples
    --------
    >>> fill_past_day_mean([np.nan, 1, 3, np.nan, 8, np.nan], date=[0, 0, 0, 1, 1, 2])
    array([0., 1., 3., 2., 8., 8.])
    """
    values = np.asarray(X.to_numpy(na_value=np.nan) if hasattr(X, "iloc") else X)
    if values.ndim not in (1, 2):
        raise NextrowError(f"X must be rows by columns, and it has shape {values.shape}")
    rows = np.ascontiguousarray(values, np.float32 if values.dtype == np.float32 else np.float64)
    rows = rows[:, None] if rows.ndim == 1 else rows.view()
    _, days = day_positions(date, len(rows))
    order = np.argsort(days, kind="stable") if (days[1:] < days[:-1]).any() else None
    if order is not None:
        rows, days = rows[order], days[order]
    # To numba a read-only array is another type; making all so saves a second compile.
    rows.flags.writeable = False
    filled = np.empty(rows.shape, rows.dtype)
    fill_rows(rows, filled, days, aligned_copy(new_fill_state(rows.shape[1])))
    if order is not None:
        filled[order] = filled.copy()
    return filled.reshape(values.shape)
