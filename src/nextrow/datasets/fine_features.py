"""Features whose changes are too small beside their size for float32, such as 1.7e9 + 10x."""

import numpy as np

# A change below this share of a value has under three digits left in float32.
_FINE = 1000 * 2.0**-24
_N_BLOCKS, _BLOCK_ROWS = 4, 5000


def sample_rows(n_rows: int, symbol: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of rows from all over the table: a row, and its symbol's next."""
    starts = np.linspace(0, max(n_rows - _BLOCK_ROWS, 0), _N_BLOCKS).astype(int)
    rows = np.unique(starts[:, None] + np.arange(min(n_rows, _BLOCK_ROWS)))
    if symbol is None:
        return rows[:-1], rows[1:]
    rows = rows[np.argsort(symbol[rows], kind="stable")]
    is_pair = symbol[rows[:-1]] == symbol[rows[1:]]
    return rows[:-1][is_pair], rows[1:][is_pair]


def may_be_lost(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Which columns, as read in float32, move in their last digits only or not at all."""
    change = np.abs(after - before)
    n_changes, n_fine = (change > 0).sum(0), ((change > 0) & (change < _FINE * abs(before))).sum(0)
    return (2 * n_fine > n_changes) | is_far_from_zero(before)


def is_lost(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether float32 would blur the changes of this one column, as read in float64."""
    change, error = np.abs(after - before), np.abs(before - before.astype(np.float32))
    moved = change > 0
    return bool(moved.any() and np.mean(error[moved]) > 1e-4 * np.median(change[moved]))


def is_far_from_zero(values: np.ndarray) -> np.ndarray:
    """Which columns have all their values within a sliver of their size."""
    least, most = (pick.reduce(values, 0, initial=np.nan) for pick in (np.fmin, np.fmax))
    return most / 16 - least / 16 < _FINE * np.abs(most)
