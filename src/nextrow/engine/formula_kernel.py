"""The table-driven kernel that runs all formulas. It is compiled once, when they are first used.

It takes a block of whole time steps, and runs each instruction over all of the block's rows. A
register holds a value for each row, with a symbol's rows side by side. So arithmetic runs on
vectors, and a window keeps its sums in the CPU along a symbol's rows. Where a block ends changes
no result, and so one step at a time gives bit for bit what a whole table gives.
"""

from __future__ import annotations

import numpy as np

from . import formula_groups as groups
from . import formula_history as history
from . import formula_windows as windows
from .formula_columns import load, store
from .formula_order import MOST_QUANTILES, window_order
from .formula_rows import N_ROW_CODES, calculate
from .jit import entry_kernel, kernel
from .pointers import Pointer, after, as_integers, start_of

(
    CONSTANT, LOAD, STORE, DAY, TIME, STEPS, SPLIT, MOMENTS, RANKS, LAG_AT_TIME, RECALL_AT_TIME,
    LAG, SUM, VARIANCE, PAIR, EXTREME, ORDER, EWM, LAST, COUNT_ROWS, DAY_SO_FAR,
) = range(N_ROW_CODES, N_ROW_CODES + 21)  # fmt: skip

# A line of instructions: the code, a whole number such as the window, the place and the size of a
# state, then the places of registers. Its numbers that are not whole are in a line of their own.
N_SOURCES, N_TARGETS, N_NUMBERS = 4, 1 + MOST_QUANTILES, 1 + MOST_QUANTILES
CODE, WHOLE, STATE, SIZE, SOURCES = range(5)
TARGETS = SOURCES + N_SOURCES
LINE_LENGTH = TARGETS + N_TARGETS

# The first registers are the kernel's own. Results that nothing reads go to the last of these.
_PLACES, _TABLE_ROWS, _CELLS, _SCRATCH = range(4)
UNREAD = _SCRATCH + groups.N_SCRATCH
SPARE_ROWS = 8


@kernel
def _step_end(days: np.ndarray, times: np.ndarray, row: int) -> int:
    end = row + 1
    while end < len(times) and times[end] == times[row] and days[end] == days[row]:
        end += 1
    return end


@kernel
def _arrange(slots: Pointer, n: int, tallies: Pointer, runs: np.ndarray, places: Pointer) -> int:
    """Give each row a place beside its symbol's others, and count the symbols."""
    n_runs = place = 0
    for i in range(n):
        if tallies[slots[i]] == 0:
            runs[n_runs, 2] = slots[i]
            n_runs += 1
        tallies[slots[i]] += 1
    for run in range(n_runs):
        count, tallies[runs[run, 2]] = tallies[runs[run, 2]], place
        runs[run, 0], runs[run, 1] = place, place + count
        place += count
    for i in range(n):
        places[i] = tallies[slots[i]]
        tallies[slots[i]] += 1
    for run in range(n_runs):
        tallies[runs[run, 2]] = 0
    return n_runs


@entry_kernel
def run_formulas(
    instructions: np.ndarray, numbers: np.ndarray, workspace: np.ndarray, all_runs: np.ndarray,
    tallies: np.ndarray, symbol_states: np.ndarray, time_states: np.ndarray,
    inputs: np.ndarray, input_address: int, outputs: np.ndarray, output_address: int,
    order: np.ndarray, slots: np.ndarray, cells: np.ndarray, days: np.ndarray, times: np.ndarray,
    start: int, block_rows: int, whole_steps: bool,
) -> int:  # fmt: skip
    """Run from row `start`, and return the row reached: short of the end if a step does not fit.

    The keys are in time order, and `order` gives each one's row in the table, unless it is empty.
    A row's cell is where its symbol and time of day have their state.
    """
    work, stride = start_of(workspace), workspace.shape[1]
    places, rows = as_integers(work), as_integers(after(work, _TABLE_ROWS * stride))
    own_cells, scratch = as_integers(after(work, _CELLS * stride)), after(work, _SCRATCH * stride)
    while start < len(slots):
        end = min(start + block_rows, len(slots))
        end = _step_end(days, times, end - 1) if whole_steps else end
        n = end - start
        if n > stride - SPARE_ROWS:
            break
        n_runs = _arrange(after(start_of(slots), start), n, start_of(tallies), all_runs, places)
        runs = all_runs[:n_runs]
        is_straight = is_in_place = True
        for i in range(n):
            rows[i] = order[start + i] if len(order) else start + i
            is_straight &= rows[i] == rows[0] + i
            is_in_place &= places[i] == i
        block = (n, rows, places, is_straight, is_in_place)
        for i in range(n if len(cells) else 0):
            own_cells[places[i]] = cells[start + i]

        for step in range(len(instructions)):
            line = after(start_of(instructions), step * LINE_LENGTH)
            code, whole, size = line[CODE], line[WHOLE], line[SIZE]
            x, y = after(work, line[SOURCES]), after(work, line[SOURCES + 1])
            z, out = after(work, line[SOURCES + 2]), after(work, line[TARGETS])
            if code < N_ROW_CODES:
                calculate(code, n, x, y, z, out)
                continue
            if code == STORE:
                store(after(start_of(outputs), 3 * whole), output_address, block, x, scratch)
                continue
            if code == LOAD:
                load(after(start_of(inputs), 3 * whole), input_address, block, out)
                continue
            number = after(start_of(numbers), step * N_NUMBERS)
            first, second = number[0], number[1]
            out_1, out_2 = after(work, line[TARGETS + 1]), after(work, line[TARGETS + 2])
            states = after(start_of(symbol_states), line[STATE] * len(tallies))
            at_times = after(start_of(time_states), line[STATE])
            if code == CONSTANT:
                for i in range(n):
                    out[i] = first
            elif code == SUM:
                windows.window_sum(runs, states, size, whole, first, x, out, out_1)
            elif code == LAG:
                history.lag(runs, states, size, whole, x, out)
            elif code == VARIANCE:
                windows.window_variance(runs, states, size, whole, first, second, x, out)
            elif code == PAIR:
                counts = after(work, line[TARGETS + 3])
                windows.window_pair(
                    runs, states, size, whole, first, x, y, out, out_1, out_2, counts
                )
            elif code == EXTREME:
                windows.window_extreme(runs, states, size, whole, first, second, x, out, out_1)
            elif code == ORDER:
                shares, targets, k = after(number, 1), after(line, TARGETS + 1), 0
                while k < MOST_QUANTILES and shares[k] >= 0:
                    k += 1
                window_order(runs, states, size, whole, first, x, out, k, shares, work, targets)
            elif code == EWM:
                history.exponential_mean(runs, states, size, first, x, out)
            elif code == LAST:
                history.last_known(runs, states, size, x, out)
            elif code == COUNT_ROWS:
                history.count_rows(runs, states, size, first, out)
            elif code == DAY_SO_FAR:
                history.day_so_far(runs, states, size, x, y, out, out_1, out_2)
            elif code == LAG_AT_TIME:
                history.lag_at_time(own_cells, n, at_times, whole, x, out)
            elif code == RECALL_AT_TIME:
                for i in range(n):
                    out[i] = at_times[own_cells[i]]
            elif code in (DAY, TIME):
                keys = days if code == DAY else times
                for i in range(n):
                    out[places[i]] = keys[start + i]
            elif code == STEPS:
                members, ends, n_steps = as_integers(out), as_integers(out_1), 0
                for i in range(n):
                    row = start + i
                    members[i], ends[1 + n_steps] = places[i], i + 1
                    n_steps += (
                        i + 1 == n or times[row + 1] != times[row] or days[row + 1] != days[row]
                    )
                ends[0] = n_steps
            else:
                members, ends = as_integers(x), as_integers(y)
                weights = after(work, line[SOURCES + 3])
                if code == SPLIT:
                    parts, part_ends = as_integers(out), as_integers(out_1)
                    groups.split_groups(members, ends, z, parts, part_ends, scratch, stride)
                elif code == MOMENTS:
                    groups.group_moments(members, ends, first, z, weights, out, out_1, out_2)
                else:
                    groups.group_order(members, ends, z, weights, out, out_1, scratch, stride)
        start = end
    return start
