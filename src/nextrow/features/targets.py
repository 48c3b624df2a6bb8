"""What a model learns to predict, and how much each row counts."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field
from scipy.special import expit

from nextrow.datasets.scored_rows import scored_rows
from nextrow.datasets.store import DayStore, release
from nextrow.engine.columns import column_key, some_of
from nextrow.engine.errors import NextrowError
from nextrow.features.sums_ahead import SumAhead
from nextrow.metrics.correlations import ranks_in_steps
from nextrow.settings import Settings

Task = Literal["classification", "regression"]
LossWeight = Literal["equal", "weight", "profit", "log_weight", "abs_resp"]

_MOST_FIT_ROWS, _CHUNK_ROWS = 4_000_000, 1 << 18


class FittedTargets(NamedTuple):
    """`of` gives any rows' (n, n_targets). The first `n_served` make the answer."""

    of: Callable[[np.ndarray], np.ndarray]
    n_served: int


class Targets(Settings):
    """A classifier learns whether each of these is above zero, and a regressor their values.

    Attributes
    ----------
    returns : names, optional
        By default, all. The one that a trade earns comes first if it is among them.
    sums : bool
        Add the sum of each pair, and of all: five returns give 16 targets.
    n_denoised : int
        Add up to this many leading components of the returns, if they stand above noise.
    softness : float
        Above 0, a label is sigmoid(return / (softness x its standard deviation)).
    ranked : bool
        Learn each label's rank within its step, centred and on the label's own scale.
    ahead : list of SumAhead
        Further auxiliary targets, each a label at a longer horizon.
    """

    returns: tuple[str, ...] | None = Field(default=None, min_length=1)
    sums: bool = False
    n_denoised: int = Field(default=0, ge=0, le=2)
    softness: float = Field(default=0.0, ge=0)
    ranked: bool = False
    ahead: tuple[SumAhead, ...] = ()

    def fit(
        self,
        store: DayStore,
        rows: np.ndarray,
        task: Task,
        served: Sequence[str],
        with_auxiliary: bool = True,
    ) -> FittedTargets:
        """Fit on training rows. Only targets that are made of `served` labels join the answer."""
        returns = store.returns[rows[:: 1 + len(rows) // _MOST_FIT_ROWS]]
        completed = _completer(returns)
        returns, units = completed(returns), np.eye(len(store.schema.returns))
        places, is_served = self._places(store), np.isin(store.schema.returns, served)
        if not is_served[places].any():
            is_served[places] = True  # the config asks to answer by these alone
        mixes = [units[j] for j in places]
        if self.sums and len(mixes) > 1:
            mixes += [a + b for a, b in combinations(mixes, 2)] + [sum(mixes)] * (len(mixes) > 2)
        if self.n_denoised:
            sources = is_served if is_served.sum() > 1 else np.ones_like(is_served)
            found = _components(returns[:, sources])[: self.n_denoised]
            mixes += [mix @ units[sources] for mix in found]
        auxiliary = [mix for mix in mixes if mix[~is_served].any()]
        mixes = [mix for mix in mixes if not mix[~is_served].any()]
        n_served, mixes = len(mixes), mixes + auxiliary * with_auxiliary
        mixing = np.transpose(mixes)
        spread = (returns @ mixing).std(axis=0).clip(1e-30)

        ahead = self.ahead * (with_auxiliary and task == "regression")

        def targets_of(rows: np.ndarray) -> np.ndarray:
            targets = np.empty((len(rows), len(mixes) + len(ahead)), np.float32)
            for part in _whole_days(store.date[rows]):
                values = completed(store.returns[rows[part]]) @ mixing
                if self.ranked:
                    values = spread * _ranked(values, store, rows[part])
                if task == "classification":
                    values = (
                        expit(values / (self.softness * spread)) if self.softness else values > 0
                    )
                targets[part] = np.column_stack([values, *(a.of(store, rows[part]) for a in ahead)])
            release(store.returns)
            return targets

        return FittedTargets(targets_of, n_served)

    def _places(self, store: DayStore) -> list[int]:
        keys = [column_key(name) for name in store.schema.returns]
        if unknown := [name for name in self.returns or () if column_key(name) not in keys]:
            raise NextrowError(
                f"no return {some_of(unknown)} among {some_of(store.schema.returns)}"
            )
        return sorted({keys.index(column_key(name)) for name in self.returns or keys})


def prediction_unit(task: Task, labels: np.ndarray) -> float:
    """The size against which a prediction's rounding is measured: 1, or that of its labels."""
    squares = labels[~np.isnan(labels)] ** 2
    return float(np.sqrt(squares.mean())) if task == "regression" and squares.any() else 1.0


def _whole_days(date: np.ndarray) -> list[slice]:
    """Parts that bound the memory."""
    starts = np.unique(date.searchsorted(date[::_CHUNK_ROWS])).tolist()
    return list(map(slice, starts, [*starts[1:], len(date)]))


def _ranked(values: np.ndarray, store: DayStore, rows: np.ndarray) -> np.ndarray:
    """Each column's ranks within each step, with a mean of 0 and a variance near 1."""
    steps = scored_rows(store, rows)
    ranks = np.column_stack([ranks_in_steps(steps, column) for column in values.T])
    return np.sqrt(12) * ((ranks - 0.5) / np.bincount(steps.step)[steps.step, None] - 0.5)


def _completer(returns: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Fills a missing further label with its straight-line estimate from the row's first."""
    lines = np.zeros((returns.shape[1], 2))
    for j, column in enumerate(returns.T):
        first, other = returns[~np.isnan(column), 0], column[~np.isnan(column)]
        if len(other) and first.var() > 0:
            slope = np.mean((first - first.mean()) * other) / first.var()
            lines[j] = slope, other.mean() - slope * first.mean()
    slope, level = lines.T
    return lambda values: np.where(np.isnan(values), values[:, :1] * slope + level, values)


def _components(returns: np.ndarray) -> list[np.ndarray]:
    """Mixes of the returns whose variance passes the Marchenko-Pastur edge, largest first.

    Each is on the scale of the traded return, and signed to agree with it.
    """
    n_rows, n_returns = returns.shape
    std = returns.std(axis=0).clip(1e-30)
    variances, vectors = np.linalg.eigh(np.atleast_2d(np.cov(returns / std, rowvar=False)))
    edge = (1 + np.sqrt(n_returns / n_rows)) ** 2
    return [v * v[0] * std[0] / std for v in vectors.T[variances > edge][::-1]]


def loss_weights(kind: LossWeight, weight: np.ndarray, returns: np.ndarray) -> np.ndarray:
    """Each row's weight in the loss, with a mean of 1."""
    if kind == "profit":
        values = np.sqrt(np.abs(returns[:, 0])) * np.minimum(weight, 20)
    elif kind == "abs_resp":
        values = np.nanmean(np.abs(returns), axis=1)
    elif kind == "weight":
        values = weight
    else:
        values = np.log1p(weight) if kind == "log_weight" else np.ones(len(weight))
    return (values / values.mean() if values.any() else values + 1).astype(np.float32)
