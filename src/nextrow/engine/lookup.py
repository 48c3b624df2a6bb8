"""Operations that look a value up in a table. A missing value stays missing."""

from __future__ import annotations

from typing import Any

import numpy as np

from .jit import kernel


@kernel
def _n_at_or_below(edges: np.ndarray, n_edges: int, value: Any) -> int:
    """A binary search without branches, which heavy-tailed values would keep mispredicting."""
    first, n_left = np.uint64(0), np.uint64(n_edges)
    while n_left > 1:
        half = n_left >> np.uint64(1)
        first += half * np.uint64(edges[first + half] <= value)
        n_left -= half
    return int(first) + int(edges[first] <= value)


@kernel
def bucket(x: np.ndarray, out: np.ndarray, edges: np.ndarray, n_edges: int) -> None:
    """Count the column's ascending edges that are at or below the value."""
    for j in range(len(out)):
        count = _n_at_or_below(edges[j * n_edges :], n_edges, x[j])
        out[j] = x[j] if np.isnan(x[j]) else count


@kernel
def interpolate(
    x: np.ndarray, out: np.ndarray, knots: np.ndarray, heights: np.ndarray, n_knots: int
) -> None:
    """Follow straight lines between the column's knots, and stay level outside them."""
    for j in range(len(out)):
        count = _n_at_or_below(knots[j * n_knots :], n_knots, x[j])
        below, above = j * n_knots + max(count - 1, 0), j * n_knots + min(count, n_knots - 1)
        share = (x[j] - knots[below]) / (knots[above] - knots[below]) if below < above else 0.0
        height = heights[below] + share * (heights[above] - heights[below])
        out[j] = x[j] if np.isnan(x[j]) else height


@kernel
def embed(x: np.ndarray, out: np.ndarray, table: np.ndarray, n_codes: int, width: int) -> None:
    """Replace each code by its row of the table. A code outside the table gives NaN."""
    for i in range(len(out) // width):
        known = 0 <= x[i] < n_codes
        row, target = table[int(x[i]) * width if known else 0 :], out[i * width :]
        for j in range(width):
            target[j] = row[j] if known else np.nan
