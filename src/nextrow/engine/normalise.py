"""Operations that scale a row by its own totals."""

from __future__ import annotations

import math

import numpy as np

from .jit import kernel


@kernel
def layer_norm(x: np.ndarray, out: np.ndarray, epsilon: float) -> None:
    n = len(out)
    mean = variance = 0.0
    for j in range(n):
        mean += x[j]
    mean /= n
    for j in range(n):
        variance += (x[j] - mean) * (x[j] - mean)
    scale = 1.0 / math.sqrt(variance / n + epsilon)
    for j in range(n):
        out[j] = (x[j] - mean) * scale


@kernel
def softmax(x: np.ndarray, out: np.ndarray) -> None:
    n = len(out)
    largest, total = x[0], 0.0
    for j in range(n):
        largest = max(largest, x[j])
    for j in range(n):
        out[j] = math.exp(x[j] - largest)
        total += out[j]
    for j in range(n):
        out[j] /= total
