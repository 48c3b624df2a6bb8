"""Statistics across the rows of a time step, or of one category within it.

A grouping is two registers of integers. `members` lists the rows' places, group after group.
`ends` holds the number of groups, then where each one's members end.
"""

from __future__ import annotations

import math

import numpy as np

from .jit import kernel
from .pointers import Pointer, after, as_integers, is_known

# The registers of scratch that these kernels need.
N_SCRATCH = 6
_FEW = 12


@kernel
def _sort(n: int, scratch: Pointer, stride: int) -> None:
    """Sort the values in the first scratch register, stably, and the integers in the second.

    Values are dealt into as many even buckets as there are values, and crowded buckets are dealt
    again. That leaves one pass of insertion little to do, and few branches to guess wrong.
    """
    values, tags = scratch, as_integers(after(scratch, stride))
    dealt, dealt_tags = after(scratch, 2 * stride), as_integers(after(scratch, 3 * stride))
    fills, crowded = (
        as_integers(after(scratch, 4 * stride)),
        as_integers(after(scratch, 5 * stride)),
    )
    crowded[0], crowded[1], n_crowded = 0, n, int(n > _FEW)
    while n_crowded > 0:
        n_crowded -= 1
        start, end = crowded[2 * n_crowded], crowded[2 * n_crowded + 1]
        low = high = values[start]
        for i in range(start, end):
            low = values[i] if values[i] < low else low
            high = values[i] if values[i] > high else high
            fills[i - start] = 0
        scale = (end - start - 1) / (high - low)
        if not 0 < scale < np.inf:
            continue
        for i in range(start, end):
            dealt[i], dealt_tags[i] = values[i], tags[i]
            fills[int((values[i] - low) * scale)] += 1
        place = start
        for bucket in range(end - start):
            count, fills[bucket] = fills[bucket], place
            if count > _FEW:
                crowded[2 * n_crowded], crowded[2 * n_crowded + 1] = place, place + count
                n_crowded += 1
            place += count
        for i in range(start, end):
            bucket = int((dealt[i] - low) * scale)
            place = fills[bucket]
            values[place], tags[place], fills[bucket] = dealt[i], dealt_tags[i], place + 1
    for i in range(1, n):
        value, tag, place = values[i], tags[i], i
        while place > 0 and values[place - 1] > value:
            values[place], tags[place] = values[place - 1], tags[place - 1]
            place -= 1
        values[place], tags[place] = value, tag


@kernel
def _sort_known(x: Pointer, members: Pointer, n: int, scratch: Pointer, stride: int) -> int:
    """Leave the members' known values, with their places, sorted in the scratch. Count them."""
    tags, n_known = as_integers(after(scratch, stride)), 0
    for i in range(n):
        scratch[n_known], tags[n_known] = x[members[i]], members[i]
        n_known += is_known(x[members[i]])
    _sort(n_known, scratch, stride)
    return n_known


@kernel
def split_groups(
    members: Pointer, ends: Pointer, category: Pointer, new_members: Pointer, new_ends: Pointer,
    scratch: Pointer, stride: int,
) -> None:  # fmt: skip
    """Split each group by category. Rows that have none are left out."""
    tags, start, n_members, n_groups = as_integers(after(scratch, stride)), 0, 0, 0
    for group in range(ends[0]):
        n = _sort_known(category, after(members, start), ends[1 + group] - start, scratch, stride)
        for i in range(n):
            new_members[n_members] = tags[i]
            n_members += 1
            new_ends[1 + n_groups] = n_members
            n_groups += (i + 1 == n) | (scratch[i + 1] != scratch[i])
        start = ends[1 + group]
    new_ends[0] = n_groups


@kernel
def group_moments(
    members: Pointer, ends: Pointer, ddof: float, x: Pointer, weights: Pointer,
    means: Pointer, stds: Pointer, totals: Pointer,
) -> None:  # fmt: skip
    """The weighted mean and deviation of the known values, and the sum of their weights."""
    start = 0
    for group in range(ends[0]):
        end, count = ends[1 + group], 0
        origin = total = total_squared = sum_x = sum_xx = 0.0
        for i in range(start, end):
            value, weight = x[members[i]], weights[members[i]]
            if is_known(value + weight) and weight > 0:
                origin = origin if count else value
                dx, count = value - origin, count + 1
                total, total_squared = total + weight, total_squared + weight * weight
                sum_x, sum_xx = sum_x + weight * dx, sum_xx + weight * dx * dx
        mean, spread = origin + sum_x / total, max(sum_xx - sum_x * sum_x / total, 0.0)
        std = math.sqrt(spread / (total - ddof * total_squared / total)) if count > ddof else np.nan
        for i in range(start, end):
            means[members[i]], stds[members[i]], totals[members[i]] = mean, std, total
        start = end


@kernel
def group_order(
    members: Pointer, ends: Pointer, x: Pointer, weights: Pointer, ranks: Pointer,
    medians: Pointer, scratch: Pointer, stride: int,
) -> None:  # fmt: skip
    """The average rank over the count, and the median. Weights stand in for counts."""
    tags, start = as_integers(after(scratch, stride)), 0
    for group in range(ends[0]):
        end = ends[1 + group]
        n = _sort_known(x, after(members, start), end - start, scratch, stride)
        total, below, median, first = 0.0, 0.0, np.nan, 0
        for i in range(n):
            total += weights[tags[i]]
        up_to = 0.0
        for i in range(n):
            before, up_to = up_to, up_to + weights[tags[i]]
            if 2 * before <= total <= 2 * up_to and up_to > before:
                median = scratch[i] if 2 * before < total else (median + scratch[i]) / 2
            if i + 1 == n or scratch[i + 1] != scratch[i]:
                while first <= i:
                    ranks[tags[first]] = (below + up_to + weights[tags[first]]) / (2 * total)
                    first += 1
                below = up_to
        for i in range(start, end):
            place = members[i]
            ranks[place], medians[place] = ranks[place] if is_known(x[place]) else np.nan, median
        start = end
