"""Refits of a booster on the days whose labels have come since it was trained.

A bundle holds no training rows, so the trained trees stand in for them. A refit weighs those trees
afresh, and grows new ones on what they then get wrong. It replaces the refit before it.
"""

from __future__ import annotations

import copy
from typing import Callable, Iterator, NamedTuple

import numpy as np

from .forest import MISSING_GOES_LEFT
from .jit import entry_kernel
from .lessons import DroppedUpdate, Lesson, Objective
from .lowering import Tables
from .machine import Machine
from .program import INPUT, Program

_DEPTH, _N_BINS, _LEARNING_RATE, _FEATURE_SHARE = 4, 32, 0.1, 0.5
_MOST_TREES, _PATIENCE, _STOPPING_SHARE = 100, 8, 0.25
# In rows of average weight.
_LEAST_LEAF, _LEAF_RIDGE = 30.0, 30.0
_MOST_ROWS, _MOST_HALF_LIVES, _EDGE_ROWS = 100_000, 4, 2000


class Refits(NamedTuple):
    """Refit every so many days with labels. A day that is `half_life` such days old counts half."""

    every: int
    half_life: float


class _Tree(NamedTuple):
    """A full tree, level by level. A row goes right if its bin is above the split's."""

    features: np.ndarray
    bins: np.ndarray
    leaves: np.ndarray


def has_trees(program: Program) -> bool:
    return any(node.op == "forest" for node in program.nodes)


class TreeUpdater:
    """A booster as it was last refitted. `taught` leaves it as it is, and gives the next one."""

    def __init__(self, model: Program, settings: Refits, objective: Objective) -> None:
        self.model = self._trained = model
        self._settings, self._objective = settings, objective
        # Each is shuffled, so its first rows are a fair sample. Days are numbered as they come.
        self._kept: list[Lesson] = []
        self._n_days = self._n_days_at_refit = 0

    def compile_kernels(self) -> None:
        ones = np.ones(2)
        next(_boosted(_binned(np.ones((2, 2), np.float32))[1], ones, ones, self._objective))

    def taught(self, lesson: Lesson, check_time: Callable[[], None]) -> TreeUpdater:
        learned, settings = copy.copy(self), self._settings
        day = self._n_days + 1 + np.unique(lesson.day, return_inverse=True)[1]
        learned._n_days = day[-1]
        shuffled = np.random.RandomState(self._n_days).permutation(np.flatnonzero(lesson.weight))
        oldest = learned._n_days - _MOST_HALF_LIVES * settings.half_life
        kept = [old for old in self._kept if old.day.max() > oldest]
        kept.append(lesson._replace(day=day).take(shuffled))
        most = np.arange(_MOST_ROWS // len(kept) + 1)
        learned._kept = [part.take(most) if len(part.day) > len(most) else part for part in kept]
        if learned._n_days - self._n_days_at_refit >= settings.every:
            learned._n_days_at_refit = learned._n_days
            learned.model = learned._refitted(check_time)
        return learned

    def _refitted(self, check_time: Callable[[], None]) -> Program:
        rows, objective = Lesson.joined(self._kept), self._objective
        weight = rows.weight / rows.weight.mean()
        weight *= 0.5 ** ((self._n_days - rows.day) / self._settings.half_life)
        trained = Machine(Tables(self._trained)).answer(rows.inputs)[:, 0]
        share = _share_to_keep(trained, objective.pulls(rows.label - trained), weight)
        error = rows.label - share * trained
        edges, bins = _binned(np.column_stack([rows.inputs, trained]))

        # The newest days say how many trees to grow, and then they are grown on all rows.
        newest = rows.day >= np.quantile(rows.day, 1 - _STOPPING_SHARE)
        losses = [objective.total(error[newest], weight[newest])]
        for _, left in _boosted(bins, error, weight * ~newest, objective):
            check_time()
            losses.append(objective.total(left[newest], weight[newest]))
            if len(losses) - np.argmin(losses) > _PATIENCE:
                break
        n_trees = range(np.argmin(losses))
        trees = [tree for _, (tree, _) in zip(n_trees, _boosted(bins, error, weight, objective))]
        if not np.isfinite(share + sum(tree.leaves.sum() for tree in trees)):
            raise DroppedUpdate("its trees were not finite")

        program = Program(self._trained.d_in)
        answer = program.attach(self._trained, INPUT)
        kept = program.affine(answer, share)
        if trees:
            inputs = program.add("concat", INPUT, answer)
            program.add("add", kept, program.add("forest", inputs, **_forest(trees, edges)))
        return program


def _share_to_keep(trained: np.ndarray, error: np.ndarray, weight: np.ndarray) -> float:
    """The least-squares weight of the trained trees, moved from 1 only by what is beyond chance."""
    terms, size = weight * trained * error, np.sum(weight * trained * trained)
    beyond = max(abs(terms.sum()) - 2 * np.sqrt(np.sum(terms * terms)), 0)
    return float(np.clip(1 + np.sign(terms.sum()) * beyond / size, 0, 2)) if size else 1.0


def _binned(inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each input's upper edges, and its bins. Missing values have the first bin to themselves."""
    edges = np.full((inputs.shape[1], _N_BINS), np.inf, np.float32)
    bins = np.empty(inputs.shape[::-1], np.uint8)
    for j, column in enumerate(np.ascontiguousarray(inputs.T)):
        sample = np.sort(column[:: 1 + len(column) // _EDGE_ROWS])
        sample = sample[np.isfinite(sample)]
        edges[j, 0] = -np.inf
        if len(sample):
            edges[j, 1:-1] = sample[np.arange(1, _N_BINS - 1) * len(sample) // (_N_BINS - 1)]
        _fill_bins(column, edges[j], bins[j])
    return edges, bins


@entry_kernel
def _fill_bins(column: np.ndarray, edges: np.ndarray, bins: np.ndarray) -> None:
    for i in range(len(column)):
        count = 0
        for b in range(_N_BINS):
            count += column[i] > edges[b]
        bins[i] = count


@entry_kernel
def _tally(
    bins: np.ndarray, features: np.ndarray, node: np.ndarray, terms: np.ndarray, sums: np.ndarray
) -> None:
    for k in range(len(features)):
        column, own = bins[features[k]], sums[k]
        for i in range(len(node)):
            own[node[i] * np.uint16(_N_BINS) + column[i]] += terms[i]


def _boosted(
    bins: np.ndarray, error: np.ndarray, weight: np.ndarray, objective: Objective
) -> Iterator[tuple[_Tree, np.ndarray]]:
    """Each tree in turn, with the error that is left after it."""
    rng, rows = np.random.RandomState(0), np.arange(len(error))
    for _ in range(_MOST_TREES):
        tried = rng.permutation(len(bins))[: max(8, int(_FEATURE_SHARE * len(bins)))]
        # A complex number holds a row's pull and its weight, so that one sum adds up both.
        terms = weight * (objective.pulls(error) + 1j)
        node, features, splits = np.zeros(len(error), np.uint8), [], []
        for depth in range(_DEPTH):
            sums = np.zeros((len(tried), 2**depth * _N_BINS), complex)
            _tally(bins, tried, node, terms, sums)
            left = sums.reshape(len(tried), -1, _N_BINS).swapaxes(0, 1).cumsum(axis=2)
            right = left[..., -1:] - left
            gain = sum(side.real**2 / (side.imag + _LEAF_RIDGE) for side in (left, right))
            is_allowed = np.minimum(left.imag, right.imag) >= _LEAST_LEAF
            is_allowed[..., -1] = True  # every row goes left, which is no split at all
            best = np.where(is_allowed, gain, -1).reshape(2**depth, -1).argmax(axis=1)
            features.append(tried[best // _N_BINS])
            splits.append(best % _N_BINS)
            node = 2 * node + (bins[features[-1][node], rows] > splits[-1][node])
        pulls, weights = (np.bincount(node, part, 2**_DEPTH) for part in (terms.real, terms.imag))
        leaves = _LEARNING_RATE * pulls / (weights + _LEAF_RIDGE)
        error = error - leaves[node]
        yield _Tree(np.concatenate(features), np.concatenate(splits), leaves), error


def _forest(trees: list[_Tree], edges: np.ndarray) -> dict[str, np.ndarray]:
    n_leaves, size = 2**_DEPTH, 2 ** (_DEPTH + 1) - 1
    features, splits, leaves = map(np.array, zip(*trees))
    roots, of_leaves = size * np.arange(len(trees)), np.zeros((len(trees), n_leaves))
    return {
        "left": np.hstack([roots[:, None] + 2 * np.arange(n_leaves - 1) + 1, of_leaves]).ravel(),
        "feature": np.hstack([features, of_leaves]).ravel(),
        "missing": np.full(size * len(trees), MISSING_GOES_LEFT),
        "value": np.hstack([edges[features, splits], leaves]).ravel(),
        "roots": roots,
        "n_trees": np.array([len(trees)]),
        "base": np.zeros(1),
    }
