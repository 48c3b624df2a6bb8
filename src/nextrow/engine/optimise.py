"""Rewrites that make a program read fewer bytes."""

from __future__ import annotations

from collections import Counter
from typing import Collection

import numpy as np

from .lowering import Tables
from .machine import Machine
from .program import INPUT, Program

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


def use_int16(program: Program, sample: np.ndarray, unit: float = 1.0) -> Program:
    """Keep as int16 each dense layer that can be without moving the answers for `sample`.

    `unit` is the size of the answers, such as a label's root mean square.
    """
    layers = [number for number, node in enumerate(program.nodes) if node.op == "dense"]
    if not layers or len(sample) == 0:
        return program
    exact = Machine(Tables(program)).answer(sample)
    # Outputs on a small scale, such as returns, get a tighter bound.
    tolerance = np.minimum(INT16_TOLERANCE * unit, _INT16_SHARE_OF_SPREAD * exact.std(axis=0))

    def holds(chosen: Collection[int]) -> bool:
        answers = Machine(Tables(_with_int16(program, chosen))).answer(sample)
        return bool((np.abs(answers - exact) <= tolerance).all())

    if holds(layers):
        return _with_int16(program, layers)
    kept: list[int] = []
    for layer in sorted(layers, key=lambda number: -program.nodes[number].arrays["weight"].size):
        if holds([*kept, layer]):
            kept.append(layer)
    return _with_int16(program, kept)


def _with_int16(program: Program, layers: Collection[int]) -> Program:
    changed = Program(program.d_in)
    changed.nodes = [
        node._replace(settings={"int16": True}) if number in layers else node
        for number, node in enumerate(program.nodes)
    ]
    return changed
