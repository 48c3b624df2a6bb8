"""Important features and interactions, from the paths of trees.

Trees propose the terms, and a screen of all pairs adds those that their greedy splits miss. Both
also pair features that only matter apart, so a stepwise regression then keeps only the terms that
add to the features themselves.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from nextrow.features.column_scaler import ColumnScaler
from nextrow.progress import Report, ignore
from nextrow.studies.eras.design import Design, Term, products
from nextrow.studies.eras.panel import by_era, chunks, sample

_MOST_ROWS, _MOST_CELLS = 200_000, 50_000_000
_MOST_PAIRS, _MOST_SCREENED, _MOST_POWERS = 400, 20, 50
_FALSE_ALARM_RATE = 0.05
_MEASURED_ROWS = 10_000
_LEAST_SHOWN, _N_NULL_PAIRS = 5, 200

# Each kind of tree, with its number of rounds. The first is a plain decision tree.
_TREES: list[tuple[dict[str, Any], int]] = [
    ({"max_depth": 0, "max_leaves": 32, "grow_policy": "lossguide", "eta": 1, "lambda": 0}, 1),
    *(({"max_depth": depth, "colsample_bytree": 0.5, "eta": 0.3}, 20) for depth in range(1, 6)),
]


class Mined(NamedTuple):
    """What the trees found.

    Attributes
    ----------
    importance : (n_features,) array
        Each feature's share of the gain, averaged over the kinds of tree.
    ranked : list of (term, t)
        The best terms in the order of their entry, each with its t statistic.
    least_t : float
        The size that the best of all possible terms reaches on noise at most one time in twenty.
    terms : list
        Those that are kept.
    """

    importance: np.ndarray
    ranked: list[tuple[Term, float]]
    least_t: float
    terms: list[Term]


def mine(
    features: np.ndarray,
    target: np.ndarray,
    rows: np.ndarray,
    n_terms: int,
    seed: int = 0,
    era: np.ndarray | None = None,
    overlap: int = 1,
    n_threads: int = 1,
    report: Report = ignore,
) -> Mined:
    """Find at most `n_terms` terms, from `rows` alone. A target spans `overlap` of their eras."""
    n_features = features.shape[1]
    rows = sample(rows, min(_MOST_ROWS, _MOST_CELLS // n_features), seed)
    inputs, labels = Design(features, rows)(rows), target[rows]
    importance, pairs = np.zeros(n_features), defaultdict[Term, float](float)
    for n_done, trees in enumerate(_grown(inputs, labels, seed, n_threads), start=1):
        gains = np.zeros(n_features)
        for above, feature, gain in (split for tree in trees for split in splits(tree)):
            gains[feature] += gain
            for other in above - {feature}:
                pairs[min(other, feature), max(other, feature)] += gain
        importance += gains / (gains.sum() or 1) / len(_TREES)
        report(n_done / (len(_TREES) + 1))

    important = np.argsort(-importance, kind="stable")[:_MOST_POWERS].tolist()
    candidates = sorted(pairs, key=pairs.__getitem__, reverse=True)[:_MOST_PAIRS]
    candidates += [pair for pair in _screened(inputs, labels) if pair not in candidates]
    candidates += [(j,) * power for j in important if importance[j] for power in (2, 3)]
    # The trees saw these same rows, so the bar allows for every term that they could have put up.
    n_possible = n_features * (n_features + 3) // 2
    least_t = float(-ndtri(_FALSE_ALARM_RATE / 2 / n_possible))
    if era is not None and overlap > 1:
        least_t *= _widening(inputs, labels, era[rows], overlap)
    ranked: list[tuple[Term, float]] = []
    terms: list[Term] = []
    for term, t in _stepwise(inputs, labels, candidates):
        if abs(t) > least_t and len(ranked) == len(terms) < n_terms:
            terms.append(term)
        elif len(ranked) >= _LEAST_SHOWN:
            break
        ranked.append((term, t))
    return Mined(importance, ranked, least_t, terms)


def splits(
    node: dict[str, Any], above: frozenset[int] = frozenset()
) -> Iterator[tuple[frozenset[int], int, float]]:
    """For each split of a dumped tree: the features on the path to it, its own, and its gain."""
    if "split" in node:
        feature = int(node["split"].removeprefix("f"))
        yield above, feature, node["gain"]
        for child in node["children"]:
            yield from splits(child, above | {feature})


def _grown(inputs: np.ndarray, labels: np.ndarray, seed: int, n_threads: int) -> Iterator[Any]:
    import xgboost

    shared = {"max_bin": 16, "min_child_weight": len(labels) / 200, "nthread": n_threads}
    matrix = xgboost.QuantileDMatrix(inputs, labels, max_bin=16, nthread=n_threads)
    for number, (params, n_rounds) in enumerate(_TREES):
        booster = xgboost.train(shared | params | {"seed": seed + number}, matrix, n_rounds)
        yield map(json.loads, booster.get_dump(with_stats=True, dump_format="json"))


def _screened(inputs: np.ndarray, labels: np.ndarray) -> list[Term]:
    """The pairs whose product moves most with the labels.

    If neither feature matters alone, a tree has no reason for the first split. Among hundreds of
    features, it seldom makes it by chance.
    """
    centre, spread = ColumnScaler.fit(inputs[:: 1 + len(inputs) // _MEASURED_ROWS], np.float32)
    centred = labels - labels.mean()
    sums = np.zeros((len(centre), len(centre)), np.float32)
    for chunk in chunks(*inputs.shape):
        values = (inputs[chunk] - centre) / spread
        sums += values.T @ (values * centred[chunk, None])
    first, second = np.triu_indices(len(centre), 1)
    best = np.argsort(-abs(sums[first, second]), kind="stable")[:_MOST_SCREENED]
    return list(zip(first[best].tolist(), second[best].tolist(), strict=True))


def _widening(inputs: np.ndarray, labels: np.ndarray, era: np.ndarray, overlap: int) -> float:
    """How much larger a t statistic runs on noise, because a stock's targets overlap.

    It is measured on random pairs: their sums over neighbouring eras, against unrelated eras'.
    """
    pairs = np.random.default_rng(0).integers(inputs.shape[1], size=(_N_NULL_PAIRS, 2)).tolist()
    by_eras = by_era(era, np.arange(len(era))).values()
    sums = np.array([(labels[r] - labels[r].mean()) @ products(inputs[r], pairs) for r in by_eras])
    near = abs(np.subtract.outer(*[np.arange(len(sums))] * 2)) < overlap
    together, apart = (sums * (near @ sums)).sum(axis=0), (sums**2).sum(axis=0)
    return float(np.sqrt(max(together.sum() / (apart.sum() or 1), 1)))


def _stepwise(
    inputs: np.ndarray, labels: np.ndarray, candidates: list[Term]
) -> Iterator[tuple[Term, float]]:
    """Each time, the term that most improves a linear fit on the inputs and the terms before it."""
    n_rows, n_fixed = len(inputs), inputs.shape[1] + 1
    width = n_fixed + len(candidates) + 1
    gram = np.zeros((width, width))
    for chunk in chunks(n_rows, width):
        values, y = inputs[chunk], labels[chunk]
        columns = np.column_stack([np.ones_like(y), values, products(values, candidates), y])
        gram += columns.T @ columns
    fixed, crossed, rest = gram[:n_fixed, :n_fixed], gram[:n_fixed, n_fixed:], gram[n_fixed:]
    # What the inputs leave unexplained, of each candidate and of the labels, which come last.
    left = rest[:, n_fixed:] - crossed.T @ np.linalg.solve(fixed + 1e-3 * np.eye(n_fixed), crossed)
    negligible = 1e-3 * gram.diagonal()[n_fixed:-1]
    for n_free in range(n_rows - n_fixed - 1, 0, -1):
        size, unexplained = left.diagonal()[:-1], left[-1, -1]
        fit = left[-1, :-1] / np.sqrt(np.where(size > negligible, size, np.inf))
        if not fit.any() or unexplained <= 1e-4 * gram[-1, -1]:
            return
        best = int(np.abs(fit).argmax())
        yield candidates[best], float(fit[best] / np.sqrt(unexplained / n_free))
        left = left - np.outer(left[best], left[best]) / left[best, best]
