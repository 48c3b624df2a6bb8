"""The gradient of a net's program with respect to its weights.

It is taken of the program and not of the framework's model, so that a kernel needs no framework
and no pickle, and makes the very updates that were validated.
"""

from __future__ import annotations

from typing import Any, Callable, Dict, Tuple

import numpy as np

from .activations import ACTIVATIONS, activate
from .jit import entry_kernel
from .lanes import Lanes, seats_of
from .lessons import Lesson
from .program import INPUT, Node, Program
from .unrolled import Unrolled

LEARNED_OPS = ("dense", "recurrent")
# For a recurrent node's number, a symbol, and a day or 0, the state that it was left in.
States = Dict[Tuple[int, float, float], np.ndarray]
# A node's values, and a function from their gradient to that of each input, then of any weights.
_Evaluated = Tuple[np.ndarray, Callable[[np.ndarray], Any]]


class Pass:
    """Some whole steps through a program. It takes up `states`, and moves them on."""

    def __init__(self, program: Program, rows: Lesson, states: States) -> None:
        self._program, self._rows, self._states = program, rows, states
        self._backward: dict[int, Callable[[np.ndarray], Any]] = {}
        self._learns: set[int] = set()
        values = {INPUT: rows.inputs}
        for number in sorted(program.ancestors([program.output]) - {INPUT}):
            node = program.nodes[number]
            inputs = [values[source] for source in node.inputs]
            if node.op == "recurrent":
                values[number], self._backward[number] = self._recurrent(number, node, *inputs)
            elif node.op == "attention":
                values[number], self._backward[number] = self._attention(node, *inputs)
            elif node.op == "dense":
                passes_on = node.inputs[0] in self._learns
                values[number], self._backward[number] = _dense(passes_on, node, *inputs)
            else:
                values[number], self._backward[number] = _OF_A_ROW[node.op](node, *inputs)
            if node.op in LEARNED_OPS or self._learns.intersection(node.inputs):
                self._learns.add(number)
        self.answers: np.ndarray = values[program.output][:, 0]

    def gradients(self, d_answers: np.ndarray) -> dict[tuple[int, str], np.ndarray]:
        """For each layer's number, and "weight" or "bias". Call it once at most."""
        waiting, found = {self._program.output: d_answers[:, None].astype(np.float32)}, {}
        for number in sorted(self._learns, reverse=True):
            node = self._program.nodes[number]
            if number in waiting:
                results = self._backward.pop(number)(waiting.pop(number))
                for source, d in zip(node.inputs, results):
                    if source in self._learns and d is not None:
                        waiting[source] = waiting[source] + d if source in waiting else d
                if node.op in LEARNED_OPS:
                    found[number, "weight"], found[number, "bias"] = results[1:]
        return found

    def _recurrent(self, number: int, node: Node, given: np.ndarray) -> _Evaluated:
        lanes = Lanes(self._rows.symbol + 1j * self._rows.day * node.settings["restarts"])
        names, zeros = (
            [(number, z.real, z.imag) for z in lanes.names.tolist()],
            np.zeros(node.width),
        )
        first = np.array([self._states.get(name, zeros) for name in names])
        weight, bias = node.arrays["weight"], node.arrays["bias"]
        unrolled = Unrolled(node.settings["cell"], given, weight, bias, lanes.previous, first)
        self._states.update(zip(names, unrolled.states[lanes.last_rows]))

        def backward(d: np.ndarray) -> Any:
            d_given, d_mixed, before = unrolled.backward(d)
            return d_given, d_mixed.T @ before, d_mixed.sum(axis=0)

        return unrolled.states, backward

    def _attention(self, node: Node, triples: np.ndarray) -> _Evaluated:
        seats, n_heads = seats_of(self._rows.day + 1j * self._rows.time), node.settings["n_heads"]
        scale = np.float32((node.width / n_heads) ** -0.5)

        def seated(rows: np.ndarray) -> np.ndarray:
            """(n_steps, n_heads, most rows, d_head)"""
            table = np.zeros((*seats.shape, node.width), np.float32)
            table[seats] = rows
            return table.reshape(*seats.shape, n_heads, -1).swapaxes(1, 2)

        def flat(table: np.ndarray) -> np.ndarray:
            return table.swapaxes(1, 2)[seats].reshape(-1, node.width)

        queries, keys, values = map(seated, np.split(triples, 3, axis=1))
        scores = np.where(seats[:, None, None], scale * queries @ keys.swapaxes(2, 3), -np.inf)
        shares, through_softmax = _softmax(node, scores)

        def backward(d: np.ndarray) -> Any:
            d = seated(d)
            d_scores = scale * through_softmax(d @ values.swapaxes(2, 3))[0]
            parts = d_scores @ keys, d_scores.swapaxes(2, 3) @ queries, shares.swapaxes(2, 3) @ d
            return (np.hstack([flat(part) for part in parts]),)

        return flat(shares @ values), backward


def has_gradients(program: Program) -> bool:
    """Whether it is a net with a hidden layer, made only of operations that a `Pass` knows."""
    ops = [program.nodes[number].op for number in program.ancestors([program.output]) - {INPUT}]
    return ops.count("dense") > 1 and set(ops) <= {*_OF_A_ROW, *LEARNED_OPS, "attention"}


def _dense(passes_on: bool, node: Node, x: np.ndarray) -> _Evaluated:
    weight = node.arrays["weight"]
    y = x @ weight.T
    y += node.arrays["bias"]
    return y, lambda d: (d @ weight if passes_on else None, d.T @ x, d.sum(axis=0))


@entry_kernel
def _activate_all(kind: int, alpha: Any, x: np.ndarray, out: np.ndarray) -> None:
    activate(kind, alpha, x, out)


def _activation(node: Node, x: np.ndarray) -> _Evaluated:
    kind, alpha = ACTIVATIONS.index(node.settings["kind"]), np.float32(node.settings["alpha"])

    def curve(values: np.ndarray) -> np.ndarray:
        out = np.empty(values.shape, np.float32)
        _activate_all(kind, alpha, values.ravel(), out.ravel())
        return out

    def backward(d: np.ndarray) -> Any:
        # Measuring the slope spares a formula for each curve. The gap is too narrow to cross zero.
        gap = np.maximum(np.abs(x), np.float32(0.05)) * np.float32(0.01)
        return (d * (curve(x + gap) - curve(x - gap)) / (gap + gap),)

    return curve(x), backward


def _clip(node: Node, x: np.ndarray) -> _Evaluated:
    y = np.minimum(np.maximum(x, node.arrays["low"]), node.arrays["high"])
    return y, lambda d: (d * (x == y),)


def _take(node: Node, x: np.ndarray) -> _Evaluated:
    def backward(d: np.ndarray) -> Any:
        spread, columns = np.zeros_like(x), node.arrays["columns"]
        if len(set(columns)) < len(columns):
            np.add.at(spread.T, columns, d.T)
        else:
            spread[:, columns] = d
        return (spread,)

    return x.take(node.arrays["columns"], axis=1), backward


def _concat(node: Node, *parts: np.ndarray) -> _Evaluated:
    ends = np.cumsum([part.shape[1] for part in parts])
    return np.hstack(parts), lambda d: np.split(d, ends[:-1], axis=1)


def _layer_norm(node: Node, x: np.ndarray) -> _Evaluated:
    scale = 1 / np.sqrt(x.var(axis=1, keepdims=True) + np.float32(node.settings["epsilon"]))
    y = (x - x.mean(axis=1, keepdims=True)) * scale
    return y, lambda d: (scale * (d - d.mean(axis=1)[:, None] - y * (d * y).mean(axis=1)[:, None]),)


def _softmax(node: Node, x: np.ndarray) -> _Evaluated:
    y = np.exp(x - x.max(axis=-1, keepdims=True))
    y /= y.sum(axis=-1, keepdims=True)
    return y, lambda d: (y * (d - (d * y).sum(axis=-1, keepdims=True)),)


def _choice(first: np.ndarray, x: np.ndarray, y: np.ndarray, n_before: int = 0) -> _Evaluated:
    return np.where(first, x, y), lambda d: (*[None] * n_before, d * first, d * ~first)


def _fixed(values: np.ndarray) -> _Evaluated:
    return values, lambda d: (None,)


_OF_A_ROW: dict[str, Callable[..., _Evaluated]] = {
    "activation": _activation,
    "clip": _clip,
    "take": _take,
    "concat": _concat,
    "layer_norm": _layer_norm,
    "softmax": _softmax,
    "affine": lambda node, x: (
        x * node.arrays["scale"] + node.arrays["shift"],
        lambda d: (d * node.arrays["scale"],),
    ),
    "add": lambda node, x, y: (x + y, lambda d: (d, d)),
    "subtract": lambda node, x, y: (x - y, lambda d: (d, -d)),
    "multiply": lambda node, x, y: (x * y, lambda d: (d * y, d * x)),
    "divide": lambda node, x, y: (x / y, lambda d: (d / y, -d * x / (y * y))),
    "coalesce": lambda node, x, y: _choice(~np.isnan(x), x, y),
    "maximum": lambda node, x, y: _choice(x >= y, x, y),
    "mask": lambda node, x, test: (np.where(test != 0, x, 0), lambda d: (d * (test != 0), None)),
    "greater": lambda node, x, y: _fixed((x > y).astype(np.float32)),
    "at_least": lambda node, x, y: _fixed((x >= y).astype(np.float32)),
    "select": lambda node, test, x, y: _choice(test != 0, x, y, n_before=1),
    "constant": lambda node, x: _fixed(np.tile(node.arrays["values"], (len(x), 1))),
    "embed": lambda node, x: _fixed(node.arrays["table"][x.astype(int)].reshape(len(x), -1)),
}
