"""The synthetic market behind the stand-in: how many rows a day has, and what they hold.

The market is fixed. A seed draws another sample of it.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from nextrow.datasets.synthetic import feature_shapes
from nextrow.datasets.synthetic.feature_shapes import N_FEATURES

RETURNS = ("resp_1", "resp_2", "resp_3", "resp_4", "resp")
FRAGMENT_DAYS = (2, 36, 270, 294)
LAST_EARLY_DAY = 85

_SIDE, _SIZE, _CLOCK = 0, 51, 64
_INSTRUMENT = slice(41, 46)
_RESCALED = list(range(120, 130))
_LUNCH = 0.58  # the share of a day's rows that come before it
_N_FACTORS = 26

_RETURN_STD = np.array([0.0089, 0.0123, 0.0191, 0.0329, 0.0269])
_CORRELATION_WITH_RESP = np.array([0.45, 0.60, 0.82, 0.96, 1.0])
_SIGNAL_STD = 0.124  # in units of a row's noise; sets the best possible AUC near 0.55


class Day(NamedTuple):
    weight: np.ndarray
    returns: np.ndarray
    features: np.ndarray
    expected_resp: np.ndarray


def day_sizes(n_rows: int, n_days: int, seed: int) -> np.ndarray:
    """Share out the rows: larger early days, a few busy ones, and four fragments."""
    rng = np.random.default_rng([seed, 0])
    early = np.arange(n_days) <= LAST_EARLY_DAY
    size = np.where(early, 5100, 4250) * rng.lognormal(0, 0.24, n_days)
    busy = rng.random(n_days) < np.where(early, 0.17, 0.011)
    size[busy] = np.minimum(9000 + rng.exponential(2600, busy.sum()), 18884)
    fragments = [day for day in FRAGMENT_DAYS if day < n_days]
    size[fragments] = rng.uniform(30, 1800, len(fragments))
    ends = np.rint(np.cumsum(size) / size.sum() * (n_rows - n_days)).astype(int)
    return 1 + np.diff(ends, prepend=0)


def draw_day(day: int, n_rows: int, seed: int, signal: float) -> Day:
    rng = np.random.default_rng([seed, 1, day])
    time = np.sort(rng.random(n_rows))
    side = rng.choice(np.array([-1, 1], np.float32), n_rows)
    scores = _normal_scores(rng, time, side)

    features = feature_shapes.from_normal(scores)
    features[:, _SIDE], features[:, _CLOCK] = side, _clock(time)
    early = day <= LAST_EARLY_DAY
    features[:, _RESCALED] *= np.float32(1.25 if early else 0.93)
    for share, columns in feature_shapes.MISSING_SHARES.items():
        absent = (time < 0.6 * share) | ((time >= _LUNCH) & (time < _LUNCH + 0.4 * share))
        features[np.ix_(absent, columns)] = np.nan

    size = 0.98 * scores[:, _SIZE] + 0.2 * rng.standard_normal(n_rows)
    weight = np.minimum(np.exp(0.07 + 1.58 * size), 167.0)
    weight[rng.random(n_rows) < (0.22 if early else 0.16)] = 0

    # A row's noise has a scale that the features show, and one that they do not.
    shown = np.exp(-0.35 * scores[:, _SIZE] + 0.3 * scores[:, 41] - 0.2)
    hidden = np.minimum(rng.lognormal(0, 0.8, n_rows), 6) / 1.78
    mean_hidden = 0.754  # of the capped log-normal above
    edge = signal * _SIGNAL_STD * _signal(scores, side, day)
    noise = rng.standard_normal((n_rows, len(RETURNS))) @ _return_mixing().T
    returns = (
        (shown * hidden)[:, None] * _RETURN_STD * (noise + np.outer(edge, _CORRELATION_WITH_RESP))
    )
    expected = shown * mean_hidden * _RETURN_STD[-1] * edge
    return Day(weight, returns.clip(-0.6, 0.6), features, expected)


def _normal_scores(rng: np.random.Generator, time: np.ndarray, side: np.ndarray) -> np.ndarray:
    """Correlated standard normal scores, one for each feature."""
    n_rows, loadings = len(time), _loadings()
    factors = rng.standard_normal((n_rows, _N_FACTORS), np.float32)
    factors[:, -1] = ndtri(time.clip(1e-6, 1 - 1e-6))
    own_noise = np.sqrt(1 - (loadings**2).sum(axis=0))
    scores = factors @ loadings + own_noise * rng.standard_normal((n_rows, N_FEATURES), np.float32)

    instruments = rng.standard_normal((max(n_rows // 6, 1), 5), np.float32)
    scores[:, _INSTRUMENT] = instruments[rng.integers(len(instruments), size=n_rows)]

    share = feature_shapes.SPIKE_SHARE
    for sign, columns in ((1, feature_shapes.SPIKES_ON_BUYS), (-1, feature_shapes.SPIKES_ON_SELLS)):
        # The lowest rows of one side sit at the spike, and the others spread over the ranks above.
        rank = ndtr(scores[:, columns])
        rank = np.where((side == sign)[:, None], (rank - 2 * share) / (1 - 2 * share), rank)
        scores[:, columns] = np.where(
            rank < 0, -3, ndtri((share + (1 - share) * rank).clip(share, 1 - 1e-7))
        )
    return scores


@cache
def _loadings() -> np.ndarray:
    """(factor, feature). Families share a large factor, and subgroups a small one."""
    rng = np.random.default_rng(2020)
    ends = [(7, 17), (17, 37), (46, 60), (72, 84), (84, 120), (120, 130)]
    families = [[*range(*pair)] for pair in ends] + [[*range(1, 7), *range(37, 46), 69, 70, 71]]
    loadings = 0.04 * rng.standard_normal((_N_FACTORS, N_FEATURES))
    n_small = _N_FACTORS - len(families) - 1
    for factor, columns in enumerate(families):
        loadings[factor, columns] = 0.45 if factor == len(families) - 1 else 1.0
        for place, column in enumerate(columns):
            loadings[len(families) + (3 * factor + place % 4) % n_small, column] += 0.65
    loadings[-1] = 0
    loadings[-1, 60:69] = 1
    loadings *= np.sqrt(0.97) / np.linalg.norm(loadings, axis=0).clip(1e-9)
    return loadings.astype(np.float32)


def _clock(time: np.ndarray) -> np.ndarray:
    def arc(share: np.ndarray | list[float]) -> np.ndarray:
        return np.arcsin(2 * np.asarray(share) - 1)

    morning = np.interp(arc(time), arc([0, 0.25, 0.5, _LUNCH]), [-6.3, -1.56, 0, 0.70])
    afternoon = np.interp(arc(time), arc([_LUNCH, 0.75, 1]), [1.38, 2.4, 8])
    return np.where(time < _LUNCH, morning, afternoon)


def _signal(scores: np.ndarray, side: np.ndarray, day: int) -> np.ndarray:
    """Mean 0 and variance about 1: 45% linear, 35% non-linear, and 20% drifting over the days."""
    z = scores.T
    linear = (z[39] - z[5] + z[42] + z[83] - z[62] + z[113]) / np.sqrt(6)
    curved = (np.abs(z[43]) - np.sqrt(2 / np.pi)) / np.sqrt(1 - 2 / np.pi)
    crossed = np.tanh(z[45]) * np.tanh(z[37]) / 0.394
    non_linear = (np.sqrt(2) * side * z[77] + curved + crossed) / 2
    angle = 2 * np.pi * day / 900
    drifting = np.cos(angle) * z[20] + np.sin(angle) * z[40]
    return np.sqrt(0.45) * linear + np.sqrt(0.35) * non_linear + np.sqrt(0.2) * drifting


@cache
def _return_mixing() -> np.ndarray:
    """Each horizon continues the one before it, so correlations multiply along the chain."""
    position = np.log(_CORRELATION_WITH_RESP) * [1, 1, 1, -1, 1]
    return np.linalg.cholesky(np.exp(-np.abs(position[:, None] - position)))
