"""What a member's online correction reads: its last hidden layer, its inputs and a constant."""

import warnings

import numpy as np

from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.engine.program import INPUT, Program
from nextrow.engine.schedule import Route

_LINEAR_OPS = ("affine", "take", "concat", "add", "subtract")
_MOST_INPUT_STDS = 4.0
# A shock that all symbols share is no drift, so the intercept is held as firmly as one input.
_CONSTANT = 0.1


def with_basis(model: Program, sample: np.ndarray) -> tuple[Program, int]:
    """The same model, and the number of a new node in it that holds the basis.

    The hidden layer and the inputs are centred on `sample`, and each has a variance of 1 in all,
    so that one ridge suits members of any width. Trees have their answer for a hidden layer.
    """
    program = Program(model.d_in)
    answer = program.attach(model, INPUT)
    hidden = _joined(program, [*dict.fromkeys(_last_hidden(program, answer))] or [answer])
    values = Machine(Tables(program, [Route(hidden)])).answer(sample).astype(np.float64)
    scale = 1 / np.sqrt(values.var(axis=0).sum()) if np.ptp(values, axis=0).any() else 0.0
    scaled = program.affine(hidden, scale, -scale * values.mean(axis=0))
    basis = program.add("concat", scaled, _inputs(program, sample), program.constant([_CONSTANT]))
    program.add("concat", answer)
    return program, basis


def _inputs(program: Program, sample: np.ndarray) -> int:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        low, high = np.nanquantile(sample.astype(np.float64), [0.005, 0.995], axis=0)
        tame = sample.clip(low, high)
        mean, std = np.nan_to_num([np.nanmean(tame, axis=0), np.nanstd(tame, axis=0)])
    share = 1 / np.sqrt(program.d_in)
    scale = share / np.where(low < high, std, np.inf)
    limit = np.full(program.d_in, share * _MOST_INPUT_STDS)
    scaled = program.affine(program.affine(INPUT, shift=-mean), scale)
    clipped = program.add("clip", scaled, low=-limit, high=limit)
    return program.add("coalesce", clipped, program.constant(np.zeros(program.d_in)))


def _joined(program: Program, layers: list[int]) -> int:
    """Heads of one shape, as in TabM, are averaged, and so share one correction."""
    if len({program.nodes[layer].width for layer in layers}) > 1:
        return program.add("concat", *layers)
    total = layers[0]
    for layer in layers[1:]:
        total = program.add("add", total, layer)
    return total


def _last_hidden(program: Program, number: int) -> list[int]:
    """The nodes that the output layers behind this node read."""
    node = program.nodes[number]
    if node.op != "dense":
        return [layer for source in node.inputs for layer in _last_hidden(program, source)]
    (source,) = node.inputs
    # A layer that only mixes other layers' outputs, such as a mean of heads, is not the last.
    if _only_mixes_layers(program, source):
        return _last_hidden(program, source)
    return (
        [source] if any(program.nodes[n].op == "dense" for n in program.ancestors([source])) else []
    )


def _only_mixes_layers(program: Program, number: int) -> bool:
    node = program.nodes[number]
    return node.op == "dense" or (
        node.op in _LINEAR_OPS and all(_only_mixes_layers(program, n) for n in node.inputs)
    )
