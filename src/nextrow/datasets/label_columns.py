"""Notice a column that is a label, before it is taken for a feature."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from nextrow.engine.columns import column_key

# Real order-book imbalance reaches about half of this.
TOO_GOOD = 0.9

_AHEAD = {"resp", "responder", "target", "targets", "label", "labels"}
_AHEAD |= {"fwd", "forward", "future", "fut", "next", "lead", "ahead", "tomorrow"}
_BEHIND = {"feature", "lag", "lagged", "prev", "previous", "past", "last", "revealed"}
_SAMPLE_ROWS, _LEAST_ROWS, _WORTH_A_LOOK, _LEAST_ERRORS = 4000, 50, 0.4, 6


class Twin(NamedTuple):
    """A feature that puts the rows in nearly the order of a label."""

    feature: str
    label: str
    agreement: float

    def __str__(self) -> str:
        return (
            f"it ranks the rows as the label {self.label!r} does, to {self.agreement:.1%}, so it "
            "seems to know the future"
        )


def is_named_like_a_label(name: str, labels: Sequence[str] = ()) -> bool:
    """Whether its name says that it looks ahead, or is one of `labels` but for the numbers.

    >>> [is_named_like_a_label(n, ["pnl_1d"]) for n in ("fwdRet", "pnl_5d", "lagged_target", "pe")]
    [True, True, False, False]
    """
    words = _words(name)
    if _BEHIND & set(words):
        return False
    is_sibling = len("".join(words)) >= 3 and words in map(_words, labels)
    return bool(_AHEAD & set(words)) or words == ["y"] or is_sibling


def find_twins(
    features: np.ndarray,
    feature_names: Sequence[str],
    labels: np.ndarray,
    label_names: Sequence[str],
    step_starts: np.ndarray | None = None,
) -> list[Twin]:
    """The features that are too good to be true, the closest first.

    Agreement is the rank correlation, over the most that the two columns' ties allow. So a return
    is the twin of its own sign.

    Parameters
    ----------
    features, labels : (n, n_features) and (n, n_labels) arrays
        Any value may be missing. A few thousand rows are read.
    step_starts : array, optional
        The first row of each time step, and then the end. With it, a label that is a column less
        its step's mean is found too.
    """
    starts = np.arange(len(labels) + 1) if step_starts is None else step_starts
    rows, sizes = _sample(starts, ~np.isnan(labels[:, 0]))
    if len(rows) < _LEAST_ROWS:
        return []
    views = [(features[rows].astype(np.float64), labels[rows].astype(np.float64))]
    if np.median(sizes) > 2:
        views.append((_less_step_mean(views[0][0], sizes), _less_step_mean(views[0][1], sizes)))
    twins = []
    for x, y in views:
        some = slice(None, None, 1 + 3 * len(x) // _SAMPLE_ROWS)  # enough to pick the suspects
        for i, j in np.argwhere(np.abs(_rough_correlations(x[some], y[some])) > _WORTH_A_LOOK):
            if (agreement := _agreement(x[:, i], y[:, j])) >= TOO_GOOD:
                twins.append(Twin(feature_names[i], label_names[j], agreement))
    return sorted(twins, key=lambda twin: -twin.agreement)


def _words(name: str) -> list[str]:
    return re.findall("[a-z]+", column_key(re.sub("(?<=[a-z])(?=[A-Z])", "_", name)))


def _sample(starts: np.ndarray, is_known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of some whole steps that have labels, and the steps' sizes."""
    steps = np.flatnonzero(np.logical_or.reduceat(is_known, starts[:-1]))
    steps = np.random.default_rng(0).choice(steps, min(len(steps), _SAMPLE_ROWS), replace=False)
    sizes = np.minimum(starts[steps + 1] - starts[steps], _SAMPLE_ROWS // 8)
    sizes = sizes[sizes.cumsum() <= _SAMPLE_ROWS]
    firsts = starts[steps[: len(sizes)]] - (sizes.cumsum() - sizes)
    return np.repeat(firsts, sizes) + np.arange(sizes.sum()), sizes


def _less_step_mean(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    starts = sizes.cumsum() - sizes
    counts = np.add.reduceat(~np.isnan(values), starts, dtype=int)
    means = np.add.reduceat(np.nan_to_num(values), starts) / np.maximum(counts, 1)
    return values - np.repeat(means, sizes, axis=0)


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    """Of each column. A missing value gets the middle rank, which is zero."""
    ranks = pl.DataFrame(values, orient="row").fill_nan(None).select(pl.all().rank())
    return ranks.select((pl.all() - pl.all().mean()).fill_null(0)).to_numpy()


def _rough_correlations(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    a, b = _centred_ranks(x), _centred_ranks(y)
    sizes = np.einsum("ni,nj->ij", a * a, ~np.isnan(y))
    sizes *= np.einsum("ni,nj->ij", ~np.isnan(x), b * b)
    return np.einsum("ni,nj->ij", a, b) / np.sqrt(np.maximum(sizes, 1))


def _agreement(x: np.ndarray, y: np.ndarray) -> float:
    pairs = np.column_stack([x, y])[~np.isnan(x + y)]
    if len(pairs) < _LEAST_ROWS:
        return 0.0
    a, b = _centred_ranks(pairs).T
    a = a if a @ b >= 0 else -a
    if (a @ b) ** 2 * len(a) < _LEAST_ERRORS**2 * (a @ a) * (b @ b):
        return 0.0  # a few rare values can meet a label's extremes by chance
    return float(a @ b / max(np.sort(a) @ np.sort(b), 1))
