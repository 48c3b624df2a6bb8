"""What the models know of a row: moving means of its features, and the trend of its target."""

import numpy as np

from nextrow.features.column_scaler import ColumnScaler
from nextrow.studies.allocation.panel import carry_forward

# The indicators of a target look back this many periods.
WINDOW = 24
MOST_DEVIATIONS = 10
_FEATURE_DECAY, _FAST_DECAY, _SLOW_DECAY = 0.9, 0.5, 0.85


class FeatureMeans:
    """Exponential means of each entity's features. Only `look_ahead` brings in later rows.

    Attributes
    ----------
    traits : (n_periods, n_entities, n_features) array
        What is typical of an entity around each period.
    """

    def __init__(self, features: np.ndarray, look_ahead: bool) -> None:
        self._latest = carry_forward(features)
        past = _decayed_sums(features)
        self.traits = self._past = _ratio(*past)
        self._future = None
        if look_ahead:
            future = _decayed_sums(features[::-1])[:, ::-1]
            self._future, self.traits = _ratio(*future), _ratio(*(past + future))

    def of(self, period: int) -> np.ndarray:
        """Each feature's past mean, and how far its latest value and its future have moved."""
        latest, past = self._latest[period], self._past[period]
        parts = [past, latest - past, latest - self._latest[max(period - 1, 0)]]
        if self._future is not None:
            parts.append(self._future[period] - past)
        return np.hstack(parts)


def target_features(path: np.ndarray, is_labelled: np.ndarray) -> np.ndarray:
    """The last target and its trend indicators, from the periods before the one to predict.

    Both arguments are (n_periods, n_entities). `path` has predictions in place of missing labels.
    """
    path, is_labelled = path[-WINDOW:], is_labelled[-WINDOW:]
    last, steps = path[-1], np.diff(path, axis=0, prepend=np.nan)
    fast, slow = _recent_mean(path, _FAST_DECAY), _recent_mean(path, _SLOW_DECAY)
    momentum, travel = _recent_mean(steps, _SLOW_DECAY), _recent_mean(abs(steps), _SLOW_DECAY)
    spread = np.sqrt(_recent_mean((path - slow) ** 2, _SLOW_DECAY))
    indicators = {
        "last target": last,
        "periods since a label": np.cumprod(~is_labelled[::-1], axis=0).sum(axis=0),
        "last step": steps[-1],
        "fast momentum": _recent_mean(steps, _FAST_DECAY),
        "slow momentum": momentum,
        "volatility": travel,
        "gap to the fast mean": last - fast,
        "gap to the slow mean": last - slow,
        "gap to the whole mean": last - _recent_mean(path, 1),
        "MACD": fast - slow,
        "RSI": 50 + 50 * _ratio(momentum, travel),
        "Bollinger position": _ratio(last - slow, spread),
    }
    return np.column_stack(list(indicators.values()))


def standardise(values: np.ndarray) -> np.ndarray:
    return ColumnScaler.fit(values)(values, MOST_DEVIATIONS)


def _recent_mean(values: np.ndarray, decay: float) -> np.ndarray:
    weights, is_known = decay ** np.arange(len(values), dtype=float)[::-1], ~np.isnan(values)
    return _ratio(weights @ np.where(is_known, values, 0), weights @ is_known)


def _decayed_sums(values: np.ndarray) -> np.ndarray:
    """The running sums of the known values and of their count."""
    sums = np.stack([np.nan_to_num(values), ~np.isnan(values)])
    for period in range(1, len(values)):
        sums[:, period] += _FEATURE_DECAY * sums[:, period - 1]
    return sums


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.full_like(above, np.nan), where=below > 0)
