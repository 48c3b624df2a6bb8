"""Databento's prices, which come in dollars or in whole units of 1e-9."""

import numpy as np

_NO_PRICE = 9e18  # it writes the largest int64
_UNITS_A_DOLLAR, _LEAST_IN_UNITS = 1e9, 1e6
# The unit is judged from the first rows alone, so that later rows cannot change earlier results.
_ROWS_FOR_UNIT = 100


def known_prices(values: np.ndarray) -> np.ndarray:
    """NaN where there is no price."""
    return np.where(values < _NO_PRICE, values, np.nan)


def units_a_dollar(prices: np.ndarray) -> float:
    first = prices[prices > 0][:_ROWS_FOR_UNIT]
    return _UNITS_A_DOLLAR if len(first) and np.median(first) >= _LEAST_IN_UNITS else 1.0
