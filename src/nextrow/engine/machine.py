"""A lowered program with its own state and workspace."""

from __future__ import annotations

from typing import Any

import numpy as np

from .dense import TILE_ROWS
from .errors import NextrowError
from .interpreter import execute
from .lowering import Tables, aligned_copy, aligned_zeros

# Enough rows to share each read of the weights, and few enough to stay in the L2 cache.
_BLOCK_ROWS = 8 * TILE_ROWS
_CHUNK_ROWS = 40 * _BLOCK_ROWS


class Machine:
    """Runs one program over rows in time order. One thread at a time may use it."""

    def __init__(self, tables: Tables) -> None:
        self.d_in, self.d_out = tables.d_in, tables.d_out
        self.state = aligned_copy(tables.first_state)
        self._tables, self._row_shapes = tables, [(self.d_in,), (1, self.d_in)]
        self._memory = (
            *tables.constants,
            self.state,
            np.zeros(tables.n_scratch),
            np.zeros(tables.n_cursors, np.uint32),
            aligned_zeros(_BLOCK_ROWS * tables.stride, np.float32),
            tables.stride,
        )
        rows, self._day = np.zeros((1, self.d_in)), np.zeros(1)
        outputs = np.zeros((1, self.d_out), np.float32)
        self._row, self._output = rows[0], outputs[0]
        one_row = (*self._memory, rows, self._day, outputs)
        self._calls = [(table, *one_row) for table in (*tables.routes, tables.observe)]
        # Compile now, on no rows, so that the first answer is as quick as the rest.
        execute(tables.observe, *self._memory, rows[:0], self._day, outputs)
        # The types never change, so each row can skip numba's search for them.
        self._execute = execute.get_overload(execute.signatures[0])

    def answer_one(self, row: Any, day: float = 0, route: int = 0) -> np.ndarray:
        """Run one row. The result is a buffer that the next call overwrites."""
        row = np.asarray(row)
        if row.shape not in self._row_shapes:
            raise NextrowError(f"expected a row of {self.d_in} values, got shape {row.shape}")
        self._row[:] = row
        self._day[0] = day
        if self._execute(*self._calls[route]) >= 0:
            raise _step_failure(day)
        return self._output

    def observe_one(self, row: Any, day: float) -> None:
        """Update the state with a row that needs no answer."""
        self.answer_one(row, day, -1)

    def answer(self, rows: Any, days: Any = None) -> np.ndarray:
        """Run (n, d_in) rows, with the same results as one at a time."""
        return self._run(self._tables.routes[0], rows, days, self.d_out)

    def observe(self, rows: Any, days: Any) -> None:
        """Update the state with rows that need no answer."""
        self._run(self._tables.observe, rows, days, 0)

    def _run(self, instructions: np.ndarray, rows: Any, days: Any, d_out: int) -> np.ndarray:
        rows = np.asarray(rows)
        if rows.ndim != 2 or rows.shape[1] != self.d_in:
            raise NextrowError(f"expected rows of {self.d_in} values, got shape {rows.shape}")
        days = np.zeros(len(rows)) if days is None else np.array(days, np.float64)
        if days.shape != (len(rows),):
            raise NextrowError(f"there are {len(rows)} rows, but the days have shape {days.shape}")
        outputs = np.empty((len(rows), d_out), np.float32)
        for start in range(0, len(rows), _CHUNK_ROWS):
            part = slice(start, start + _CHUNK_ROWS)
            # A copy is always writable and in C order, so the one compiled signature fits.
            chunk = np.array(rows[part], np.float64, order="C")
            failed = execute(instructions, *self._memory, chunk, days[part], outputs[part])
            if failed >= 0:
                raise _step_failure(days[part][failed])
        return outputs


def _step_failure(day: float) -> NextrowError:
    return NextrowError(
        f"your own step raised an error on a row of day {day:.0f}; does it index past the end of "
        "row, state or out?"
    )
