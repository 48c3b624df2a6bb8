"""Lay out trees of any library in the engine's form."""

import math
from collections import deque
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from nextrow.engine.forest import MISSING_GOES_LEFT
from nextrow.engine.program import INPUT, Program


class Split(NamedTuple):
    """Go left if `row[feature] <= threshold`. `missing` holds the engine's flags."""

    feature: int
    threshold: float
    missing: int
    left: Any
    right: Any


class CategorySplit(NamedTuple):
    """Go to `inside` if the value's whole part is among `codes`. Category 0 begins at `lowest`."""

    feature: int
    codes: Collection[int]
    lowest: float
    missing_is_inside: bool
    inside: Any
    outside: Any


Reader = Callable[[Any], Split | CategorySplit | float]


def forest_program(
    d_in: int, outputs: Sequence[Sequence[Any]], base: Sequence[float], read: Reader
) -> Program:
    """`outputs` has the root nodes that add up to each output; `read` opens a node."""
    records: list[Any] = []  # (left, feature, missing, value)

    def branch(slots: list[int], feature: int, threshold: float, missing: int) -> tuple[int, int]:
        left = len(records)
        records.extend([None, None])
        for slot in slots:
            records[slot] = (left, feature, missing, threshold)
        return left, left + 1

    def search(slots: list[int], split: CategorySplit) -> tuple[list[int], list[int]]:
        """A category test is a binary search over the stretches that are inside and outside it.

        Many stretches lead to one child. Each gets a copy of the child's record, and so they
        share the nodes below it.
        """
        codes = set(split.codes)
        starts = sorted(codes ^ {code + 1 for code in codes})
        cuts = [math.nextafter(start or split.lowest, -math.inf) for start in starts] or [math.inf]
        # Stretches alternate, starting outside. NaN is steered to the first or the second.
        missing_stretch = int(split.missing_is_inside)
        found: tuple[list[int], list[int]] = [], []
        stack = [(slots, 0, len(cuts))]
        while stack:
            own, first, last = stack.pop()
            if first == last:
                found[1 - first % 2].extend(own)
                continue
            middle = (first + last) // 2
            flags = MISSING_GOES_LEFT * (missing_stretch <= middle)
            left, right = branch(own, split.feature, cuts[middle], flags)
            stack += [([left], first, middle), ([right], middle + 1, last)]
        return found

    roots = []
    for root in (root for trees in outputs for root in trees):
        roots.append(len(records))
        records.append(None)
        queue = deque([(root, [roots[-1]])])
        while queue:
            node, slots = queue.popleft()
            part = read(node)
            if isinstance(part, Split):
                left, right = branch(slots, *part[:3])
                queue += [(part.left, [left]), (part.right, [right])]
            elif isinstance(part, CategorySplit):
                queue += zip((part.inside, part.outside), search(slots, part), strict=True)
            else:
                for slot in slots:
                    records[slot] = (0, 0, 0, part)
    names = ("left", "feature", "missing", "value")
    arrays = {name: [record[i] for record in records] for i, name in enumerate(names)}
    program = Program(d_in)
    program.add("forest", INPUT, **arrays, roots=roots, n_trees=list(map(len, outputs)), base=base)
    return program
