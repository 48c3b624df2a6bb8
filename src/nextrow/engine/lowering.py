"""Turn a program into the instruction table and the constant pools that the kernel reads."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from . import interpreter as codes
from .activations import ACTIVATIONS
from .blend import n_trimmed
from .dense import pack_dense, padded
from .fill import new_fill_state
from .forest import forest_scratch, pack_forest
from .program import BINARY_OPS, INPUT, STATEFUL_OPS, Node, Program

_CACHE_LINE = 64
_BINARY_CODES = dict(zip(BINARY_OPS, (codes.ADD, codes.SUBTRACT, codes.MULTIPLY, codes.DIVIDE)))


def aligned_zeros(size: int, dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    n_bytes = size * np.dtype(dtype).itemsize
    raw = np.zeros(n_bytes + _CACHE_LINE, np.uint8)
    skip = -raw.ctypes.data % _CACHE_LINE
    return raw[skip : skip + n_bytes].view(dtype)


class _Pool:
    """Arrays of one type laid end to end, each starting on a cache line."""

    def __init__(self, dtype: Any) -> None:
        self._dtype = np.dtype(dtype)
        self._parts: list[tuple[int, np.ndarray]] = []
        self._size = 0

    def put(self, values: Any) -> int:
        start, line = self._size, _CACHE_LINE // self._dtype.itemsize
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

    The first `n_stateful` instructions are all that a row needs to keep the state current.
    """

    def __init__(self, program: Program) -> None:
        self.d_in, self.d_out = program.d_in, program.d_out
        self.stride = self.n_scratch = self.n_cursors = self.n_stateful = 0
        self._floats, self._shorts = _Pool(np.float32), _Pool(np.int16)
        self._integers, self._doubles = _Pool(np.uint32), _Pool(np.float64)
        self._state = _Pool(np.float64)
        self.instructions = np.array(self._schedule(program), np.int64)
        pools = (self._floats, self._shorts, self._integers, self._doubles)
        self.constants = tuple(pool.finish() for pool in pools)
        self.first_state = self._state.finish()

    def _schedule(self, program: Program) -> list[tuple[int, ...]]:
        """Order the nodes, and reuse a node's place in the workspace after its last reader."""
        nodes, needed = program.nodes, program.ancestors([program.output])
        stateful = program.ancestors([n for n in needed if nodes[n].op in STATEFUL_OPS])
        order = sorted(stateful) + sorted(needed - stateful)
        last_reader = {source: number for number in order for source in nodes[number].inputs}
        free: dict[int, list[int]] = defaultdict(list)
        places: dict[int, int] = {}
        instructions: list[tuple[int, ...]] = []
        for number in order:
            node, size = nodes[number], padded(nodes[number].width)
            if not free[size]:
                free[size].append(self.stride)
                self.stride += size
            target = places[number] = free[size].pop()
            sources = [(places[source], nodes[source].width) for source in node.inputs]
            if number == INPUT:
                instructions.append((codes.LOAD, target, node.width, 0, 0, 0, 0))
            elif node.op == "concat":
                for place, width in sources:
                    instructions.append((codes.COPY, target, width, place, width, 0, 0))
                    target += width
            else:
                code, a, b = self._operands(node, sources)
                instructions.append((code, target, node.width, *sources[0], a, b))
            for source in set(node.inputs):
                if last_reader[source] == number:
                    free[padded(nodes[source].width)].append(places[source])
            if number in stateful:
                self.n_stateful = len(instructions)
        return [*instructions, (codes.STORE, 0, 0, places[program.output], program.d_out, 0, 0)]

    def _operands(self, node: Node, sources: list[tuple[int, int]]) -> tuple[int, int, int]:
        op, values, d_in = node.op, node.parameters, sources[0][1]
        floats = self._floats.put
        if op == "dense":
            panels, terms = pack_dense(**values)
            if values["int16"]:
                return codes.DENSE_INT16, self._shorts.put(panels), floats(terms)
            return codes.DENSE, floats(panels), floats(terms)
        if op == "forest":
            integers, doubles = pack_forest(values, d_in)
            n_scratch, n_cursors = forest_scratch(values, d_in)
            self.n_scratch = max(self.n_scratch, n_scratch)
            self.n_cursors = max(self.n_cursors, n_cursors)
            code = codes.FOREST_ON_INPUT if node.inputs == (INPUT,) else codes.FOREST
            return code, self._integers.put(integers), self._doubles.put(doubles)
        if op == "middle_mean":
            n_members = values["n_members"]
            self.n_scratch = max(self.n_scratch, n_members)
            return codes.BLEND, n_members, n_trimmed(n_members, values["keep"])
        if op == "activation":
            return codes.ACTIVATE, ACTIVATIONS.index(values["kind"]), floats([values["alpha"]])
        if op == "affine":
            return codes.AFFINE, floats(values["scale"]), floats(values["shift"])
        if op == "clip":
            return codes.CLIP, floats(values["low"]), floats(values["high"])
        if op == "constant":
            return codes.CONSTANT, floats(values["values"]), 0
        if op == "take":
            return codes.TAKE, self._integers.put(values["columns"]), 0
        if op == "layer_norm":
            return codes.LAYER_NORM, self._doubles.put([values["epsilon"]]), 0
        if op == "softmax":
            return codes.SOFTMAX, 0, 0
        if op == "past_day_mean":
            return codes.FILL, self._state.put(new_fill_state(d_in)), 0
        return _BINARY_CODES[op], sources[1][0], 0
