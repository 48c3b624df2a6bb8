"""Join transforms, members and their blend into one program.

Beside the score it builds a shortcut for the action. A trimmed mean never falls when a member
rises, so blending with -inf, and then +inf, for the members that have not run gives bounds on
the score. Once both bounds lie on one side of the threshold, the action is exactly known.
"""

from __future__ import annotations

from collections import Counter
from functools import reduce
from typing import NamedTuple, Sequence

import numpy as np

from .blend import family_shares, n_trimmed
from .errors import NextrowError
from .program import CALLS, DENSE_OPS, INPUT, Program

_MOST_CHECKS = 3


class Member(NamedTuple):
    """One trained model, and the causal transforms that feed it.

    `regime` is the rows that it serves: "all", or under a switch "regular" or "busy". `basis` is
    the node of `model` that online updates read, in a bundle for batches.
    """

    name: str
    family: str
    transforms: Program
    model: Program
    regime: str = "all"
    basis: int | None = None

    @property
    def cost(self) -> int:
        """A rough measure of its time a row: the weights that it reads, or their equal in trees."""
        return sum(
            400 * len(node.arrays["roots"]) if node.op == "forest" else node.arrays["weight"].size
            for node in self.model.nodes
            if node.op in (*DENSE_OPS, "recurrent", "forest")
        ) + sum(CALLS[n.op].cost(n.parameters) for n in self.model.nodes if n.op in CALLS)

    @property
    def libraries(self) -> list[str]:
        """The libraries that serve it, where the engine cannot."""
        return sorted({n.settings["library"] for n in self.model.nodes if n.op == "library"})


def _check_cost(n_members: int, n_labels: int) -> int:
    """What a check must stand to save, in weights. It sorts all answers twice, and may fail."""
    return 6000 * n_members + 60 * n_labels * n_members**2


class Blend(NamedTuple):
    """How members' answers become an action.

    Attributes
    ----------
    keep, busy_keep : float
        The share of values that each stage keeps. Busy rows use `busy_keep` in the second.
    threshold : float
        A row of positive weight is traded if its score is at least this.
    switch : Program or None
        From a row to 1 if it is busy, else 0.
    offset : Program or None
        From a row to a number that is added to its score.
    weights : dict or None
        Each family's weight. With them the second stage is the weighted mean of the families, each
        of which gives the middle mean of its labels.
    scale : float
        The blend is multiplied by this, which is above zero.
    """

    keep: float = 0.6
    busy_keep: float = 0.5
    threshold: float = 0.5
    switch: Program | None = None
    offset: Program | None = None
    weights: dict[str, float] | None = None
    scale: float = 1.0


class Ensemble:
    """`program` has a node `score`, and a node `bound` on the same side of the threshold.

    Every member is in the program, even if it is not among the `active` ones, so that ensembles of
    the same members can hand their state on. Only its transforms then run.
    """

    def __init__(self, d_in: int, members: Sequence[Member], blend: Blend, active: Sequence[int]):
        self.program = program = Program(d_in)
        self._members, self._blend = members, blend
        # Training saw float32 values with infinities missing, so serving must too.
        row = program.activation(INPUT, "finite")
        shared: dict[object, int] = {}
        inputs = self._inputs = [program.attach_sharing(m.transforms, row, shared) for m in members]
        is_busy = program.attach(blend.switch, row) if blend.switch else None
        self._offset = program.attach(blend.offset, row) if blend.offset else None
        models = [program.attach_all(m.model, source) for m, source in zip(members, inputs)]
        self._nodes = {i: models[i] for i in active}
        self._answers = {i: nodes[-1] for i, nodes in self._nodes.items()}

        self.score, self.bound = self._bag("regular", blend.keep)
        if is_busy is not None:
            busy_score, busy_bound = self._bag("busy", blend.busy_keep)
            self.score = program.add("select", is_busy, busy_score, self.score)
            self.bound = program.add("select", is_busy, busy_bound, self.bound)

    def add_corrections(self) -> tuple[int, dict[int, tuple[int, int]]]:
        """Blend again, with a linear correction on each member that has a basis.

        Returns a node of each such member's answer and basis, then the two blends; and for each
        such member, its `correction` node and the width of its basis.
        """
        program, shown, corrections = self.program, [], {}
        for i, nodes in self._nodes.items():
            place = self._members[i].basis
            if place is not None:
                shown += [nodes[-1], nodes[place]]
                self._answers[i] = program.add("correction", nodes[place], nodes[-1])
                corrections[i] = self._answers[i], program.nodes[nodes[place]].width
        updated = self._blended(list(self._answers), self._blend.keep, (), 0)
        return program.add("concat", *shown, self.score, updated), corrections

    def show_inputs(self, learning: Sequence[int]) -> tuple[int, dict[int, slice]]:
        """A node of these members' inputs, the answers of those that are active, and the blend.

        Returns it with where each active one's inputs are, which does not depend on the others.
        """
        program, places, column = self.program, {}, 0
        for node in dict.fromkeys(self._inputs[i] for i in learning):
            places[node] = slice(column, column + program.nodes[node].width)
            column = places[node].stop
        active = [i for i in learning if i in self._answers]
        shown = program.add("concat", *places, *(self._answers[i] for i in active), self.score)
        return shown, {i: places[self._inputs[i]] for i in active}

    def _bag(self, regime: str, keep: float) -> tuple[int, int]:
        bag = [i for i in self._answers if self._members[i].regime in ("all", regime)]
        widths = {(self._members[i].family, self._members[i].model.d_out) for i in bag}
        if not bag or len(widths) > len(dict(widths)):
            raise NextrowError(f"{regime} rows need members, and a family's must agree in outputs")
        program, spare = self.program, self._spare(bag, keep, dict(widths))
        score = bound = self._blended(bag, keep, (), 0)

        threshold = np.float32(self._blend.threshold)
        if float(threshold) < self._blend.threshold:
            threshold = np.nextafter(threshold, np.float32(np.inf))
        saving = sum(self._members[i].cost for i in spare)
        n_checks = min(
            len(spare), _MOST_CHECKS, saving // _check_cost(len(bag), max(dict(widths).values()))
        )
        for check in range(1, n_checks + 1):
            unknown = spare[: len(spare) * check // n_checks]
            low, high = (self._blended(bag, keep, unknown, value) for value in (-np.inf, np.inf))
            sides = [program.add("bucket", node, edges=[[threshold]]) for node in (low, high)]
            bound = program.add("select", program.add("subtract", *sides), bound, low)
        return score, bound

    def _spare(self, bag: list[int], keep: float, widths: dict[str, int]) -> list[int]:
        """The dearest members that can all be unknown while the score still has finite bounds."""
        sizes = Counter(self._members[i].family for i in bag)
        spare: list[int] = []
        for i in sorted(bag, key=lambda i: -self._members[i].cost):
            unknown = Counter(self._members[j].family for j in (*spare, i))
            lost = [f for f, n in unknown.items() if n > n_trimmed(sizes[f], self._blend.keep)]
            n_trimmed_away = 0 if self._blend.weights else n_trimmed(sum(widths.values()), keep)
            if sum(widths[family] for family in lost) <= n_trimmed_away:
                spare.append(i)
        return spare

    def _blended(self, bag: list[int], keep: float, unknown: Sequence[int], value: float) -> int:
        program = self.program
        families: dict[str, list[int]] = {}
        for i in bag:
            node, width = self._answers[i], self._members[i].model.d_out
            if i in unknown:
                node = program.constant([value] * width)
            families.setdefault(self._members[i].family, []).append(node)

        def blend(nodes: list[int], n_members: int, keep: float) -> int:
            joined = program.add("concat", *nodes)
            return program.add("middle_mean", joined, n_members=n_members, keep=keep)

        labels = [blend(nodes, len(nodes), self._blend.keep) for nodes in families.values()]
        if self._blend.weights:
            shares = family_shares(self._blend.weights, list(families))
            terms = [
                program.affine(blend([node], program.nodes[node].width, keep), share)
                for node, share in zip(labels, shares)
                if share
            ]
            score = reduce(lambda total, term: program.add("add", total, term), terms)
        else:
            score = blend(labels, sum(program.nodes[node].width for node in labels), keep)
        if self._blend.scale != 1:
            score = program.affine(score, self._blend.scale)
        return score if self._offset is None else program.add("add", score, self._offset)
