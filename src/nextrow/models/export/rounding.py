"""Let a large net read int16 weights on the rows where that cannot be seen in its outputs.

Rounding a layer's weights adds an error that grows with the length of the layer's input, whatever
its direction. So each layer gets a length, and reads its float32 weights for any longer input.
"""

import numpy as np

from nextrow.engine.integer_dense import LEAST_NET_WEIGHTS, LEAST_ROUNDED_WEIGHTS
from nextrow.engine.lowering import Tables
from nextrow.engine.machine import Machine
from nextrow.engine.optimise import int16_tolerance, with_int16
from nextrow.engine.program import INPUT, Node, Program

_N_PROBES = 240
_SCALES = (1, 0.1, 0.3, 3)
_STEEPEST_SLOPES = {"sigmoid": 0.25, "tanh": 1.0, "softmax": 0.5, "clip": 1.0}
_JUMPING = ("greater", "at_least", "bucket", "embed", "forest", "sign", "truncate")


def large_layers(program: Program) -> list[int]:
    """The dense layers that are worth rounding. A small net has none."""
    sizes = {i: n.arrays["weight"].size for i, n in enumerate(program.nodes) if n.op == "dense"}
    layers = [i for i, size in sizes.items() if size >= LEAST_ROUNDED_WEIGHTS]
    return layers if sum(sizes[i] for i in layers) >= LEAST_NET_WEIGHTS else []


def with_guarded_int16(program: Program) -> Program:
    """The lengths are found on made-up inputs, so they hold for rows of any kind."""
    layers, learned = large_layers(program), _after_a_layer(program)
    # The least change before a jump could move an output by any amount.
    if not layers or any(_kind(program.nodes[number]) in _JUMPING for number in learned):
        return program
    core, numbers, units = _core(program, learned)
    rng = np.random.default_rng(0)
    probes = np.vstack([s * units * rng.normal(size=(_N_PROBES, core.d_in)) for s in _SCALES])
    rounded = Machine(Tables(with_int16(core, [numbers[i] for i in layers]))).answer(probes)
    inputs = [core.nodes[numbers[i]].inputs[0] for i in layers]
    core.add("concat", core.output, *inputs)
    ends = np.cumsum([program.d_out, *(core.nodes[i].width for i in inputs)])
    exact, *values = np.split(Machine(Tables(core)).answer(probes), ends[:-1], axis=1)

    with np.errstate(all="ignore"):
        lengths = np.transpose([np.linalg.norm(value, axis=1) for value in values])
        usual = np.median(lengths[:_N_PROBES], axis=0)
        errors = np.abs(rounded - exact) / int16_tolerance(exact[:_N_PROBES]).clip(1e-30)
        # How many times the usual lengths every probe could have had, and stayed within bounds.
        reach = np.min((lengths / usual).max(axis=1) / errors.max(axis=1))
    if not reach > 0.5:
        return program
    limits = dict(zip(layers, (usual * min(reach, 1e3)).tolist(), strict=True))
    guarded = Program(program.d_in)
    for number, node in enumerate(program.nodes[1:], 1):
        if number in limits:
            guarded.add("guarded_dense", *node.inputs, **node.arrays, length=limits[number])
        else:
            guarded.add(node.op, *node.inputs, **node.parameters)
    return guarded


def _kind(node: Node) -> str:
    return node.settings["kind"] if node.op == "activation" else node.op


def _after_a_layer(program: Program) -> list[int]:
    """The dense layers, and all that depends on one."""
    found: set[int] = set()
    for number, node in enumerate(program.nodes):
        if node.op == "dense" or found & set(node.inputs):
            found.add(number)
    return sorted(found)


def _core(program: Program, learned: list[int]) -> tuple[Program, dict[int, int], np.ndarray]:
    """The part to probe, each node's number in it, and a fitting size for each of its inputs.

    It starts after the net's own scaling, since the units of raw rows are unknown. It ends in
    straight lines, since a sigmoid would hide an error on all but the rows that matter.
    """
    nodes = program.nodes
    entries = sorted({source for i in learned for source in nodes[i].inputs} - set(learned))
    units = dict.fromkeys(entries, 1.0)
    for node in nodes:
        if node.op == "dense" and node.inputs[0] in units:
            gain = np.linalg.norm(node.arrays["weight"], axis=1).mean()
            units[node.inputs[0]] = 1 / max(float(gain), 1e-30)
    widths = [nodes[entry].width for entry in entries]
    core, numbers = Program(sum(widths)), {}
    for entry, end in zip(entries, np.cumsum(widths), strict=True):
        is_fixed = nodes[entry].op == "constant"
        places = range(end - nodes[entry].width, end)
        numbers[entry] = core.constant(**nodes[entry].arrays) if is_fixed else core.take(places)
    hidden = program.ancestors([i for i in learned if nodes[i].op == "dense"]) | {INPUT}
    for number in learned:
        node, inputs = nodes[number], [numbers[source] for source in nodes[number].inputs]
        if number not in hidden and _kind(node) in _STEEPEST_SLOPES:
            numbers[number] = core.affine(inputs[0], _STEEPEST_SLOPES[_kind(node)])
        else:
            numbers[number] = core.add(node.op, *inputs, **node.parameters)
    return core, numbers, np.repeat([units[entry] for entry in entries], widths)
