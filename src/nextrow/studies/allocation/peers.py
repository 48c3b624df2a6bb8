"""Borrow a period's step from the labelled entities that are most alike.

This is a Gaussian process over entities, written as a Bayesian linear model so that its cost is
linear in their number. Each way of being alike is a block of columns, and the period's own labels
decide how much each block counts.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from nextrow.studies.allocation.features import WINDOW, standardise

# With fewer labels than this, a period cannot tell how large its steps are.
MIN_LABELS = 5
_MAX_COLUMNS = 80
_PATH_DECAY = 0.8
_LEVEL_WIDTH = 2.0
# The prior's spread on the log of each block's variance. A period has few labels to go by.
_PRIOR_SPREAD = 0.7


class Borrowed(NamedTuple):
    """For each entity: the step it shares with its peers, that step's variance, and its noise's."""

    mean: np.ndarray
    variance: np.ndarray
    noise: np.ndarray


def likeness(path: np.ndarray, traits: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Blocks that describe each entity's level, path and traits, and its relative noise.

    `path` is (n_periods, n_entities), up to the last period, which has no gaps.
    """
    level = standardise(path[-1][:, None]).clip(-4, 4)
    steps = np.nan_to_num(np.diff(path[-WINDOW:], axis=0)).T
    bends = np.exp(-(((level - np.linspace(-6, 6, 9)) / _LEVEL_WIDTH) ** 2))
    curve = np.hstack([level**0, level, level**2])

    def beyond_level(values: np.ndarray) -> np.ndarray:
        rest = values - curve @ np.linalg.lstsq(curve, values)[0]
        # Where the level explains all, as among three entities, the rest is rounding error.
        return rest * (abs(rest).max(axis=0) > 1e-9 * abs(values).max(axis=0))

    own_steps = beyond_level(steps)
    noise_shape = _noise_shape(own_steps, curve[:, :2])
    recent_steps = own_steps * _PATH_DECAY ** np.arange(steps.shape[1])[::-1]
    own_traits = np.sqrt(noise_shape)[:, None] * beyond_level(standardise(traits))
    return as_blocks(level**0, level, bends, recent_steps, own_traits), noise_shape


def as_blocks(*blocks: np.ndarray) -> list[np.ndarray]:
    """Scale each so that a row's mean square sum is 1. A wide one keeps its main components."""
    kept = []
    for block in blocks:
        if block.shape[1] > _MAX_COLUMNS:
            rows, sizes, _ = np.linalg.svd(block, full_matrices=False)
            block = (rows * sizes)[:, :_MAX_COLUMNS]
        if (size := np.sqrt((block**2).sum() / len(block))) > 0:
            kept.append(block / size)
    return kept


def borrow(
    blocks: list[np.ndarray],
    noise_shape: np.ndarray,
    steps: np.ndarray,
    doubt: np.ndarray,
    usual_variance: float,
) -> Borrowed:
    """Regress the known `steps` on the blocks, and predict every entity's.

    `doubt` is the variance of the value that each step starts from, which is not zero after a gap.
    `usual_variance` is a step's, for periods that have too few labels to show their own.
    """
    known = ~np.isnan(steps)
    design = np.hstack(blocks)
    block_of = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    evidence = _Evidence(design[known], block_of, steps[known], doubt[known], noise_shape[known])
    log_variances = np.full(len(blocks) + 1, np.log(usual_variance / (len(blocks) + 1)))
    if known.sum() >= MIN_LABELS:
        squares = steps[known] ** 2 + 1e-9 * usual_variance
        size = np.average(squares, weights=1 / (doubt[known] + np.median(squares)))
        log_variances = evidence.best(np.log(size / len(log_variances)) - 1, len(log_variances))
    weights, root, *_ = evidence.posterior(log_variances)
    variance = ((design @ root) ** 2).sum(axis=1)
    return Borrowed(design @ weights, variance, np.exp(log_variances[-1]) * noise_shape)


class _Evidence(NamedTuple):
    """The labelled entities. The last log variance is the noise's, and the rest are the blocks'."""

    design: np.ndarray
    block_of: np.ndarray
    steps: np.ndarray
    doubt: np.ndarray
    noise_shape: np.ndarray

    def posterior(self, log_variances: np.ndarray) -> tuple[np.ndarray, ...]:
        """The weights' mean, a square root of their covariance, and each step's error variance."""
        errors = self.doubt + np.exp(log_variances[-1]) * self.noise_shape
        scales = np.exp(log_variances[self.block_of] / 2)
        whitened = self.design * scales / np.sqrt(errors)[:, None]
        factor = np.linalg.cholesky(whitened.T @ whitened + np.eye(len(scales)))
        root = scales[:, None] * lapack.dtrtri(factor, lower=True)[0].T
        return root @ (root.T @ (self.design.T @ (self.steps / errors))), root, errors

    def best(self, centre: float, n_variances: int) -> np.ndarray:
        """The most probable log variances, under a normal prior around `centre`."""

        def loss(log_variances: np.ndarray) -> tuple[float, np.ndarray]:
            weights, root, errors = self.posterior(log_variances)
            priors = np.exp(log_variances[self.block_of])
            misses = (self.steps - self.design @ weights) / errors
            off_centre = (log_variances - centre) / _PRIOR_SPREAD
            log_determinant = np.log(errors).sum() - np.log(np.diag(root) ** 2 / priors).sum()
            value = self.steps @ misses + log_determinant + off_centre @ off_centre
            by_weight = 1 - (weights**2 + (root**2).sum(axis=1)) / priors
            by_error = 1 / errors - ((self.design @ root) ** 2).sum(axis=1) / errors**2 - misses**2
            slopes = [*np.bincount(self.block_of, by_weight), by_error @ (errors - self.doubt)]
            return value / 2, np.array(slopes) / 2 + off_centre / _PRIOR_SPREAD

        start, bounds = np.full(n_variances, centre), [(centre - 7, centre + 7)] * n_variances
        return minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-5).x


def _noise_shape(own_steps: np.ndarray, line: np.ndarray) -> np.ndarray:
    """Each entity's relative noise: between its own past, and that of others at its level."""
    squares = own_steps[:, own_steps.any(axis=0)] ** 2
    if not squares.size:
        return np.ones(len(line))
    # Each period counts alike, and one wild step does not brand an entity.
    own = (squares / squares.mean(axis=0)).clip(0, 25).mean(axis=1) + 0.01
    by_level = np.exp(line @ np.linalg.lstsq(line, np.log(own))[0])
    shape = (by_level * own) ** 0.375  # their geometric mean, shrunk towards equal noise
    return shape / shape.mean()
