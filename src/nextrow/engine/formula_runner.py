"""Compiled formulas with their own state and workspace."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple, Sequence

import numpy as np

from . import formula_kernel as codes
from .errors import NextrowError
from .formula_graph import FormulaPlan, round_up
from .formula_memory import FormulaMemory, aligned_doubles

_NONE = np.zeros(0, np.int64)
# A block should hold several rows of each symbol, so that its state is fetched once for them all,
# and yet its registers should stay in the cache.
_ROWS_A_SYMBOL, _LEAST_BLOCK, _MOST_BLOCK = 72, 1024, 65_536
_MOST_CELLS = 1 << 22


class Columns(NamedTuple):
    """Where the kernel finds float32 or float64 columns. The arrays must outlive its use.

    Each line of `layout` is a column's bytes from `address`, the values from one of its rows to
    the next, and the bytes of one value.
    """

    layout: np.ndarray
    address: int

    @classmethod
    def of_matrix(cls, matrix: np.ndarray) -> Columns:
        return cls(_layout(matrix.shape[1], *matrix.strides, matrix.itemsize), matrix.ctypes.data)

    @classmethod
    def of_arrays(cls, arrays: Sequence[np.ndarray]) -> Columns:
        lines = [(a.ctypes.data, a.strides[0] // a.itemsize, a.itemsize) for a in arrays]
        return cls(np.array(lines, np.int64).reshape(-1, 3), 0)


@lru_cache(maxsize=256)
def _layout(width: int, down: int, across: int, size: int) -> np.ndarray:
    return np.array([(j * across, down // size, size) for j in range(width)], np.int64).reshape(
        -1, 3
    )


class FormulaRunner:
    """Runs a plan over rows in time order, in whole steps. One thread at a time may use it.

    Examples
    --------
    >>> from nextrow.engine.formula_parser import compile_formulas
    >>> runner = FormulaRunner(compile_formulas({"move": "delta(x) - cs_mean(delta(x))"}, ["x"]))
    >>> _ = runner.run([[10.0], [20.0]], days=0, times=0, slots=[0, 1])
    >>> runner.run([[13.0], [21.0]], days=0, times=1, slots=[0, 1]).ravel()
    array([ 1., -1.], dtype=float32)
    """

    def __init__(self, plan: FormulaPlan) -> None:
        self.plan, self.memory = plan, FormulaMemory(plan)
        self._tallies = _NONE
        self._make_workspace(1)
        # Compile now, on no rows, so that the first answer is as quick as the rest.
        self.run(np.zeros((0, plan.n_inputs)))

    def run(
        self, rows: Any, days: Any = 0, times: Any = 0, slots: Any = 0, dtype: Any = np.float32
    ) -> np.ndarray:
        """The (n, n_outputs) values of (n, n_inputs) rows.

        A slot is a small whole number that stands for the row's symbol. Each key may be one number.
        """
        rows = np.asarray(rows)
        if rows.dtype.char not in "fd" or not (rows.flags.aligned and rows.dtype.isnative):
            rows = rows.astype(np.float64)
        if rows.ndim != 2 or rows.shape[1] != self.plan.n_inputs:
            raise NextrowError(f"expected rows of {self.plan.n_inputs} values, got {rows.shape}")
        keys = np.empty((3, len(rows)), np.int64)
        keys[0], keys[1], keys[2] = days, times, slots
        out = np.empty((len(rows), len(self.plan.names)), dtype)
        self.fill(Columns.of_matrix(rows), Columns.of_matrix(out), keys[0], keys[1], keys[2])
        return out

    def fill(
        self,
        inputs: Columns,
        outputs: Columns,
        days: np.ndarray,
        times: np.ndarray,
        slots: np.ndarray,
        order: np.ndarray = _NONE,
    ) -> None:
        """Write the outputs of rows, which `order` may pick from the columns.

        The keys are contiguous int64 arrays. Those that the plan does not need may be empty.
        """
        plan, memory, n_rows, start = self.plan, self.memory, len(slots), 0
        # As unsigned numbers, slots below zero are too many for any memory.
        memory.make_room(int(slots.view(np.uint64).max()) + 1 if n_rows else 0)
        cells = memory.cells(times, slots) if len(plan.first_time_state) else _NONE
        if len(self._tallies) != memory.n_slots:
            self._tallies = np.zeros(memory.n_slots, np.int64)
        most = min(_MOST_BLOCK, _MOST_CELLS // plan.n_registers)
        block = max(min(_ROWS_A_SYMBOL * len(self._tallies), most), _LEAST_BLOCK)
        n_wanted = min(n_rows, block + len(self._tallies))
        while True:
            if n_wanted > len(self._runs):
                self._make_workspace(n_wanted + n_wanted // 8)
            start = codes.run_formulas(
                self._instructions, plan.numbers, self._workspace, self._runs, self._tallies,
                memory.arrays["symbols"], memory.arrays["at_times"], *inputs, *outputs,
                order, slots, cells, days, times, start, block, plan.needs_steps,
            )  # fmt: skip
            if start == n_rows:
                return
            n_wanted = 2 * len(self._runs)

    def _make_workspace(self, n_rows: int) -> None:
        stride = round_up(n_rows + codes.SPARE_ROWS)
        self._workspace = aligned_doubles(self.plan.n_registers * stride).reshape(-1, stride)
        self._runs = np.zeros((stride - codes.SPARE_ROWS, 3), np.int64)
        self._instructions = self.plan.instructions.copy()
        self._instructions[:, codes.SOURCES :] *= stride
