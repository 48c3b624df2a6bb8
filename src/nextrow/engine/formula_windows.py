"""Statistics of each symbol's last `n` rows, at a cost that does not grow with `n`.

Nothing is ever taken out of a sum, so nothing drifts, and a huge value leaves no trace. A
symbol's rows are cut into laps of `n`. A window is then the *head* of this lap, which grows row
by row, and a *tail* of the lap before. When a lap ends, one backward pass turns its values into
the statistic of each of its tails, in place.

A kernel takes `runs`: for each symbol of a block, where its rows start and end in the registers,
and its slot. A symbol's state is `size` values long: a header, then the lap. It starts as zeros.
"""

from __future__ import annotations

import numpy as np

from .jit import kernel
from .pointers import Pointer, after, is_known, pick

# The values in a header, and in a line of the lap.
SUM_SHAPE, VARIANCE_SHAPE, PAIR_SHAPE, EXTREME_SHAPE = (3, 2), (6, 3), (11, 6), (4, 3)


@kernel
def window_sum(
    runs: np.ndarray, states: Pointer, size: int, n: int, least: float,
    x: Pointer, sums: Pointer, counts: Pointer,
) -> None:  # fmt: skip
    for run in range(len(runs)):
        state = after(states, runs[run, 2] * size)
        place, head_sum, head_count, lap = int(state[0]), state[1], state[2], after(state, 3)
        for i in range(runs[run, 0], runs[run, 1]):
            known, line = is_known(x[i]), after(lap, 2 * place)
            value, one = pick(known, x[i], 0.0), pick(known, 1.0, 0.0)
            head_sum, head_count = head_sum + value, head_count + one
            total, count = head_sum + line[0], head_count + line[1]
            sums[i], counts[i] = pick(count >= least, total, np.nan), count
            line[0], line[1] = value, one
            place += 1
            if place == n:
                total = count = head_sum = head_count = 0.0
                while place > 0:
                    place -= 1
                    line = after(lap, 2 * place)
                    value, one = line[0], line[1]
                    line[0], line[1] = total, count
                    total, count = total + value, count + one
        state[0], state[1], state[2] = place, head_sum, head_count


@kernel
def window_variance(
    runs: np.ndarray, states: Pointer, size: int, n: int, least: float, ddof: float,
    x: Pointer, out: Pointer,
) -> None:  # fmt: skip
    """The head is summed about its first known value, and the tails about their last.

    Both are inside the window whenever they count. So a large mean costs no precision, and a
    window of equal values gives exactly zero.
    """
    least = max(least, ddof + 1)
    for run in range(len(runs)):
        state = after(states, runs[run, 2] * size)
        place, head_n, head_x, head_xx = int(state[0]), state[1], state[2], state[3]
        origin, tail_origin, lap = state[4], state[5], after(state, 6)
        for i in range(runs[run, 0], runs[run, 1]):
            value, line = x[i], after(lap, 3 * place)
            if is_known(value):
                origin = origin if head_n > 0 else value
                dx = value - origin
                head_n, head_x, head_xx = head_n + 1, head_x + dx, head_xx + dx * dx
            shift = tail_origin - origin
            tail_x = line[1] + line[0] * shift
            count, sum_x = head_n + line[0], head_x + tail_x
            sum_xx = head_xx + line[2] + shift * (line[1] + tail_x)
            variance = (count * sum_xx - sum_x * sum_x) / (count * (count - ddof))
            out[i] = variance if count >= least else np.nan
            line[0] = value
            place += 1
            if place == n:
                count = sum_x = sum_xx = head_n = head_x = head_xx = 0.0
                while place > 0:
                    place -= 1
                    line = after(lap, 3 * place)
                    value = line[0]
                    line[0], line[1], line[2] = count, sum_x, sum_xx
                    if is_known(value):
                        origin = origin if count > 0 else value
                        dx = value - origin
                        count, sum_x, sum_xx = count + 1, sum_x + dx, sum_xx + dx * dx
                tail_origin = origin
        state[0], state[1], state[2], state[3] = place, head_n, head_x, head_xx
        state[4], state[5] = origin, tail_origin


@kernel
def window_pair(
    runs: np.ndarray, states: Pointer, size: int, n: int, least: float, x: Pointer, y: Pointer,
    out_xx: Pointer, out_yy: Pointer, out_xy: Pointer, counts: Pointer,
) -> None:  # fmt: skip
    """The variances and the covariance, each times the count squared, of rows that have both.

    It sums about origins as `window_variance` does.
    """
    for run in range(len(runs)):
        state = after(states, runs[run, 2] * size)
        place, head_n, head_x, head_y = int(state[0]), state[1], state[2], state[3]
        head_xx, head_yy, head_xy, x0, y0 = state[4], state[5], state[6], state[7], state[8]
        tail_x0, tail_y0, lap = state[9], state[10], after(state, 11)
        for i in range(runs[run, 0], runs[run, 1]):
            a, b, line = x[i], y[i], after(lap, 6 * place)
            if is_known(a + b):
                if head_n == 0:
                    x0, y0 = a, b
                dx, dy = a - x0, b - y0
                head_n, head_x, head_y = head_n + 1, head_x + dx, head_y + dy
                head_xx, head_yy, head_xy = head_xx + dx * dx, head_yy + dy * dy, head_xy + dx * dy
            dx, dy = tail_x0 - x0, tail_y0 - y0
            tail_x, tail_y = line[1] + line[0] * dx, line[2] + line[0] * dy
            count, sum_x, sum_y = head_n + line[0], head_x + tail_x, head_y + tail_y
            xx = head_xx + line[3] + dx * (line[1] + tail_x)
            yy = head_yy + line[4] + dy * (line[2] + tail_y)
            xy = head_xy + line[5] + (dx * line[2] + dy * tail_x)
            out_xx[i], out_yy[i] = count * xx - sum_x * sum_x, count * yy - sum_y * sum_y
            out_xy[i], counts[i] = count * xy - sum_x * sum_y if count >= least else np.nan, count
            line[0], line[1] = a, b
            place += 1
            if place == n:
                count = sum_x = sum_y = xx = yy = xy = 0.0
                while place > 0:
                    place -= 1
                    line = after(lap, 6 * place)
                    a, b = line[0], line[1]
                    line[0], line[1], line[2] = count, sum_x, sum_y
                    line[3], line[4], line[5] = xx, yy, xy
                    if is_known(a + b):
                        if count == 0:
                            x0, y0 = a, b
                        dx, dy = a - x0, b - y0
                        count, sum_x, sum_y = count + 1, sum_x + dx, sum_y + dy
                        xx, yy, xy = xx + dx * dx, yy + dy * dy, xy + dx * dy
                head_n = head_x = head_y = head_xx = head_yy = head_xy = 0.0
                tail_x0, tail_y0 = x0, y0
        state[0], state[1], state[2], state[3] = place, head_n, head_x, head_y
        state[4], state[5], state[6], state[7], state[8] = head_xx, head_yy, head_xy, x0, y0
        state[9], state[10] = tail_x0, tail_y0


@kernel
def window_extreme(
    runs: np.ndarray, states: Pointer, size: int, n: int, least: float, sign: float,
    x: Pointer, out: Pointer, ages: Pointer,
) -> None:  # fmt: skip
    """The largest value, or with a `sign` of -1 the smallest, and its first row's age."""
    for run in range(len(runs)):
        state = after(states, runs[run, 2] * size)
        place, head_n, head_place, lap = int(state[0]), state[1], state[2], after(state, 4)
        head = state[3] if head_n > 0 else -np.inf
        for i in range(runs[run, 0], runs[run, 1]):
            known, line, here = is_known(x[i]), after(lap, 3 * place), float(place)
            value = pick(known, sign * x[i], -np.inf)
            head_n += pick(known, 1.0, 0.0)
            head_place, head = pick(value > head, here, head_place), pick(value > head, value, head)
            tail = pick(line[0] > 0, line[1], -np.inf)
            mask = pick(head_n + line[0] >= least, 1.0, np.nan)
            out[i] = pick(head > tail, head, tail) * (sign * mask)
            ages[i] = (here - pick(head > tail, head_place, line[2])) * mask
            line[1] = value
            place += 1
            if place == n:
                head, tail, head_n, count, tail_place = -np.inf, -np.inf, 0.0, 0.0, 0.0
                while place > 0:
                    place -= 1
                    line = after(lap, 3 * place)
                    value = line[1]
                    line[0], line[1], line[2] = count, tail, tail_place
                    count += pick(value > -np.inf, 1.0, 0.0)
                    tail_place = pick(tail > value, tail_place, float(place - n))
                    tail = pick(tail > value, tail, value)
        state[0], state[1], state[2], state[3] = place, head_n, head_place, head
