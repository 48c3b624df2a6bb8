"""Programs: the framework-neutral graphs that transforms and models are exported to.

A program is what a bundle stores. How the kernels lay it out in memory is decided on loading,
so that layout can change without touching anyone's files.
"""

from __future__ import annotations

import hashlib
from typing import Any, NamedTuple, Sequence

import numpy as np

from .activations import ACTIVATIONS
from .attention import attention_width
from .blend import n_trimmed
from .calls import Call
from .errors import NextrowError
from .forest import FOREST_ARRAYS, is_sound_forest
from .formula_call import FormulaCall
from .frame_function import FrameFunction
from .library_model import LibraryModel
from .offset_call import OffsetCall
from .recurrent import recurrent_width

# Comparisons give 1 or 0. `mask` gives its first input where its second is not 0, and else 0.
BINARY_OPS = (
    "add", "subtract", "multiply", "divide", "coalesce", "greater", "at_least", "maximum", "mask",
)  # fmt: skip
STATEFUL_OPS = (
    "past_day_mean", "forward_fill", "lag", "rolling", "past_labels", "busy_day", "user_step",
)  # fmt: skip
# These need each row's time and symbol, and whole time steps.
BATCH_OPS = ("ids", "step_mean", "rolling", "past_labels")
# Python runs these, and the kernel waits.
CALLS: dict[str, type[Call]] = {
    "formulas": FormulaCall,
    "frame_function": FrameFunction,
    "library": LibraryModel,
    "offset": OffsetCall,
}
DENSE_OPS = ("dense", "guarded_dense", "integer_dense")
INPUT = 0
MOST_WINDOW = 10_000

_ARRAYS: dict[str, dict[str, Any]] = {
    **{op: kind.ARRAYS for op, kind in CALLS.items()},
    "dense": {"weight": np.float32, "bias": np.float32},
    # It reads int16 weights, but float32 ones for an input that is longer than its `length`.
    "guarded_dense": {"weight": np.float32, "bias": np.float32},
    # Its matrix is `weight` times each output's `scale`, and it rounds its input to 16 bits.
    "integer_dense": {"weight": np.int8, "scale": np.float32, "bias": np.float32},
    "affine": {"scale": np.float32, "shift": np.float32},
    "clip": {"low": np.float32, "high": np.float32},
    "take": {"columns": np.int32},
    "constant": {"values": np.float32},
    "bucket": {"edges": np.float32},
    "interpolate": {"knots": np.float32, "heights": np.float32},
    "embed": {"table": np.float32},
    "forest": FOREST_ARRAYS,
    "recurrent": {"weight": np.float32, "bias": np.float32},
}
_SETTINGS: dict[str, dict[str, Any]] = {
    **{op: kind.SETTINGS for op, kind in CALLS.items()},
    "dense": {"int16": bool},
    "activation": {"kind": str, "alpha": float},
    "layer_norm": {"epsilon": float},
    "guarded_dense": {"length": float},
    "past_day_mean": {"n_days": int, "decay": float},
    "busy_day": {"most_rows": int, "first_row": int, "last_row": int, "least_slope": float},
    "user_step": {"source": str, "name": str, "d_out": int, "n_state": int, "by_symbol": bool},
    "recurrent": {"cell": str, "restarts": bool},
    "attention": {"n_heads": int},
    "rolling": {"window": int},
    "past_labels": {"n_labels": int},
    "middle_mean": {"n_members": int, "keep": float},
}
# What a node meant before it had these settings. A released bundle is served as it was validated.
_EARLIER_SETTINGS: dict[str, dict[str, Any]] = {"user_step": {"by_symbol": False}}


class Node(NamedTuple):
    """One operation. It turns the vectors of earlier nodes into a vector of `width` values."""

    op: str
    inputs: tuple[int, ...]
    width: int
    arrays: dict[str, np.ndarray]
    settings: dict[str, Any]

    @property
    def parameters(self) -> dict[str, Any]:
        return {**self.arrays, **self.settings}

    @property
    def content(self) -> tuple[Any, ...]:
        """All that decides its values, in a form that can be a key."""
        digests = [(a.shape, hashlib.sha256(a.tobytes()).digest()) for a in self.arrays.values()]
        return (self.op, self.inputs, *self.settings.values(), *digests)

    @property
    def is_stateful(self) -> bool:
        return self.op in STATEFUL_OPS or CALLS.get(self.op, Call).remembers(self.parameters)

    @property
    def needs_keys(self) -> bool:
        return self.op in BATCH_OPS or CALLS.get(self.op, Call).reads_keys(self.parameters)

    @property
    def runs_code(self) -> bool:
        """Whether it holds a user's code or pickle, and so may be opened only on trust."""
        return self.op == "user_step" or CALLS.get(self.op, Call).runs_code(self.parameters)


class Program:
    """A list of nodes. Node 0 is the input row, and the last node is the output.

    Examples
    --------
    >>> program = Program(d_in=2)
    >>> hidden = program.dense(INPUT, weight=[[1.0, -1.0]], bias=0.5)
    >>> program.activation(hidden, "sigmoid"), program.d_out
    (2, 1)
    """

    def __init__(self, d_in: int) -> None:
        if d_in < 1:
            raise NextrowError("a program needs at least one input")
        self.nodes = [Node("input", (), int(d_in), {}, {})]

    @property
    def d_in(self) -> int:
        return self.nodes[INPUT].width

    @property
    def output(self) -> int:
        return len(self.nodes) - 1

    @property
    def d_out(self) -> int:
        return self.nodes[-1].width

    def add(self, op: str, *inputs: int, **parameters: Any) -> int:
        """Append a node and return its number.

        The kernels check no bounds, so every node is checked here, loaded ones included.
        """
        array_types, setting_types = _ARRAYS.get(op, {}), _SETTINGS.get(op, {})
        parameters = {**_EARLIER_SETTINGS.get(op, {}), **parameters}
        if set(parameters) != {*array_types, *setting_types}:
            raise NextrowError(f"operation {op!r} does not take the values {sorted(parameters)}")
        if not inputs or not all(0 <= source < len(self.nodes) for source in inputs):
            raise NextrowError(f"operation {op!r} reads a node that does not exist")
        arrays = {name: np.asarray(parameters[name], kind) for name, kind in array_types.items()}
        settings = {name: kind(parameters[name]) for name, kind in setting_types.items()}
        widths = [self.nodes[source].width for source in inputs]
        width = _output_width(op, widths, arrays, settings)
        if width < 1:
            raise NextrowError(f"operation {op!r} is unknown, or does not fit inputs of {widths}")
        self.nodes.append(Node(op, tuple(map(int, inputs)), width, arrays, settings))
        return self.output

    def activation(self, source: int, kind: str, alpha: float = 0.0) -> int:
        return self.add("activation", source, kind=kind, alpha=alpha)

    def affine(self, source: int, scale: Any = 1.0, shift: Any = 0.0) -> int:
        """Append `source * scale + shift`; each may be one number or one for each column."""
        ones = np.ones(self.nodes[source].width)
        return self.add("affine", source, scale=scale * ones, shift=shift * ones)

    def constant(self, values: Any) -> int:
        return self.add("constant", INPUT, values=values)

    def take(self, columns: Any, source: int = INPUT) -> int:
        return self.add("take", source, columns=columns)

    def is_positive(self, column: int) -> int:
        """Append 1 if an input is above zero, else 0, also if it is missing."""
        size = self.activation(self.take([column]), "sign")
        return self.add("clip", size, low=[0], high=[1])

    def dense(self, source: int, weight: Any, bias: Any = 0.0) -> int:
        """Append `weight @ source + bias`."""
        bias = bias * np.ones(len(weight))
        return self.add("dense", source, weight=weight, bias=bias, int16=False)

    def attach(self, other: Program, source: int) -> int:
        """Append another program, fed by node `source`, and return its output's number."""
        return self.attach_all(other, source)[-1]

    def attach_all(self, other: Program, source: int) -> list[int]:
        """The same, returning the new number of each of its nodes."""
        self._require_fit(other, source)
        numbers = [source]
        for node in other.nodes[1:]:
            numbers.append(self.add(node.op, *(numbers[i] for i in node.inputs), **node.parameters))
        return numbers

    def attach_sharing(self, other: Program, source: int, known: dict[object, int]) -> int:
        """The same as `attach`, but a node that is `known` by its content is not added again."""
        self._require_fit(other, source)
        numbers = [source]
        for node in other.nodes[1:]:
            node = node._replace(inputs=tuple(numbers[i] for i in node.inputs))
            content = node.content
            if content not in known:
                known[content] = self.add(node.op, *node.inputs, **node.parameters)
            numbers.append(known[content])
        return numbers[-1]

    def _require_fit(self, other: Program, source: int) -> None:
        if self.nodes[source].width != other.d_in:
            raise NextrowError(
                f"a program of {other.d_in} inputs is fed {self.nodes[source].width}"
            )

    def ancestors(self, numbers: Sequence[int]) -> set[int]:
        """These nodes, and all that they need."""
        needed = set(numbers)
        for number in range(self.output, INPUT, -1):
            if number in needed:
                needed.update(self.nodes[number].inputs)
        return needed


def _output_width(
    op: str, widths: list[int], arrays: dict[str, np.ndarray], settings: dict[str, Any]
) -> int:
    """The node's width, or 0 if its parts do not fit together."""
    width = widths[0]
    if op == "concat":
        return sum(widths)
    if op in BINARY_OPS:
        return width if widths == [width, width] else 0
    if op == "select":
        return widths[-1] if widths == [1, widths[-1], widths[-1]] else 0
    if op == "correction":
        return int(widths[1:] == [1])
    if len(widths) > 1:
        return 0
    if op in CALLS:
        return CALLS[op].width(width, {**arrays, **settings})
    if op in DENSE_OPS:
        bias = arrays["bias"]
        if arrays.get("scale", bias).shape != bias.shape:
            return 0
        return bias.size if bias.ndim == 1 and arrays["weight"].shape == (bias.size, width) else 0
    if op == "recurrent":
        return recurrent_width(width, arrays, settings["cell"])
    if op == "attention":
        return attention_width(width, settings["n_heads"])
    if op == "constant":
        return arrays["values"].size if arrays["values"].ndim == 1 else 0
    if op == "take":
        columns = arrays["columns"]
        inside = columns.ndim == 1 and ((columns >= 0) & (columns < width)).all()
        return columns.size if inside else 0
    if op in ("bucket", "interpolate"):
        shape, *others = {array.shape for array in arrays.values()}
        return width if not others and len(shape) == 2 and shape[0] == width and shape[1] else 0
    if op == "embed":
        table = arrays["table"]
        return width * table.shape[1] if table.ndim == 2 and len(table) else 0
    if op == "past_day_mean":
        return width if settings["n_days"] >= 1 else 0
    if op == "rolling":
        return 2 * width if 1 <= settings["window"] <= MOST_WINDOW else 0
    if op == "past_labels":
        return 2 * settings["n_labels"]
    if op == "ids":
        return 2
    if op == "busy_day":
        return int(width == 1)
    if op == "user_step":
        return settings["d_out"] if settings["n_state"] >= 0 else 0
    if op == "forest":
        return arrays["base"].size if is_sound_forest(arrays, width) else 0
    if op == "middle_mean":
        n_members = settings["n_members"]
        fits = n_trimmed(n_members, settings["keep"]) >= 0 and width % n_members == 0
        return width // n_members if fits else 0
    if op == "activation":
        return width if settings["kind"] in ACTIVATIONS else 0
    if op in ("affine", "clip", "layer_norm", "softmax", "forward_fill", "lag", "step_mean"):
        return width if all(array.shape == (width,) for array in arrays.values()) else 0
    return 0
