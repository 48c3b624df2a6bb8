"""Fill a panel's missing labels, period by period, in refill rounds."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear
from threadpoolctl import threadpool_limits

from nextrow.models.learner import Learner
from nextrow.progress import Report, ignore
from nextrow.studies.allocation import peers
from nextrow.studies.allocation.features import WINDOW, FeatureMeans, standardise
from nextrow.studies.allocation.panel import EntityPanel, carry_forward
from nextrow.studies.allocation.pooled import PooledModels

# Draws follow a t distribution, since a few entities jump far more than the rest.
_TAIL_DEGREES = 4


class FilledPanel(NamedTuple):
    """Labels, with predictions in their gaps. Each array is (n_periods, n_entities).

    Attributes
    ----------
    rounds : list of arrays
        The values after each refill round.
    weights : dict
        The share of each pooled model's step that the last period took.
    scale, spread
        What the targets are modelled as, and each prediction's standard error on that scale.
    """

    rounds: list[np.ndarray]
    weights: dict[str, float]
    scale: "_Scale"
    spread: np.ndarray

    @property
    def values(self) -> np.ndarray:
        return self.rounds[-1]

    def draw(self, rows: tuple[np.ndarray, ...], rng: np.random.Generator) -> np.ndarray:
        """One plausible set of values for these (periods, entities)."""
        centre = self.scale.forward(self.values[rows])
        noise = rng.standard_t(_TAIL_DEGREES, len(centre)) * np.sqrt(1 - 2 / _TAIL_DEGREES)
        return self.scale.back(centre + self.spread[rows] * noise)


class _Scale(NamedTuple):
    """Positive targets are modelled by their square roots, since large ones take large steps."""

    power: float

    def forward(self, values: np.ndarray) -> np.ndarray:
        return np.sign(values) * abs(values) ** self.power

    def back(self, values: np.ndarray) -> np.ndarray:
        return np.sign(values) * abs(values) ** (1 / self.power)


# The matrices are small, so more threads would only wait for each other.
@threadpool_limits.wrap(1, user_api="blas")
def forecast(
    panel: EntityPanel,
    learner: Learner | None,
    *,
    look_ahead: bool = False,
    n_rounds: int = 3,
    seed: int = 0,
    report: Report = ignore,
) -> FilledPanel:
    """Predict every missing label. Without a learner, the peers predict alone.

    A round fits the pooled models on the target features that the last round filled in, and then
    predicts the periods in order. Without `look_ahead`, a prediction rests on its own period and
    earlier ones only, and so does everything that is fitted or scaled for it.
    """
    first_labels = panel.labels[panel.period_has_labels.argmax()]
    scale = _Scale(0.5 if np.nanmin(first_labels) > 0 else 1.0)
    labels, means = scale.forward(panel.labels), FeatureMeans(panel.features, look_ahead)
    to_predict = panel.has_row & ~panel.is_labelled
    pooled = PooledModels(labels, to_predict, means, learner, seed) if learner else None
    never_negative = ~np.logical_or.accumulate((labels < 0).any(axis=1))[:, None]
    path, rounds = carry_forward(labels), []
    for number in range(n_rounds if pooled else 1):
        if pooled:
            pooled.refit(path)
        walk = _Walk(labels, panel.has_row, means.traits, pooled)
        # The next round learns from the forward path: a smoothed one holds the label to predict.
        path = walk.mean
        mean, variance = walk.smoothed() if look_ahead else (walk.mean, walk.variance)
        values = scale.back(np.where(never_negative, mean.clip(0), mean))
        rounds.append(np.where(panel.is_labelled, panel.labels, values))
        report((number + 1) / n_rounds)
    weights = dict(zip(pooled.names, walk.weights.tolist(), strict=True)) if pooled else {}
    return FilledPanel(rounds, weights, scale, np.sqrt(variance))


class _Walk:
    """A Kalman filter for each entity. Its step is the pooled models' blend plus the peers'."""

    def __init__(
        self,
        labels: np.ndarray,
        has_row: np.ndarray,
        traits: np.ndarray,
        pooled: PooledModels | None,
    ) -> None:
        self._labels, self._traits, self._pooled = labels, traits, pooled
        self.mean, self.variance = labels.copy(), np.where(np.isnan(labels), np.nan, 0.0)
        # What was expected of each value before its own label was seen, for the smoother.
        self._expected, self._expected_variance = np.full((2, *labels.shape), np.nan)
        self._persistence = np.ones(len(labels))
        self._blend = _Blend(len(pooled.names) if pooled else 0)
        self._squares: list[float] = []
        has_gaps = np.isnan(labels) & np.logical_or.accumulate(has_row)
        for period in range(len(labels)):
            if period and not np.isnan(self.mean[period - 1]).all():
                self._step(period, has_gaps[period].any())
            self._enter(period, has_row[period])

    @property
    def weights(self) -> np.ndarray:
        return self._blend.weights

    def _step(self, period: int, has_gaps: bool) -> None:
        live = ~np.isnan(self.mean[period - 1])
        past, labels = self.mean[max(period - WINDOW, 0) : period, live], self._labels[period, live]
        known, start = ~np.isnan(labels), past[-1]
        self._persistence[period] = persistence = _persistence(past)
        doubt = persistence**2 * self.variance[period - 1, live]
        if self._pooled:
            steps = self._pooled.steps(self.mean[:period])[live]
            start = start + steps @ self._blend.weights
            self._blend.learn(steps[known], (labels - past[-1])[known])
        usual = np.mean(self._squares[-WINDOW:]) if self._squares else np.var(start)
        usual = float(usual) or 1e-12
        if known.any():
            self._squares.append(np.mean((labels - start)[known] ** 2))
        if not has_gaps and not doubt.any():
            return
        blocks, noise_shape = peers.likeness(past, self._traits[period, live])
        step = peers.borrow(blocks, noise_shape, labels - start, doubt, usual)
        variance = doubt + step.noise + np.where(known, 0, step.variance)
        self._expected[period, live] = start + step.mean
        self._expected_variance[period, live] = variance
        self.mean[period, live] = np.where(known, labels, start + step.mean)
        self.variance[period, live] = np.where(known, 0, variance)

    def _enter(self, period: int, has_row: np.ndarray) -> None:
        """An entity with no label yet starts where entities with its traits stand."""
        values = self.mean[period]
        is_new, is_placed = has_row & np.isnan(values), ~np.isnan(values)
        if not is_new.any() or not is_placed.any():
            return
        both, centre = is_new | is_placed, values[is_placed].mean()
        ones, doubt = np.ones(both.sum()), np.nan_to_num(self.variance[period, both])
        blocks = peers.as_blocks(ones[:, None], standardise(self._traits[period, both]))
        usual = values[is_placed].var() or 1e-12
        level = peers.borrow(blocks, ones, values[both] - centre, doubt, usual)
        values[is_new] = (centre + level.mean)[is_new[both]]
        self.variance[period, is_new] = (level.variance + level.noise)[is_new[both]]

    def smoothed(self) -> tuple[np.ndarray, np.ndarray]:
        """Spread each later label's surprise back over the gap before it (Rauch-Tung-Striebel)."""
        mean, variance = self.mean.copy(), self.variance.copy()
        for later in range(len(mean) - 1, 0, -1):
            now, expected_variance = later - 1, self._expected_variance[later]
            gain = self._persistence[later] * variance[now] / expected_variance
            mean[now] += np.nan_to_num(gain * (mean[later] - self._expected[later]))
            variance[now] += np.nan_to_num(gain**2 * (variance[later] - expected_variance))
        # Before the panel's first label, there is nothing but the future to go by.
        mean, variance = (carry_forward(values[::-1])[::-1] for values in (mean, variance.clip(0)))
        return (
            np.nan_to_num(mean, nan=np.nanmean(self._labels)),
            np.nan_to_num(variance, nan=np.nanvar(self._labels)),
        )


class _Blend:
    """Weights from 0 to 1, by least squares on steps that each model predicted out of sample."""

    def __init__(self, n_models: int) -> None:
        self.weights = np.full(n_models, 0.5)
        self._products = np.zeros((n_models, n_models + 1))

    def learn(self, predicted: np.ndarray, steps: np.ndarray) -> None:
        if not predicted.any() or not steps.any():
            return
        # Each period counts alike, so that one great jump does not set the weights for good.
        self._products += predicted.T @ np.column_stack([predicted, steps]) / np.mean(steps**2)
        gram, along = self._products[:, :-1], self._products[:, -1]
        penalty = np.diag(0.01 * np.diag(gram) + 1e-9 * np.trace(gram))
        root = np.linalg.cholesky((gram + penalty) / np.trace(gram))
        target = np.linalg.solve(root, along / np.trace(gram))
        self.weights = lsq_linear(root.T, target, bounds=(0, 1), method="bvls").x


def _persistence(path: np.ndarray) -> float:
    """How much of a surprise lasts into the next period: 1 for a random walk, 0 for pure noise.

    Steps of a series that keeps the share p of a surprise have the autocorrelation (p - 1) / 2.
    """
    steps = standardise(np.diff(path, axis=0).T)
    if steps.shape[1] < 2 or not steps.any():
        return 1.0
    return float(np.clip(1 + 2 * np.mean(steps[:, 1:] * steps[:, :-1]) / np.mean(steps**2), 0, 1))
