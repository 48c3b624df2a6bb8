"""Lay a program's arrays out in the pools that the kernel reads, and find its operands."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np

from . import interpreter as codes
from .activations import ACTIVATIONS
from .attention import attention_scratch, run_attention
from .blend import n_trimmed
from .block_kernels import address_of
from .cells import CELLS
from .dense import pack_dense
from .errors import NextrowError
from .fill import new_fill_state
from .forest import forest_scratch, pack_forest
from .guarded_dense import pack_guarded_dense
from .history import new_busy_state
from .integer_dense import integer_dense_scratch, pack_integer_dense
from .panel import new_rolling_state
from .program import BINARY_OPS, CALLS, INPUT, Node, Program
from .recurrent import recurrent_scratch, run_recurrent
from .schedule import Route, schedule
from .user_step import compile_step

_CACHE_LINE = 64
_PLAIN_CODES = {
    **dict(zip(BINARY_OPS, range(codes.ADD, codes.ADD + len(BINARY_OPS)))),
    "input": codes.LOAD,
    "concat": codes.COPY,
    "select": codes.SELECT,
    "softmax": codes.SOFTMAX,
    "ids": codes.IDS,
}


def aligned_zeros(size: int, dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    n_bytes = size * np.dtype(dtype).itemsize
    raw = np.zeros(n_bytes + _CACHE_LINE, np.uint8)
    skip = -raw.ctypes.data % _CACHE_LINE
    return raw[skip : skip + n_bytes].view(dtype)


def aligned_copy(values: np.ndarray) -> np.ndarray:
    copy = aligned_zeros(len(values), values.dtype)
    copy[:] = values
    return copy


class _Pool:
    """Arrays of one type laid end to end, each starting on a cache line."""

    def __init__(self, dtype: Any) -> None:
        self._dtype = np.dtype(dtype)
        self._parts: list[tuple[int, np.ndarray]] = []
        self._size = 0

    def put(self, values: Any) -> int:
        start, line, values = self._size, _CACHE_LINE // self._dtype.itemsize, np.ravel(values)
        self._parts.append((start, values))
        self._size += -(-len(values) // line) * line
        return start

    def finish(self) -> np.ndarray:
        pool = aligned_zeros(self._size, self._dtype)
        while self._parts:
            start, values = self._parts.pop()
            pool[start : start + len(values)] = values
        return pool


class Tables:
    """A lowered program. Nothing here changes while it runs, so machines may share it.

    Attributes
    ----------
    routes : list of instruction tables
        One for each `Route` asked for; by default, one to the program's output.
    observe, observe_past : instruction tables
        All that a row needs to keep the state current; and only the state that outlasts its day.
    corrections : dict
        For the number of each `correction` node, where its weights are in the state.
    calls : list
        Each node that Python runs, with the width of its input.
    label_columns : slice or None
        Where a symbol's state keeps the previous day's labels, if any node reads them.
    """

    def __init__(self, program: Program, routes: Sequence[Route] = ()) -> None:
        routes = routes or [Route(program.output)]
        self.d_in, self.d_out = program.d_in, program.nodes[routes[0].output].width
        self.n_scratch = self.n_cursors = 0
        self._floats, self._shorts = _Pool(np.float32), _Pool(np.int16)
        self._integers, self._doubles = _Pool(np.uint32), _Pool(np.float64)
        self._state, self._symbol_state = _Pool(np.float64), _Pool(np.float64)
        self.label_columns: slice | None = None
        self.calls: list[tuple[Node, int]] = []

        stateful = [n for n, node in enumerate(program.nodes) if node.is_stateful]
        needed = program.ancestors([INPUT, *stateful, *(route.output for route in routes)])
        # A recurrent node runs only if a route needs it, but has its place in the state either way,
        # so that the state fits whichever members are served.
        recurrent = {
            n: self._symbol_state.put(np.zeros(1 + node.width))
            for n, node in enumerate(program.nodes)
            if node.op == "recurrent"
        }
        stateful += [n for n in recurrent if n in needed]
        operands = {
            n: self._recurrent_operands(program.nodes[n], recurrent[n])
            if n in recurrent
            else self._operands(program.nodes[n], program)
            for n in sorted(needed)
        }
        ops = {n: program.nodes[n].op for n in needed}
        self.needs_keys = any(program.nodes[n].needs_keys for n in needed)
        self.corrections = {n: operands[n][1] for n, op in ops.items() if op == "correction"}
        lowered = [schedule(program, operands, stateful, route) for route in (None, *routes)]
        self.observe, *self.routes = (instructions for instructions, _ in lowered)
        lasting = [n for n in stateful if not program.nodes[n].settings.get("restarts")]
        past = lowered[0] if lasting == stateful else schedule(program, operands, lasting, None)
        self.observe_past, self.stride = past[0], max(stride for _, stride in (past, *lowered))
        pools = (self._floats, self._shorts, self._integers, self._doubles)
        self.constants = tuple(pool.finish() for pool in pools)
        self.first_state = self._state.finish()
        self.first_symbol_state = self._symbol_state.finish()

    def _operands(self, node: Node, program: Program) -> tuple[int, ...]:
        """The node's instruction code, then what the kernel needs beside its inputs."""
        op, values, floats, state = node.op, node.parameters, self._floats.put, self._state.put
        if op in _PLAIN_CODES:
            return (_PLAIN_CODES[op],)
        d_in = program.nodes[node.inputs[0]].width
        if op in CALLS:
            self.calls.append((node, d_in))
            return codes.CALL, len(self.calls) - 1
        if op == "integer_dense":
            panels, terms = pack_integer_dense(**values)
            self._need_scratch(*integer_dense_scratch(d_in))
            return codes.INTEGER_DENSE, self._shorts.put(panels), floats(terms)
        if op == "dense":
            panels, terms = pack_dense(**values)
            if values["int16"]:
                return codes.DENSE_INT16, self._shorts.put(panels), floats(terms)
            return codes.DENSE, floats(panels), floats(terms)
        if op == "forest":
            integers, doubles = pack_forest(values, d_in)
            self._need_scratch(*forest_scratch(values, d_in))
            code = codes.FOREST_ON_INPUT if node.inputs == (INPUT,) else codes.FOREST
            return code, self._integers.put(integers), self._doubles.put(doubles)
        if op == "middle_mean":
            n_members = values["n_members"]
            self.n_scratch = max(self.n_scratch, n_members)
            return codes.BLEND, n_members, n_trimmed(n_members, values["keep"])
        if op == "activation":
            return codes.ACTIVATE, ACTIVATIONS.index(values["kind"]), floats(values["alpha"])
        if op == "affine":
            return codes.AFFINE, floats(values["scale"]), floats(values["shift"])
        if op == "clip":
            return codes.CLIP, floats(values["low"]), floats(values["high"])
        if op == "constant":
            return codes.CONSTANT, floats(values["values"])
        if op == "take":
            return codes.TAKE, self._integers.put(values["columns"])
        if op == "layer_norm":
            return codes.LAYER_NORM, self._doubles.put(values["epsilon"])
        if op == "guarded_dense":
            shorts, exact = pack_guarded_dense(**values)
            return codes.GUARDED_DENSE, self._shorts.put(shorts), floats(exact)
        if op == "bucket":
            return codes.BUCKET, floats(values["edges"]), values["edges"].shape[1]
        if op == "interpolate":
            knots = values["knots"]
            return codes.INTERPOLATE, floats(knots), floats(values["heights"]), knots.shape[1]
        if op == "embed":
            return (codes.EMBED, floats(values["table"]), *values["table"].shape)
        if op == "past_day_mean":
            return codes.FILL, state(new_fill_state(d_in, **values))
        if op == "busy_day":
            return codes.BUSY, state(new_busy_state(**values))
        if op == "user_step":
            by_symbol = values.pop("by_symbol")
            place = (self._symbol_state.put if by_symbol else state)(np.zeros(values["n_state"]))
            return codes.USER_STEP, place, compile_step(d_in=d_in, **values).address, by_symbol
        if op == "attention":
            d_head = node.width // values["n_heads"]
            self.n_scratch = max(self.n_scratch, attention_scratch(d_head))
            settings = self._integers.put([node.width, d_head])
            return codes.BLOCK_KERNEL, address_of(run_attention), settings
        if op == "step_mean":
            self.n_scratch = max(self.n_scratch, 2 * d_in)
            return (codes.STEP_MEAN,)
        if op == "correction":
            return codes.CORRECT, state(np.zeros(d_in))
        return self._symbol_operands(node, d_in)

    def _recurrent_operands(self, node: Node, place: int) -> tuple[int, ...]:
        cell, n = CELLS.index(node.settings["cell"]), node.arrays["weight"].shape[1]
        self.n_scratch = max(self.n_scratch, recurrent_scratch(cell, n))
        packed = map(self._floats.put, pack_dense(int16=False, **node.arrays))
        settings = self._integers.put([cell, n, node.settings["restarts"], *packed, place])
        return codes.BLOCK_KERNEL, address_of(run_recurrent), settings

    def _need_scratch(self, n_doubles: int, n_integers: int) -> None:
        self.n_scratch = max(self.n_scratch, n_doubles)
        self.n_cursors = max(self.n_cursors, n_integers)

    def _symbol_operands(self, node: Node, d_in: int) -> tuple[int, ...]:
        """For the nodes whose state is kept apart for each symbol."""
        state = self._symbol_state.put
        if node.op == "rolling":
            window = node.settings["window"]
            return codes.ROLLING, state(new_rolling_state(d_in, window)), window
        if node.op == "past_labels":
            if self.label_columns is None:
                start = state([np.nan] * node.width)
                self.label_columns = slice(start, start + node.width)
            if self.label_columns.stop - self.label_columns.start != node.width:
                raise NextrowError("the members disagree on the number of labels")
            return codes.PAST_LABELS, self.label_columns.start
        code = {"forward_fill": codes.FORWARD_FILL, "lag": codes.LAG}[node.op]
        return code, state([np.nan] * d_in)
