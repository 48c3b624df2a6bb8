"""The graph that formulas compile to, and its lowering to the kernel's instructions."""

from __future__ import annotations

from typing import Mapping, NamedTuple, Sequence

import numpy as np

from . import formula_kernel as codes
from . import formula_windows as windows
from .formula_order import LANES, MOST_QUANTILES, new_order_state
from .formula_rows import EQUAL, N_ROW_CODES

_AT_TIME = (codes.LAG_AT_TIME, codes.RECALL_AT_TIME)
_LAP_SHAPES = {
    codes.SUM: windows.SUM_SHAPE,
    codes.VARIANCE: windows.VARIANCE_SHAPE,
    codes.PAIR: windows.PAIR_SHAPE,
    codes.EXTREME: windows.EXTREME_SHAPE,
}


class Value(NamedTuple):
    """One of the results of one operation."""

    node: int
    part: int = 0


class Operation(NamedTuple):
    code: int
    sources: tuple[Value, ...]
    whole: int
    numbers: tuple[float, ...]


class Recall(NamedTuple):
    """A state that revealed labels are written into: the "last", "mean" or "at_time" one."""

    kind: str
    label: int
    place: int


class Graph:
    """Operations in order. Asking twice for the same one gives the first, so work is shared."""

    def __init__(self) -> None:
        self.operations: list[Operation] = []
        self.recalls: dict[int, tuple[str, int]] = {}
        self._known: dict[tuple[object, ...], int] = {}
        self._shares: dict[tuple[object, ...], list[float]] = {}

    def add(
        self, code: int, *sources: Value, whole: int = 0, numbers: Sequence[float] = ()
    ) -> Value:
        key = (code, sources, whole, *(float(number).hex() for number in numbers))
        if key not in self._known:
            self._known[key] = len(self.operations)
            self.operations.append(Operation(code, sources, whole, tuple(numbers)))
        return Value(self._known[key])

    def constant(self, value: float) -> Value:
        return self.add(codes.CONSTANT, numbers=[value])

    def number_of(self, value: Value) -> float | None:
        """The number, if the value is a constant."""
        operation = self.operations[value.node]
        return operation.numbers[0] if operation.code == codes.CONSTANT else None

    def order(self, x: Value, n: int, least: int, share: float | None = None) -> Value:
        """The rank, or the quantile of `share`. Those of one window share its sorting."""
        shares = self._shares.setdefault((x, n, least), [])
        if share is not None and share not in shares:
            shares.append(share)
        copy, place = divmod(0 if share is None else shares.index(share), MOST_QUANTILES)
        node = self.add(codes.ORDER, x, whole=n, numbers=[least, copy]).node
        own = [*shares[copy * MOST_QUANTILES :], *[-1.0] * MOST_QUANTILES][:MOST_QUANTILES]
        self.operations[node] = self.operations[node]._replace(numbers=(least, *own))
        return Value(node, 0 if share is None else 1 + place)

    def recall(self, kind: str, label: int) -> Value:
        code = codes.RECALL_AT_TIME if kind == "at_time" else codes.COUNT_ROWS
        value = self.add(code, whole=label, numbers=[0, kind == "mean"])
        self.recalls[value.node] = kind, label
        return value


class FormulaPlan:
    """A lowered graph. Nothing here changes while it runs.

    Attributes
    ----------
    names : list of str
        The outputs.
    instructions, numbers : arrays
        Registers are given by number, until a runner knows how long each is.
    first_states : list of arrays
        What each operation remembers of a symbol before its first row.
    first_time_state : array
        The same for a symbol at one time of day.
    columns, numeric_columns : lists of int
        The inputs that are read, and those of them that are more than a category.
    """

    def __init__(self, graph: Graph, outputs: Mapping[str, Value], n_inputs: int) -> None:
        self.names, self.n_inputs = list(outputs), n_inputs
        stores = [Operation(codes.STORE, (v,), j, ()) for j, v in enumerate(outputs.values())]
        operations = graph.operations + stores
        steps = _scheduled(operations, len(graph.operations))
        used = {operations[node].code for node in steps}
        self.needs_steps = codes.STEPS in used
        self.needs_days = bool(used & {codes.DAY, codes.STEPS, *_AT_TIME})
        self.needs_times = bool(used & {codes.TIME, codes.STEPS, *_AT_TIME})
        loads = {n: operations[n].whole for n in steps if operations[n].code == codes.LOAD}
        numeric = {
            s.node for n in steps if not _only_groups(operations[n]) for s in operations[n].sources
        }
        self.columns = sorted(loads.values())
        self.numeric_columns = sorted(loads[node] for node in numeric & loads.keys())

        self.instructions = np.zeros((len(steps), codes.LINE_LENGTH), np.int64)
        self.numbers = np.zeros((len(steps), codes.N_NUMBERS))
        self.n_registers = _assign_registers(operations, steps, self.instructions)
        self.first_states: list[np.ndarray] = []
        self.recalls: list[Recall] = []
        at_times: list[np.ndarray] = []
        sizes = {False: 0, True: 0}
        for line, numbers, node in zip(self.instructions, self.numbers, steps):
            operation, state = operations[node], _first_state(operations[node])
            is_at_time = operation.code in _AT_TIME
            line[: codes.SOURCES] = operation.code, operation.whole, sizes[is_at_time], len(state)
            numbers[: len(operation.numbers)] = operation.numbers
            if node in graph.recalls:
                self.recalls.append(Recall(*graph.recalls[node], sizes[is_at_time]))
            if len(state):
                (at_times if is_at_time else self.first_states).append(state)
                sizes[is_at_time] += len(state)
        self.first_time_state = np.concatenate([np.zeros(0), *at_times])


def _only_groups(operation: Operation) -> bool:
    is_mask = operation.code == EQUAL and len(set(operation.sources)) == 1
    return is_mask or operation.code == codes.SPLIT


def _first_state(operation: Operation) -> np.ndarray:
    code, n = operation.code, operation.whole
    if code in _LAP_SHAPES:
        header, line = _LAP_SHAPES[code]
        return np.zeros(header + line * n)
    if code == codes.ORDER:
        return new_order_state(n)
    if code in (codes.LAG, codes.LAG_AT_TIME):
        return np.append(0, np.full(n, np.nan))
    if code == codes.COUNT_ROWS:
        return np.array([0 if operation.numbers[0] else np.nan])
    starts = {
        codes.EWM: [0, np.nan],
        codes.LAST: [np.nan],
        codes.RECALL_AT_TIME: [np.nan],
        codes.DAY_SO_FAR: [0, 0, 0, 0],
    }
    return np.array(starts.get(code, []), np.float64)


def _scheduled(operations: list[Operation], first_store: int) -> list[int]:
    """The operations that the stores need, in an order that keeps few registers in use.

    Arithmetic comes straight after the last window that it waits for, and a constant or a column
    just before its first reader.
    """
    needed = set(range(first_store, len(operations)))
    for node in range(len(operations) - 1, -1, -1):
        if node in needed:
            needed.update(source.node for source in operations[node].sources)
    turns: dict[int, int] = {}
    for node in sorted(needed):
        code, sources = operations[node][:2]
        is_prompt = code < N_ROW_CODES or code == codes.STORE
        turns[node] = max(turns[source.node] for source in sources) if is_prompt else node
    steps: dict[int, None] = {}
    for node in sorted(needed, key=lambda node: (turns[node], node)):
        if operations[node].sources:
            steps.update(
                dict.fromkeys([*(source.node for source in operations[node].sources), node])
            )
    return list(steps)


def _assign_registers(operations: list[Operation], steps: list[int], lines: np.ndarray) -> int:
    """Write each line's registers, and count them. One is used again after its last reader."""
    last_reader = {source: node for node in steps for source in operations[node].sources}
    registers: dict[Value, int] = {}
    free: list[int] = []
    n_registers = codes.UNREAD + codes.N_TARGETS
    for line, node in zip(lines, steps):
        sources = operations[node].sources
        line[codes.SOURCES : codes.SOURCES + len(sources)] = [registers[s] for s in sources]
        for part in range(codes.N_TARGETS):
            value = Value(node, part)
            if value in last_reader:
                if not free:
                    free.append(n_registers)
                    n_registers += 1
                registers[value] = free.pop()
            line[codes.TARGETS + part] = registers.get(value, codes.UNREAD + part)
        free += [registers[source] for source in set(sources) if last_reader[source] == node]
    return n_registers


def round_up(n: int) -> int:
    """To whole cache lines, and an odd number of them, so that registers share no cache set."""
    return (-(-n // LANES) | 1) * LANES
