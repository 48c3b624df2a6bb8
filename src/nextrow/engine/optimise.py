"""Rewrites that make a program read fewer bytes."""

from __future__ import annotations

from collections import Counter
from typing import Callable, Collection

import numpy as np

from .dense import as_integers
from .integer_dense import fits_int8
from .lowering import Tables
from .machine import Machine
from .program import INPUT, Node, Program

# A third of what parity allows, since later rows can be harder than the sample.
INT16_TOLERANCE = 3e-5
_INT16_SHARE_OF_SPREAD = 5e-3


def fold_scaling(program: Program) -> Program:
    """Fold each scaling, such as a batch norm, into the dense layer before it.

    A scaling of the input is never folded into the layer after it: with heavy-tailed inputs
    that would cost int16 weights most of their precision.
    """
    needed = sorted(program.ancestors([program.output]) - {INPUT})
    n_readers = Counter(source for number in needed for source in program.nodes[number].inputs)
    folded, numbers = Program(program.d_in), {INPUT: INPUT}
    for number in needed:
        node = program.nodes[number]
        inputs = [numbers[source] for source in node.inputs]
        layer = folded.nodes[-1]
        follows_layer = layer.op == "dense" and inputs == [folded.output]
        if node.op == "affine" and follows_layer and n_readers[node.inputs[0]] == 1:
            scale = node.arrays["scale"].astype(np.float64)
            weight = layer.arrays["weight"] * scale[:, None]
            bias = layer.arrays["bias"] * scale + node.arrays["shift"]
            folded.nodes.pop()
            numbers[number] = folded.add(
                "dense", *layer.inputs, weight=weight, bias=bias, **layer.settings
            )
        else:
            numbers[number] = folded.add(node.op, *inputs, **node.parameters)
    return folded


def int16_tolerance(answers: np.ndarray, unit: float = 1.0) -> np.ndarray:
    """How far rounding may move each output. Those of a small spread, as returns, get less."""
    return np.minimum(INT16_TOLERANCE * unit, _INT16_SHARE_OF_SPREAD * answers.std(axis=0))


def use_int16(program: Program, sample: np.ndarray, unit: float = 1.0) -> Program:
    """Keep as int16 each dense layer that can be without moving the answers for `sample`.

    A layer that was already rounded to 8 bits goes on to integer arithmetic, under the same test.
    `unit` is the size of the answers, such as a label's root mean square.
    """
    layers = [number for number, node in enumerate(program.nodes) if node.op == "dense"]
    if not layers or len(sample) == 0:
        return program
    exact = Machine(Tables(program)).answer(sample)
    tolerance = int16_tolerance(exact, unit)

    def holds(changed: Program) -> bool:
        return bool((np.abs(Machine(Tables(changed)).answer(sample) - exact) <= tolerance).all())

    layers.sort(key=lambda number: -program.nodes[number].arrays["weight"].size)
    on_grid = [number for number in layers if fits_int8(program.nodes[number].arrays["weight"])]
    for change, chosen in ((with_int16, layers), (_with_int8, on_grid)):
        if chosen and holds(change(program, chosen)):
            program = change(program, chosen)
            continue
        for layer in chosen:
            if holds(change(program, [layer])):
                program = change(program, [layer])
    return program


def with_int16(program: Program, layers: Collection[int]) -> Program:
    return _changed(program, layers, lambda node: node._replace(settings={"int16": True}))


def _with_int8(program: Program, layers: Collection[int]) -> Program:
    def in_integers(node: Node) -> Node:
        weight, scale = as_integers(node.arrays["weight"], np.int8)
        arrays = {"weight": weight, "scale": scale, "bias": node.arrays["bias"]}
        return node._replace(op="integer_dense", arrays=arrays, settings={})

    return _changed(program, layers, in_integers)


def _changed(program: Program, layers: Collection[int], change: Callable[[Node], Node]) -> Program:
    changed = Program(program.d_in)
    changed.nodes = [change(n) if i in layers else n for i, n in enumerate(program.nodes)]
    return changed
