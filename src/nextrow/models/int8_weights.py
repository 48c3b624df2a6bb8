"""Round a large net's weights to 8 bits before anything is predicted with them.

One row's time is the time to read the weights. The folds then score the very weights that are
served, so the engine keeps them in a quarter of the bytes, under the same parity check.
"""

import numpy as np

from nextrow.engine.dense import as_integers
from nextrow.engine.integer_dense import LEAST_NET_WEIGHTS, LEAST_ROUNDED_WEIGHTS

# Of the outputs' standard deviation. Noise of this size takes 0.04% off a squared correlation.
_MOST_CHANGE = 0.02


def rounded_weights(snapshot: list[np.ndarray], outputs_first: bool) -> list[np.ndarray] | None:
    """The snapshot with each large matrix on a grid for each output. None for a small net."""

    def is_large(array: np.ndarray) -> bool:
        return array.ndim == 2 and array.dtype.kind == "f" and array.size >= LEAST_ROUNDED_WEIGHTS

    def rounded(matrix: np.ndarray) -> np.ndarray:
        integers, scale = as_integers(matrix if outputs_first else matrix.T, np.int8)
        return integers * scale[:, None] if outputs_first else integers.T * scale

    if sum(array.size for array in snapshot if is_large(array)) < LEAST_NET_WEIGHTS:
        return None
    return [rounded(array) if is_large(array) else array for array in snapshot]


def is_unharmed(before: np.ndarray, after: np.ndarray) -> bool:
    """Inputs of very different sizes can leave a weight that matters below the grid."""
    change = np.sqrt(np.square(after - before).mean(axis=0))
    return bool((change <= _MOST_CHANGE * before.std(axis=0)).all())
