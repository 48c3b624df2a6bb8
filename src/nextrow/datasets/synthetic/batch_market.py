"""The synthetic market behind the stand-in for batches: symbols, time steps and responders.

The market is fixed, and a seed draws another sample of it. Only its layout follows the
2024 competition's; the values follow no published statistics.
"""

from functools import cache

import numpy as np
import polars as pl
from scipy.signal import lfilter

N_SYMBOLS, N_FEATURES, N_RESPONDERS, TARGET = 39, 79, 9, 6
CATEGORICAL = (9, 10, 11)

_N_FACTORS, _N_DRIFTING = 20, 8
_SIGNAL_STD, _LABEL_LIMIT = 0.2, 5.0  # sets the best possible R² near 0.04
_MARKET_SHARE = 0.1  # of the variance of a factor, and of a label's noise
_PERIODS = np.linspace(120, 330, _N_DRIFTING)  # in days
_CORRELATION_WITH_TARGET = np.array([0.1, 0.1, 0.1, 0.7, 0.35, 0.3, 1.0, 0.45, 0.45], np.float32)
# Which features are missing for which share of each day, from its start.
_MISSING_AT_OPEN = {0.07: (39, 42, 50, 53), 0.025: (15, 41, 44, 52, 55), 0.01: (32, 33, 58, 73, 74)}


def listings(n_days: int, seed: int) -> np.ndarray:
    """(day, symbol): whether it trades. Some arrive late, some leave, and all miss a few days."""
    share, symbol = np.arange(n_days)[:, None] / n_days, np.arange(N_SYMBOLS)
    first = np.clip(symbol - 29, 0, None) / 10
    last = np.where(symbol % 11 == 4, 0.4 + symbol / 50, 1)
    listed = (share >= first) & (share < last)
    listed[:, 1:] &= np.random.default_rng([seed, 0]).random((n_days, N_SYMBOLS - 1)) > 0.03
    return listed


def draw_day(
    day: int, symbols: np.ndarray, n_times: int, seed: int, signal: float, drift: float
) -> tuple[pl.DataFrame, np.ndarray]:
    """A day's rows, and the expected value of each row's target."""
    rng, shape = np.random.default_rng([seed, 2, day]), (n_times, len(symbols))

    def wander(width: int, memory: float) -> np.ndarray:
        """Unit variance, smooth over time, and partly shared by the symbols."""
        own, shared = (rng.standard_normal((n_times, n, width), np.float32) for n in (shape[1], 1))
        shocks = (1 - _MARKET_SHARE) ** 0.5 * own + _MARKET_SHARE**0.5 * shared
        shocks[1:] *= (1 - memory**2) ** 0.5
        return lfilter(np.ones(1, "f4"), np.array([1, -memory], "f4"), shocks, axis=0)

    loadings, levels, categories, sizes = _symbol_facts()
    factors = wander(_N_FACTORS, 0.5)
    expected = signal * _SIGNAL_STD * _signal(factors, day, drift)
    # Each symbol shows one factor around a level of its own, which only its history reveals.
    factors[..., 3] += (1.5 * np.sin(levels[symbols] + day / 30)).astype(np.float32)

    n_rows = n_times * len(symbols)
    features = loadings @ factors.reshape(n_rows, -1).T
    features += rng.random((N_FEATURES, n_rows), np.float32) - np.float32(0.5)
    features[60:] = np.sinh(features[60:])
    features[list(CATEGORICAL)] = np.tile(categories[:, symbols], n_times)
    for share, columns in _MISSING_AT_OPEN.items():
        features[list(columns), : round(share * n_times) * len(symbols)] = np.nan

    noise = wander(N_RESPONDERS, 0.3) * rng.lognormal(-0.2, 0.4, (*shape, 1)).astype(np.float32)
    target, link = (expected + noise[..., TARGET])[..., None], _CORRELATION_WITH_TARGET
    labels = (link * target + np.sqrt(1 - link**2) * noise).clip(-_LABEL_LIMIT, _LABEL_LIMIT)
    weight = sizes[symbols] * rng.lognormal(0, 0.15, len(symbols))
    frame = pl.DataFrame(
        {
            "date_id": np.full(n_rows, day, np.int16),
            "time_id": np.arange(n_times, dtype=np.int16).repeat(len(symbols)),
            "symbol_id": np.tile(symbols.astype(np.int8), n_times),
            "weight": np.tile(weight.astype(np.float32), n_times),
            **{f"feature_{j:02}": values for j, values in enumerate(features)},
            **{f"responder_{k}": labels[..., k].astype("f4").ravel() for k in range(N_RESPONDERS)},
        },
        nan_to_null=True,
    )
    codes = [f"feature_{j:02}" for j in CATEGORICAL]
    return frame.with_columns(pl.col(codes).cast(pl.Int16)), expected.ravel()


def _signal(factors: np.ndarray, day: int, drift: float) -> np.ndarray:
    """Mean 0 and variance about 1. The share `drift` of it turns slowly, and the rest stays."""
    z = np.moveaxis(factors, -1, 0)
    market = z[2].mean(axis=1, keepdims=True) / np.sqrt(_MARKET_SHARE + 1 / N_SYMBOLS)
    curved = (np.abs(z[4]) - np.sqrt(2 / np.pi)) / np.sqrt(1 - 2 / np.pi)
    steady = (z[0] - z[1] + market - z[3] + curved) / np.sqrt(5)
    angles = 2 * np.pi * day / _PERIODS + 2.4 * np.arange(_N_DRIFTING)
    turning = factors[..., -_N_DRIFTING:] @ np.cos(angles) / np.sqrt(_N_DRIFTING / 2)
    return (np.sqrt(1 - drift) * steady + np.sqrt(drift) * turning).astype(np.float32)


@cache
def _symbol_facts() -> tuple[np.ndarray, ...]:
    """The features' loadings on the factors, and each symbol's level, categories and size."""
    rng = np.random.default_rng(2024)
    loadings = 0.05 * rng.standard_normal((N_FEATURES, _N_FACTORS))
    loadings[np.arange(N_FEATURES), np.arange(N_FEATURES) % _N_FACTORS] = 0.9
    categories = rng.integers([[80], [12], [500]], size=(len(CATEGORICAL), N_SYMBOLS))
    levels, sizes = rng.uniform(0, 2 * np.pi, N_SYMBOLS), rng.lognormal(0.55, 0.5, N_SYMBOLS)
    return loadings.astype(np.float32), levels, categories, sizes
