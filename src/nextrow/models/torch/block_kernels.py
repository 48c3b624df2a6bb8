"""Batch norm, leaky ReLU and dropout in two passes over a batch, and two more for the gradient.

Arrays are (n_rows, width), in float32 or else in bfloat16, which numpy sees as int16.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from nextrow.engine.jit import entry_kernel, kernel

# Sums are kept in float32 for so many rows, and then carried over to float64.
_RUN_ROWS = 256


def _load(stored: Any) -> Any:
    raise NotImplementedError


def _store(row: Any, j: Any, value: Any) -> None:
    raise NotImplementedError


@overload(_load, inline="always")
def _typed_load(stored):  # type: ignore[no-untyped-def]
    if stored == types.float32:
        return lambda stored: stored
    return lambda stored: np.int32(np.int32(stored) << 16).view(np.float32)


@overload(_store, inline="always")
def _typed_store(row, j, value):  # type: ignore[no-untyped-def]
    def as_it_is(row, j, value):  # type: ignore[no-untyped-def]
        row[j] = value

    def rounded(row, j, value):  # type: ignore[no-untyped-def]
        row[j] = np.int32(np.float32(value).view(np.int32) + 0x8000) >> 16

    return as_it_is if row.dtype == types.float32 else rounded


@kernel
def _carry(partial: np.ndarray, sums: np.ndarray) -> None:
    for k in range(2):
        for j in range(sums.shape[1]):
            sums[k, j] += partial[k, j]
            partial[k, j] = 0


@kernel
def _gain(y: float, slope: float, boost: float) -> Any:
    """The derivative of an output by its normalised value. Only a dropped one is zero."""
    gain = boost if y > 0 else boost * slope
    return gain if y != 0 else np.float32(0)


@entry_kernel
def fill_at_random(words: np.ndarray, seed: int) -> None:
    """SplitMix64, whose words do not wait for each other."""
    for i in range(len(words)):
        word = np.uint64(seed) + np.uint64(i) * np.uint64(0x9E3779B97F4A7C15)
        word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        words[i] = word ^ (word >> np.uint64(31))


@entry_kernel
def forward(
    x: np.ndarray,
    random: np.ndarray,
    parameters: tuple[np.ndarray, ...],
    settings: tuple[float, ...],
    n_dropped: int,
    work: np.ndarray,
    sums: np.ndarray,
    y: np.ndarray,
) -> None:
    """Fill `y`, and move the running statistics. `work[2:4]` get the mean and 1 / deviation."""
    gamma, beta, running_mean, running_variance = parameters
    epsilon, momentum, slope, boost = settings
    n_rows, width = x.shape
    first, second, mean, inverse, scale = work[0], work[1], work[2], work[3], work[4]
    # Sums are taken around the first row, so that a large mean costs the variance no digits.
    for j in range(width):
        mean[j] = _load(x[0, j])
    for i in range(n_rows):
        row = x[i]
        for j in range(width):
            value = _load(row[j]) - mean[j]
            first[j] += value
            second[j] += value * value
        if (i + 1) % _RUN_ROWS == 0 or i + 1 == n_rows:
            _carry(work, sums)
    for j in range(width):
        offset = sums[0, j] / n_rows
        variance = max(sums[1, j] / n_rows - offset * offset, 0.0)
        mean[j] += offset
        inverse[j] = 1 / np.sqrt(variance + epsilon)
        scale[j] = gamma[j] * inverse[j]
        running_mean[j] += momentum * (mean[j] - running_mean[j])
        running_variance[j] += momentum * (variance * n_rows / (n_rows - 1) - running_variance[j])
    least = np.uint8(n_dropped)
    for i in range(n_rows):
        row, draws, out = x[i], random[i], y[i]
        for j in range(width):
            z = (_load(row[j]) - mean[j]) * scale[j] + beta[j]
            z *= boost if z > 0 else boost * slope
            _store(out, j, z if draws[j] >= least else np.float32(0))


@entry_kernel
def backward(
    dy: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    settings: tuple[float, ...],
    work: np.ndarray,
    sums: np.ndarray,
    dx: np.ndarray,
) -> None:
    """Leave the gradients of beta and gamma in `sums`, and fill `dx` unless it has no rows."""
    slope, boost = settings[2:]
    n_rows, width = x.shape
    first, second, mean, inverse, scale = work[0], work[1], work[2], work[3], work[4]
    for i in range(n_rows):
        given, row, out = dy[i], x[i], y[i]
        for j in range(width):
            dz = _load(given[j]) * _gain(_load(out[j]), slope, boost)
            first[j] += dz
            second[j] += dz * (_load(row[j]) - mean[j])
        if (i + 1) % _RUN_ROWS == 0 or i + 1 == n_rows:
            _carry(work, sums)
    level, tilt = work[5], work[6]
    for j in range(width):
        sums[1, j] *= inverse[j]
        level[j], tilt[j] = sums[0, j] / n_rows, sums[1, j] * inverse[j] / n_rows
    for i in range(len(dx)):
        given, row, out, result = dy[i], x[i], y[i], dx[i]
        for j in range(width):
            dz = _load(given[j]) * _gain(_load(out[j]), slope, boost)
            _store(result, j, (dz - level[j] - (_load(row[j]) - mean[j]) * tilt[j]) * scale[j])
