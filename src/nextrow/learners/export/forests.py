"""Lay out trees of any library in the engine's form."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from nextrow.engine.program import INPUT, Program


class Split(NamedTuple):
    """Go left if `row[feature] <= threshold`. `missing` holds the engine's flags."""

    feature: int
    threshold: float
    missing: int
    left: Any
    right: Any


def forest_program(
    d_in: int,
    outputs: Sequence[Sequence[Any]],
    base: Sequence[float],
    read: Callable[[Any], Split | float],
) -> Program:
    """`outputs` has the root nodes that add up to each output; `read` opens a node."""
    left: list[int] = []
    feature, missing, value, roots = [], [], [], []
    for root in (root for trees in outputs for root in trees):
        roots.append(len(left))
        queue = [root]
        for node in queue:
            part = read(node)
            is_split = isinstance(part, Split)
            split = part if isinstance(part, Split) else Split(0, part, 0, None, None)
            left.append(roots[-1] + len(queue) if is_split else 0)
            feature.append(split.feature)
            missing.append(split.missing)
            value.append(split.threshold)
            if is_split:
                queue += [split.left, split.right]
    program = Program(d_in)
    program.add(
        "forest", INPUT, left=left, feature=feature, missing=missing, value=value, roots=roots,
        n_trees=[len(trees) for trees in outputs], base=base,
    )  # fmt: skip
    return program
