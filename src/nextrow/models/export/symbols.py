"""Tensors of one row whose values a program will compute.

A symbol is an integer array with the tensor's shape, in which each entry numbers one value of
one node. Slicing, joining and reshaping just move those numbers about, so they cost nothing
until an operation needs the values side by side. Anything that is not a symbol is a constant.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nextrow.engine.errors import UnsupportedModelError
from nextrow.engine.optimise import fold_scaling
from nextrow.engine.program import INPUT, Program
from nextrow.models.export.exported import leaves


@dataclass(frozen=True, eq=False)
class Symbol:
    ids: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.ids.shape


class Builder:
    """The operations of tabular nets, in terms that no framework owns."""

    def __init__(self, d_in: int) -> None:
        self._program = Program(d_in)
        self._starts = [0]
        self.input = self._symbol(INPUT, (1, d_in))

    def finish(self, outputs: Any) -> Program:
        """The program whose output holds these tensors side by side."""
        parts = leaves(outputs)
        if not parts or not all(isinstance(part, Symbol) for part in parts):
            raise UnsupportedModelError("each output must be a tensor that depends on the input")
        node = self._node(Symbol(np.concatenate([part.ids.ravel() for part in parts])))
        if node != self._program.output:
            self._program.add("concat", node)
        return fold_scaling(self._program)

    def symbol(self, value: Any) -> Symbol:
        """The symbol itself, or a symbol that holds a constant."""
        if isinstance(value, Symbol):
            return value
        values = np.asarray(value)
        return self._apply("constant", self.input, shape=values.shape, values=values.ravel())

    def activation(self, x: Symbol, kind: str, alpha: float = 0.0) -> Symbol:
        if not isinstance(x, Symbol) or not isinstance(alpha, int | float):
            raise UnsupportedModelError(
                f"the engine lacks {kind} with anything but one fixed number"
            )
        return self._apply("activation", x, kind=kind, alpha=alpha)

    def power(self, x: Symbol, exponent: Any) -> Symbol:
        exponent = exponent.item() if getattr(exponent, "size", 0) == 1 else exponent
        is_square = isinstance(x, Symbol) and isinstance(exponent, int | float) and exponent == 2
        return (
            self.pairwise("multiply", x, x) if is_square else self.activation(x, "power", exponent)
        )

    def affine(self, x: Symbol, scale: Any = 1.0, shift: Any = 0.0) -> Symbol:
        return self._with_constants("affine", x, scale=scale, shift=shift)

    def clip(self, x: Symbol, low: Any = None, high: Any = None) -> Symbol:
        if isinstance(low, Symbol) or isinstance(high, Symbol):
            raise UnsupportedModelError("the engine lacks a clip between computed bounds")
        low, high = -np.inf if low is None else low, np.inf if high is None else high
        return self._with_constants("clip", x, low=low, high=high)

    def binary(self, op: str, a: Any, b: Any) -> Symbol:
        """Add, subtract, multiply or divide, with broadcasting."""
        if not isinstance(b, Symbol):
            b = np.asarray(b, np.float64)
            if op != "divide":
                terms = {"add": (1, b), "subtract": (1, -b), "multiply": (b, 0)}[op]
                return self.affine(a, *terms)
        elif not isinstance(a, Symbol) and op != "divide":
            return self.affine(b, *{"add": (1, a), "subtract": (-1, a), "multiply": (a, 0)}[op])
        return self.pairwise(op, a, b)

    def pairwise(self, op: str, a: Any, b: Any) -> Symbol:
        """Any of the engine's operations on two values, with broadcasting."""
        pair = np.broadcast_arrays(self.symbol(a).ids, self.symbol(b).ids)
        return self._apply(op, *map(Symbol, pair))

    def dense(self, x: Symbol, weight: np.ndarray, bias: Any = 0.0) -> Symbol:
        """`x @ weight.T + bias`, along the last axis."""
        bias = np.broadcast_to(bias, len(weight))

        def layer(row: Symbol) -> Symbol:
            return self._apply("dense", row, shape=(-1,), weight=weight, bias=bias, int16=False)

        return self._along(x, [-1], layer, keep_shape=False)

    def matrix_product(self, x: Any, matrix: Any, bias: Any = 0.0) -> Symbol:
        """`x @ matrix + bias`. A stack of matrices goes with a stack of `x`."""
        if isinstance(matrix, Symbol) or isinstance(bias, Symbol):
            raise UnsupportedModelError(
                "the engine lacks a matrix product with a computed right side, as in attention"
            )
        if matrix.ndim == 2:
            return self.dense(x, matrix.T, bias)
        pairs = zip(x.ids, matrix, strict=True)
        return Symbol(np.array([self.matrix_product(Symbol(ids), m).ids for ids, m in pairs]))

    def embed(self, codes: Symbol, table: np.ndarray) -> Symbol:
        return self._apply("embed", codes, shape=(*codes.shape, -1), table=table)

    def recurrent(
        self, given: Symbol, weight: np.ndarray, bias: np.ndarray, cell: str, restarts: bool
    ) -> Symbol:
        values = {"weight": weight, "bias": bias, "cell": cell, "restarts": restarts}
        return self._apply("recurrent", given, shape=(1, -1), **values)

    def attention(self, triples: Symbol, n_heads: int) -> Symbol:
        return self._apply("attention", triples, shape=(1, -1), n_heads=n_heads)

    def sum(self, x: Symbol, axes: Sequence[int], keepdims: bool = False) -> Symbol:
        return self.reduce("add", x, axes, keepdims)

    def reduce(self, op: str, x: Symbol, axes: Sequence[int], keepdims: bool) -> Symbol:
        axes = self._inner_axes(x, axes or (), "a sum, mean or extreme")
        terms = np.moveaxis(x.ids, axes, range(len(axes)))
        terms = terms.reshape(-1, *terms.shape[len(axes) :])
        while len(terms) > 1:
            half = len(terms) // 2
            sums = self.pairwise(op, Symbol(terms[:half]), Symbol(terms[half : 2 * half]))
            terms = np.concatenate([sums.ids, terms[2 * half :]])
        return Symbol(np.expand_dims(terms[0], tuple(axes)) if keepdims else terms[0])

    def mean(self, x: Symbol, axes: Sequence[int], keepdims: bool = False) -> Symbol:
        total = self.sum(x, axes, keepdims)
        return self.affine(total, total.ids.size / x.ids.size)

    def batch_norm(
        self, x: Symbol, axis: int, mean: Any, variance: Any, gain: Any, bias: Any, epsilon: float
    ) -> Symbol:
        scale = (1 if gain is None else gain) / np.sqrt(np.asarray(variance, np.float64) + epsilon)
        shift = (0 if bias is None else bias) - mean * scale
        shape = [-1] + [1] * (x.ids.ndim - 1 - axis % x.ids.ndim)
        return self.affine(x, scale.reshape(shape), shift.reshape(shape))

    def layer_norm(
        self, x: Symbol, axes: Sequence[int], gain: Any, bias: Any, epsilon: float
    ) -> Symbol:
        normal = self._along(x, axes, lambda row: self._apply("layer_norm", row, epsilon=epsilon))
        return self.affine(normal, 1 if gain is None else gain, 0 if bias is None else bias)

    def softmax(self, x: Symbol, axis: int) -> Symbol:
        axes = self._inner_axes(x, [axis], "a softmax")
        return self._along(x, axes, lambda row: self._apply("softmax", row))

    def gelu(self, x: Symbol, approximate: bool) -> Symbol:
        if not approximate:
            return self.activation(x, "gelu")
        root = math.sqrt(8 / math.pi)
        slope = self.affine(self.binary("multiply", x, x), 0.044715 * root, root)
        gate = self.activation(self.binary("multiply", x, slope), "sigmoid")
        return self.binary("multiply", x, gate)

    def hard_sigmoid(self, x: Symbol) -> Symbol:
        return self.clip(self.affine(x, 1 / 6, 0.5), 0, 1)

    def prelu(self, x: Symbol, slope: np.ndarray) -> Symbol:
        return self.binary("add", self.clip(x, low=0), self.affine(self.clip(x, high=0), slope))

    def _inner_axes(self, x: Symbol, axes: Sequence[int], what: str) -> list[int]:
        axes = sorted(axis % x.ids.ndim for axis in axes)
        if not axes or (axes[0] == 0 and x.shape[0] == 1):
            raise UnsupportedModelError(
                f"the engine sees one row, so it lacks {what} over the batch"
            )
        return axes

    def _along(
        self,
        x: Symbol,
        axes: Sequence[int],
        apply: Callable[[Symbol], Symbol],
        keep_shape: bool = True,
    ) -> Symbol:
        """Apply an operation to each vector along these axes."""
        last = range(-len(axes), 0)
        moved = np.moveaxis(x.ids, axes, last)
        outer = moved.shape[: -len(axes)]
        ids = np.array([apply(Symbol(row)).ids for row in moved.reshape(math.prod(outer), -1)])
        return Symbol(
            np.moveaxis(ids.reshape(moved.shape if keep_shape else (*outer, -1)), last, axes)
        )

    def _with_constants(self, op: str, x: Symbol, **constants: Any) -> Symbol:
        ids, *arrays = np.broadcast_arrays(x.ids, *constants.values())
        return self._apply(
            op, Symbol(ids), **{k: a.ravel() for k, a in zip(constants, arrays, strict=True)}
        )

    def _apply(self, op: str, *inputs: Symbol, shape: Any = None, **parameters: Any) -> Symbol:
        node = self._program.add(op, *map(self._node, inputs), **parameters)
        return self._symbol(node, inputs[0].shape if shape is None else shape)

    def _symbol(self, node: int, shape: tuple[int, ...]) -> Symbol:
        for added in self._program.nodes[len(self._starts) - 1 :]:
            self._starts.append(self._starts[-1] + added.width)
        return Symbol(np.arange(self._starts[node], self._starts[node + 1]).reshape(shape))

    def _node(self, x: Symbol) -> int:
        """A node that holds exactly the symbol's values, in order."""
        ids = x.ids.ravel()
        owners = np.searchsorted(self._starts, ids, side="right") - 1
        # A run ends where the owner changes, or where the owner's values begin again.
        ends = (
            np.flatnonzero((np.diff(owners) != 0) | (ids[1:] == np.take(self._starts, owners[1:])))
            + 1
        )
        parts = []
        for run, owner in zip(np.split(ids, ends), owners[np.append(0, ends)], strict=True):
            columns = run - self._starts[owner]
            is_whole = np.array_equal(columns, np.arange(self._program.nodes[owner].width))
            parts.append(owner if is_whole else self._program.add("take", owner, columns=columns))
        return int(parts[0]) if len(parts) == 1 else self._program.add("concat", *parts)
