"""Ranks and quantiles of each symbol's last `n` rows, from a window that is kept sorted.

A missing value is held as infinity, so it sorts last. The state is a header, the window's values
as they came, and then the same values in order, with infinities up to a spare vector.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import kernel
from .pointers import Pointer, after, is_known, move, pick

LANES = 8
MOST_QUANTILES = 3
# A shorter window is swept whole, which is quicker than finding the part that changes.
_SEARCH_FROM = 120


def new_order_state(n: int) -> np.ndarray:
    state = np.full(-(-(2 + n) // LANES) * LANES + (-(-n // LANES) + 1) * LANES, np.inf)
    state[:2] = 0
    return state


@intrinsic
def _sweep(typing_context, ordered, n_vectors, old, new):  # type: ignore[no-untyped-def]
    """Replace `old` by `new` in sorted values, with no branch.

    Returns how many of the values are below `new` plus how many are not above it. With `old` taken
    out, place j holds t[j] = s[j] if s[j] < old else s[j + 1]. With `new` put in, it holds
    max(t[j - 1], min(t[j], new)). Neighbours come by shuffling whole vectors, because a load that
    straddles two recent stores stalls.
    """
    doubles, integers = (ir.VectorType(kind, LANES) for kind in (ir.DoubleType(), ir.IntType(64)))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def shuffled(first: Any, second: Any, lanes: Any) -> Any:
            mask = ir.VectorType(ir.IntType(32), LANES)(list(lanes))
            return builder.shuffle_vector(first, second, mask)

        def broadcast(value: Any) -> Any:
            vector = builder.insert_element(doubles(None), value, ir.IntType(32)(0))
            return shuffled(vector, vector, [0] * LANES)

        def compare(sign: str, first: Any, second: Any) -> Any:
            return builder.fcmp_ordered(sign, first, second)

        vectors = builder.bitcast(args[0], doubles.as_pointer())
        olds, news = broadcast(args[2]), broadcast(args[3])
        before = cgutils.alloca_once_value(builder, doubles([-np.inf] * LANES))
        tally = cgutils.alloca_once_value(builder, integers(None))
        with cgutils.for_range(builder, args[1]) as loop:
            here = builder.gep(vectors, [loop.index])
            values = builder.load(here, align=8)
            following = builder.load(builder.gep(here, [loop.index.type(1)]), align=8)
            shifted = shuffled(values, following, range(1, LANES + 1))
            kept = builder.select(compare("<", values, olds), values, shifted)
            earlier = shuffled(builder.load(before), kept, range(LANES - 1, 2 * LANES - 1))
            lower = builder.select(compare("<", kept, news), kept, news)
            result = builder.select(compare(">", earlier, lower), earlier, lower)
            builder.store(result, here, align=8)
            builder.store(kept, before)
            below, not_above = (
                builder.zext(compare(sign, result, news), integers) for sign in ("<", "<=")
            )
            builder.store(builder.add(builder.load(tally), builder.add(below, not_above)), tally)
        total = builder.load(tally)
        for half in (4, 2, 1):
            total = builder.add(total, shuffled(total, total, (j ^ half for j in range(LANES))))
        return builder.extract_element(total, ir.IntType(32)(0))

    return types.int64(ordered, types.intp, types.float64, types.float64), generate


@kernel
def _shift(ordered: Pointer, n: int, old: float, new: float) -> int:
    """The same by binary search, which moves only the values between the two."""
    at_old = below = up_to = zero = n - n
    n += 1  # the spare infinity ends each search
    while n > 1:
        half = n >> 1
        at_old += pick(ordered[at_old + half - 1] < old, half, zero)
        below += pick(ordered[below + half - 1] < new, half, zero)
        up_to += pick(ordered[up_to + half - 1] <= new, half, zero)
        n -= half
    if old < new:
        move(after(ordered, at_old), after(ordered, at_old + 1), below - 1 - at_old)
        ordered[below - 1] = new
        return below - 1 + up_to
    if new < old:
        move(after(ordered, up_to + 1), after(ordered, up_to), at_old - up_to)
        ordered[up_to] = new
    return below + up_to + (new < old)


@kernel
def window_order(
    runs: np.ndarray, states: Pointer, size: int, n: int, least: float, x: Pointer,
    ranks: Pointer, n_quantiles: int, shares: Pointer, work: Pointer, targets: Pointer,
) -> None:  # fmt: skip
    """Quantile k, of `shares[k]`, goes to the register `targets[k]` of `work`."""
    n_vectors = (n + LANES - 1) // LANES
    for run in range(len(runs)):
        state = after(states, runs[run, 2] * size)
        place, count, ring = int(state[0]), int(state[1]), after(state, 2)
        ordered = after(state, size - LANES * (n_vectors + 1))
        for i in range(runs[run, 0], runs[run, 1]):
            old, new = ring[place], x[i] if is_known(x[i]) else np.inf
            ring[place] = new
            place = place + 1 if place + 1 < n else 0
            count += int(new < np.inf) - int(old < np.inf)
            if n < _SEARCH_FROM:
                twice = _sweep(ordered, n_vectors, old, new)
            else:
                twice = _shift(ordered, n, old, new)
            mask = 1.0 if count >= least else np.nan
            ranks[i] = (twice + 1) * mask / (2 * count) if new < np.inf else np.nan
            for k in range(n_quantiles):
                exact = shares[k] * max(count - 1, 0)
                below = int(exact)
                low, high = ordered[below], ordered[below + int(exact > below)]
                work[targets[k] + i] = (low + (high - low) * (exact - below)) * mask
        state[0], state[1] = place, count
