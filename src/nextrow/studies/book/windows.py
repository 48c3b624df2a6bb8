"""Rolling and exponential means that carry on from one batch of bars to the next."""

import numpy as np

from nextrow.engine.jit import entry_kernel


class Window:
    """Means of several series over the last `length` rows, or over all while there are fewer.

    A sum is the rows so far of this block of `length`, plus a stored tail of the block before.
    Nothing is ever subtracted, so no error builds up, and a window of zeros is exactly zero.

    >>> Window(2, 1).means(np.array([[1.0], [3.0], [7.0]]))[0].ravel()
    array([1., 2., 5.])
    """

    def __init__(self, length: int, n_series: int) -> None:
        self._block = np.zeros((length + 1, n_series))
        self._head, self._smooth = np.zeros(n_series), np.zeros(n_series)
        self._n_seen = 0

    def means(self, rows: np.ndarray, n_smoothed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Each series' rolling mean, and the first few series' exponential mean of the same span.

        `rows` is (n, n_series), and the results are (n_series, n) and (n_smoothed, n).
        """
        n = len(rows)
        # Rows a power of two apart would all fall in one set of the cache.
        means, smoothed = np.empty((rows.shape[1], n + 8)), np.empty((n_smoothed, n + 8))
        _roll(rows, self._n_seen, self._block, self._head, self._smooth, means, smoothed)
        self._n_seen += n
        return means[:, :n], smoothed[:, :n]


@entry_kernel
def _roll(
    rows: np.ndarray,
    n_seen: int,
    block: np.ndarray,
    head: np.ndarray,
    smooth: np.ndarray,
    means: np.ndarray,
    smoothed: np.ndarray,
) -> None:
    length, n_series = len(block) - 1, len(head)
    for i in range(len(rows)):
        place, share = (n_seen + i) % length, 1 / min(n_seen + i + 1, length)
        for j in range(n_series):
            block[place, j] = rows[i, j]
            head[j] += rows[i, j]
            means[j, i] = (head[j] + block[place + 1, j]) * share
        weight = 2 / (length + 1) if n_seen + i else 1.0
        for j in range(len(smoothed)):
            smooth[j] += weight * (rows[i, j] - smooth[j])
            smoothed[j, i] = smooth[j]
        if place == length - 1:
            for j in range(n_series):
                head[j] = 0.0
            for row in range(length - 2, 0, -1):
                for j in range(n_series):
                    block[row, j] += block[row + 1, j]
