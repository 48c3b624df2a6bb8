"""Put a program's nodes in order, and give each a place in the workspace."""

from __future__ import annotations

from collections import defaultdict
from typing import Mapping, NamedTuple, Sequence

import numpy as np

from . import interpreter as codes
from .dense import padded
from .program import INPUT, Program


class Route(NamedTuple):
    """A node to compute. `backwards` takes the inputs of each node from last to first."""

    output: int
    backwards: bool = False


class _Step(NamedTuple):
    """One evaluation of a node, or a skip. Its sources are earlier steps."""

    operands: tuple[int, ...]
    sources: tuple[int, ...]
    width: int


def schedule(
    program: Program,
    operands: Mapping[int, tuple[int, ...]],
    stateful: Sequence[int],
    route: Route | None,
) -> tuple[np.ndarray, int]:
    """The instructions for the stateful nodes and then the route, and the workspace's width."""
    steps: list[_Step] = []

    def visit(root: int, done: dict[int, int]) -> int:
        stack = [root]
        while stack:
            number = stack[-1]
            node = program.nodes[number]
            inputs = node.inputs[:1] if node.op == "select" else node.inputs
            waiting = [source for source in inputs if source not in done]
            if number in done:
                stack.pop()
            elif waiting:
                stack += waiting if route and route.backwards else waiting[::-1]
            else:
                sources = [done[source] for source in inputs]
                # A branch is skipped when no row takes it, so later steps cannot count on it.
                for taken_if, branch in zip((1, 0), node.inputs[len(inputs) :]):
                    skip = len(steps)
                    steps.append(_Step((), (sources[0],), 0))
                    sources.append(visit(branch, dict(done)))
                    steps[skip] = steps[skip]._replace(operands=(codes.SKIP, taken_if, len(steps)))
                done[number] = len(steps)
                steps.append(_Step(operands[number], tuple(sources), node.width))
        return done[root]

    if any(code == codes.CALL for code, *_ in operands.values()):
        steps.append(_Step((codes.RESUME,), (), 0))
    shared: dict[int, int] = {}
    for number in (INPUT, *stateful):
        visit(number, shared)
    if route:
        result = visit(route.output, shared)
        steps.append(_Step((codes.STORE,), (result,), 0))
    return _assemble(steps)


def _assemble(steps: list[_Step]) -> tuple[np.ndarray, int]:
    """A step's place is reused after its last reader, which keeps the workspace in the cache."""
    last_reader = {source: i for i, step in enumerate(steps) for source in step.sources}
    free: dict[int, list[int]] = defaultdict(list)
    lines: list[list[int]] = []
    places, first_lines, stride = [], [], 0
    for i, ((code, *operands), sources, width) in enumerate(steps):
        size = padded(width)
        if not free[size]:
            free[size].append(stride)
            stride += size
        target = free[size].pop()
        places.append(target)
        first_lines.append(len(lines))
        inputs = [(places[source], steps[source].width) for source in sources] or [(0, 0)]
        if code == codes.COPY:
            for place, n_values in inputs:
                lines.append([code, target, n_values, place, n_values])
                target += n_values
        else:
            lines.append([code, target, width, *inputs[0], *operands, *(p for p, _ in inputs[1:])])
        for source in set(sources):
            if last_reader[source] == i:
                free[padded(steps[source].width)].append(places[source])
    table = np.zeros((len(lines), codes.LINE_LENGTH), np.int64)
    for row, line in zip(table, lines):
        row[: len(line)] = line
        if line[0] == codes.SKIP:
            row[6] = first_lines[line[6]]
    return table, stride
