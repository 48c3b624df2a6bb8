"""A lowered program with its own state and workspace."""

from __future__ import annotations

import copy
import zlib
from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from .calls import Block, Call
from .dense import TILE_ROWS
from .errors import NextrowError
from .interpreter import BLOCK_ROWS, execute
from .lowering import Tables, aligned_copy, aligned_zeros
from .panel import TIME
from .program import CALLS
from .symbols import Symbols

_CHUNK_ROWS, _MOST_CELLS = 40 * BLOCK_ROWS, 1 << 23
_NO_KEYS = np.zeros((0, 3), np.int64)


class Machine:
    """Runs one program over rows in time order. One thread at a time may use it.

    Rows of batches come with their `time` and `symbol`, and a call takes whole time steps.
    """

    def __init__(self, tables: Tables) -> None:
        self.d_in, self.d_out = tables.d_in, tables.d_out
        self.state = aligned_copy(tables.first_state)
        self._symbols = Symbols(tables.first_symbol_state)
        self._row_shapes = [(self.d_in,), (1, self.d_in)]
        self._calls = [CALLS[node.op](d_in, **node.parameters) for node, d_in in tables.calls]
        self.use(tables)

    def use(self, tables: Tables) -> None:
        """Go on with tables that have the same state and calls, and may differ in weights."""
        self._tables = tables
        self._memory = (
            *tables.constants,
            self.state,
            aligned_zeros(tables.n_scratch, np.float64),
            np.zeros(tables.n_cursors, np.uint32),
        )
        self._work = aligned_zeros(BLOCK_ROWS * tables.stride, np.float32)
        rows, self._day = np.zeros((1, self.d_in)), np.zeros(1)
        outputs = np.zeros((1, self.d_out), np.float32)
        self._row, self._output = rows[0], outputs[0]
        memory = (*self._memory, self._work, tables.stride, self._symbols.states)
        one_row = (*memory, rows, self._day, _NO_KEYS, outputs)
        # A table with calls notes where to go on, so each machine needs its own.
        routes = *tables.routes, tables.observe_past, tables.observe
        self._routes = [table.copy() if self._calls else table for table in routes]
        self._one_row = [(table, *one_row) for table in self._routes]
        # Compile now, on no rows, so that the first answer is as quick as the rest.
        execute(tables.observe, *memory, rows[:0], self._day, _NO_KEYS, outputs)
        # The types never change, so each row can skip numba's search for them.
        self._execute = execute.get_overload(execute.signatures[0])
        if self._calls:
            self._execute = partial(_execute_with_calls, self._execute, self._calls)

    def memory(self) -> dict[str, Any]:
        """All that it remembers of the rows so far. It is no copy, and changes with the next."""
        calls = {name: call.state for name, call in self._stateful_calls().items()}
        return {"state": self.state, "symbols": self._symbols, "calls": calls}

    def recall(self, memory: dict[str, Any]) -> None:
        """Go on from the `memory` of a machine with the same transforms."""
        # Corrections come last in the state, and differ with the members that are served.
        n_shared = min(self._tables.corrections.values(), default=len(self.state))
        self.state[:n_shared] = memory["state"][:n_shared]
        self._symbols.states[0] = memory["symbols"].states[0]
        if memory["symbols"].any_seen:
            self._symbols = copy.deepcopy(memory["symbols"])
        for name, call in self._stateful_calls().items():
            if name in memory["calls"]:
                call.state = copy.deepcopy(memory["calls"][name])

    def _stateful_calls(self) -> dict[Any, Call]:
        """By what each node holds, since its number changes with the members that are served."""
        calls: dict[Any, Call] = {}
        n_alike: Counter[Any] = Counter()
        for (node, _), call in zip(self._tables.calls, self._calls):
            if call.is_stateful:
                sums = [zlib.crc32(array.tobytes()) for array in node.arrays.values()]
                content = (node.op, *node.settings.values(), *sums)
                n_alike[content] += 1
                calls[content, n_alike[content]] = call
        return calls

    def answer_one(self, row: Any, day: float = 0, route: int = 0) -> np.ndarray:
        """Run one row. The result is a buffer that the next call overwrites."""
        row = np.asarray(row)
        if row.shape not in self._row_shapes:
            raise NextrowError(f"expected a row of {self.d_in} values, got shape {row.shape}")
        if self._tables.needs_keys:
            raise _keys_needed()
        self._row[:] = row
        self._day[0] = day
        if self._execute(*self._one_row[route]) >= 0:
            raise _step_failure(day)
        return self._output

    def observe_one(self, row: Any, day: float) -> None:
        """Update the state with a row that needs no answer."""
        self.answer_one(row, day, -1)

    def answer(
        self, rows: Any, days: Any = None, time: Any = None, symbol: Any = None
    ) -> np.ndarray:
        """Run (n, d_in) rows, with the same results as one row, or one time step, at a time."""
        return self._run(self._routes[0], self.d_out, rows, days, time, symbol)

    def observe(
        self, rows: Any, days: Any, time: Any = None, symbol: Any = None, is_past: bool = False
    ) -> None:
        """Update the state with rows that need no answer; if `is_past`, what outlasts a day."""
        self._run(self._routes[-1 - is_past], 0, rows, days, time, symbol)

    @property
    def reads_labels(self) -> bool:
        return bool(self._tables.label_columns) or any(call.reads_labels for call in self._calls)

    def show_labels(self, time: Any, symbol: Any, labels: np.ndarray) -> None:
        """Give the (n, n_labels) labels that have just been revealed."""
        columns = self._tables.label_columns
        if columns is not None:
            self._symbols.show_labels(columns, time, symbol, labels)
        for call in self._calls:
            if call.reads_labels:
                call.show_labels(self._symbols.keys(time, symbol), labels)

    def _run(
        self, instructions: np.ndarray, d_out: int, rows: Any, days: Any, time: Any, symbol: Any
    ) -> np.ndarray:
        rows, stride = np.asarray(rows), self._tables.stride
        if rows.ndim != 2 or rows.shape[1] != self.d_in:
            raise NextrowError(f"expected rows of {self.d_in} values, got shape {rows.shape}")
        days = np.zeros(len(rows)) if days is None else np.array(days, np.float64)
        if days.shape != (len(rows),):
            raise NextrowError(f"there are {len(rows)} rows, but the days have shape {days.shape}")
        if symbol is None and self._tables.needs_keys:
            raise _keys_needed()
        if symbol is not None and np.shape(symbol) != days.shape:
            raise NextrowError(f"there are {len(rows)} rows, but {np.size(symbol)} symbols")
        keys = _NO_KEYS if symbol is None else self._symbols.keys(time, symbol)
        outputs = np.empty((len(rows), d_out), np.float32)
        wanted = max([call.least_rows for call in self._calls], default=0)
        for part in _chunks(days, keys, max(min(wanted, _MOST_CELLS // stride), _CHUNK_ROWS)):
            # A copy is always writable and in C order, so the one compiled signature fits.
            chunk = np.array(rows[part], np.float64, order="C")
            n_held = len(chunk) + TILE_ROWS if len(keys) or self._calls else 0
            if len(self._work) < n_held * stride:
                self._work = aligned_zeros(2 * len(chunk) * stride, np.float32)
            memory = (*self._memory, self._work, stride, self._symbols.states)
            failed = self._execute(
                instructions, *memory, chunk, days[part], keys[part], outputs[part]
            )
            if failed >= 0:
                raise _step_failure(days[part][failed])
        return outputs


def _execute_with_calls(kernel: Any, calls: list[Call], table: np.ndarray, *arguments: Any) -> int:
    """Run the kernel from one call to the next."""
    work, stride, _, rows, days, keys, _ = arguments[-7:]
    values = work[: len(rows) * stride].reshape(-1, stride)
    table[0, 5] = 1
    while True:
        result = kernel(table, *arguments)
        if result >= -1:
            return int(result)
        _, target, d_out, source, d_in, number = table[-2 - result, :6].tolist()
        block = Block(values[:, source : source + d_in], rows, days, keys)
        values[:, target : target + d_out] = calls[number](block)
        table[0, 5] = -1 - result


def _chunks(days: np.ndarray, keys: np.ndarray, n_rows: int) -> list[slice]:
    """Parts that bound the memory of a call, and never cut a time step."""
    starts = list(range(0, len(days), n_rows))
    if len(keys) > n_rows:
        steps = np.flatnonzero(
            np.append(True, (np.diff(days) != 0) | (np.diff(keys[:, TIME]) != 0))
        )
        starts = np.unique(steps[np.searchsorted(steps, starts, "right") - 1]).tolist()
    return list(map(slice, starts, [*starts[1:], len(days)]))


def _keys_needed() -> NextrowError:
    return NextrowError("these transforms work on batches, and need each row's time and symbol")


def _step_failure(day: float) -> NextrowError:
    return NextrowError(
        f"your own step raised an error on a row of day {day:.0f}; does it index past the end of "
        "row, state or out?"
    )
