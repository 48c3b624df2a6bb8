"""Sums of decision trees: their stored form, their packed form and their kernel.

A forest is stored as arrays over its nodes. A node with `left` 0 is a leaf, and its `value` is
what the tree gives. Any other node sends a row to `left` if `row[feature] <= value` in float64,
and else to `left + 1`. `missing` holds flags for rows that have no value to compare.
"""

from __future__ import annotations

from typing import Mapping

import numpy as np

from .jit import kernel

MISSING_GOES_LEFT = 1
ZERO_IS_MISSING = 2
_N_READINGS = 4
_MOST_SYMMETRIC_LEVELS = 10
ZERO_LIMIT = float(np.float32(1e-35))

FOREST_ARRAYS = {
    "left": np.int32,
    "feature": np.int32,
    "missing": np.int32,
    "value": np.float64,
    "roots": np.int32,
    "n_trees": np.int32,
    "base": np.float64,
}


def is_sound_forest(arrays: Mapping[str, np.ndarray], d_in: int) -> bool:
    """Whether every walk stays inside the arrays and ends. The kernel checks neither."""
    left, feature, missing, value, roots, n_trees, base = (arrays[name] for name in FOREST_ARRAYS)
    splits = np.flatnonzero(left)
    return bool(
        all(array.ndim == 1 for array in arrays.values())
        and len(left) == len(feature) == len(missing) == len(value)
        and len(n_trees) == len(base)
        and n_trees.sum() == len(roots)
        and (n_trees >= 0).all()
        and ((roots >= 0) & (roots < len(left))).all()
        and ((left[splits] > splits) & (left[splits] < len(left) - 1)).all()
        and ((feature >= 0) & (feature < d_in)).all()
        and ((missing >= 0) & (missing < _N_READINGS)).all()
    )


def pack_forest(arrays: Mapping[str, np.ndarray], d_in: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the integers and the doubles that `forest` reads."""
    left, feature, missing, value, roots, n_trees, base = (arrays[name] for name in FOREST_ARRAYS)
    header = [0, len(roots), missing.max(initial=0) >= ZERO_IS_MISSING]
    reading = missing * d_in + feature
    levels = _symmetric_levels(left, reading, value, roots)
    if levels is None:
        links = np.column_stack([reading, left]).ravel()
        return np.concatenate([header, n_trees, roots, links]), np.concatenate([base, value])
    tests, leaves = levels
    header[0] = len(tests)
    integers = np.concatenate([header, n_trees, reading[tests].ravel()])
    return integers, np.concatenate([base, value[tests].ravel(), value[leaves].ravel()])


def _symmetric_levels(
    left: np.ndarray, reading: np.ndarray, value: np.ndarray, roots: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """If each level of each tree asks one question, as in CatBoost: a node of each, and the leaves.

    A tree that ends early has its leaves repeated, so that its later answers change nothing.
    """
    nodes = roots[:, None]
    tests: list[np.ndarray] = []
    while left[nodes].any():
        first, is_split = nodes[:, :1], left[nodes] != 0
        is_alike = (reading[nodes] == reading[first]) & (value[nodes] == value[first])
        is_even = np.where(is_split[:, :1], is_split & is_alike, ~is_split).all()
        if not is_even or len(tests) == _MOST_SYMMETRIC_LEVELS:
            return None
        tests.append(nodes[:, 0])
        sides = [np.where(is_split, left[nodes] + side, nodes) for side in (0, 1)]
        nodes = np.stack(sides, axis=-1).reshape(len(roots), -1)
    return (np.array(tests), nodes) if tests else None


def forest_scratch(arrays: Mapping[str, np.ndarray], d_in: int) -> tuple[int, int]:
    """How many doubles and how many integers the kernel needs to work in."""
    return _N_READINGS * d_in, 3 * len(arrays["roots"])


@kernel
def _symmetric_sums(
    integers: np.ndarray,
    values: np.ndarray,
    readings: np.ndarray,
    leaves: np.ndarray,
    base: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each level's answer is one bit of the leaf's number, so no tree is walked at all."""
    n_levels, n_roots, tests = integers[0], len(leaves), integers[3 + len(out) :]
    for tree in range(n_roots):
        leaves[tree] = tree
    for _ in range(n_levels):
        for tree in range(n_roots):
            goes_right = not readings[tests[tree]] <= values[tree]
            leaves[tree] = 2 * leaves[tree] + goes_right
        tests, values = tests[n_roots:], values[n_roots:]
    for output in range(len(out)):
        n_trees, total = integers[3 + output], base[output]
        for tree in range(n_trees):
            total += values[leaves[tree]]
        out[output], leaves = total, leaves[n_trees:]


@kernel
def forest(
    integers: np.ndarray,
    doubles: np.ndarray,
    d_in: int,
    readings: np.ndarray,
    cursors: np.ndarray,
    out: np.ndarray,
) -> None:
    """Sum each output's trees for the row in `readings[:d_in]`."""
    d_out, n_roots = len(out), integers[1]
    roots, links, value = integers[3 + d_out :], integers[3 + d_out + n_roots :], doubles[d_out:]

    # The row is laid out once for each way of treating a missing value. NaN fails `<=` and so
    # goes right, and -inf goes left. A split reads its own copy, and needs no test for NaN.
    going_left = readings[d_in:]
    for j in range(d_in):
        going_left[j] = -np.inf if np.isnan(readings[j]) else readings[j]
    if integers[2]:
        for j in range(d_in):
            zero = abs(readings[j]) <= ZERO_LIMIT
            readings[2 * d_in + j] = np.nan if zero else readings[j]
            readings[3 * d_in + j] = -np.inf if zero else going_left[j]

    if integers[0]:
        _symmetric_sums(integers, value, readings, cursors[:n_roots], doubles, out)
        return

    # All trees step together, so that no step waits for the one before it or for a branch.
    # Unsigned indices spare numba's test for negative ones.
    one, two = np.uint64(1), np.uint64(2)
    for output in range(d_out):
        n_trees = integers[3 + output]
        walking, going_on, leaves = cursors, cursors[n_roots:], cursors[2 * n_roots :]
        for i in range(n_trees):
            walking[i] = roots[i]
        n_walking, n_leaves = np.uint64(n_trees), np.uint64(0)
        while n_walking:
            n_going_on = np.uint64(0)
            for tree in range(n_walking):
                node = np.uint64(walking[tree])
                left = links[two * node + one]
                goes_right = not readings[links[two * node]] <= value[node]
                going_on[n_going_on], leaves[n_leaves] = left + goes_right, node
                n_going_on += np.uint64(left != 0)
                n_leaves += np.uint64(left == 0)
            walking, going_on, n_walking = going_on, walking, n_going_on
        total = doubles[output]
        for i in range(n_trees):
            total += value[leaves[i]]
        out[output] = total
        roots = roots[n_trees:]
