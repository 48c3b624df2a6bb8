"""Purged splits by day, for scikit-learn."""

from abc import abstractmethod
from collections.abc import Iterator
from math import comb
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from nextrow.engine.errors import NextrowError
from nextrow.io.days import day_positions
from nextrow.model_selection.folds import purged_folds


class _DaySplit(BaseCrossValidator):
    """Splits the distinct days, and gives the rows of each part."""

    # Asks for `groups` when scikit-learn's metadata routing is on.
    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield row positions. `groups` is each row's day, as numbers or dates, in any order."""
        if groups is None:
            raise NextrowError(f"{type(self).__name__} needs each row's day; pass groups=date")
        days, position = day_positions(groups, np.shape(X)[0])
        for train, valid in self._split_days(np.arange(len(days))):
            yield np.flatnonzero(np.isin(position, train)), np.flatnonzero(np.isin(position, valid))

    @abstractmethod
    def _split_days(self, days: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]: ...


class PurgedGroupSplit(_DaySplit):
    """Walk forward: validate on blocks of the last days, and train on the days before a gap.

    Parameters
    ----------
    n_splits : int
        How many blocks. The oldest comes first.
    gap : int
        Days left out between training and validation. Make it at least the label's horizon.
    valid_size : int
        Days in each block.
    train_size : int, optional
        Train on only this many days, as a rolling window. By default, on all earlier ones.

    Examples
    --------
    >>> date = [0, 0, 1, 2, 3, 3, 4]
    >>> for train, valid in PurgedGroupSplit(2, gap=1, valid_size=1).split(date, groups=date):
    ...     print(train, valid)
    [0 1 2] [4 5]
    [0 1 2 3] [6]
    """

    def __init__(
        self, n_splits: int = 3, gap: int = 10, valid_size: int = 33, train_size: int | None = None
    ) -> None:
        self.n_splits, self.gap = n_splits, gap
        self.valid_size, self.train_size = valid_size, train_size

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def _split_days(self, days: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        sizes = self.n_splits, self.gap, self.valid_size, self.train_size
        for train, valid in purged_folds(len(days), *sizes):
            yield days[train.holds(days)], days[valid.holds(days)]


class CombinatorialPurgedSplit(_DaySplit):
    """Cut the days into blocks, and validate on every choice of a few of them.

    This is skfolio's `CombinatorialPurgedCV`, by day. It trains on later days too, so it shows
    how much a result varies, and not what could have been earned.

    Parameters
    ----------
    n_blocks, n_valid_blocks : int
        At least two blocks are validated on at a time.
    gap : int
        Days left out of training on both sides of each validation block.
    embargo : int
        Further days left out after each, for features that remember.

    Examples
    --------
    >>> date = range(12)
    >>> train, valid = next(CombinatorialPurgedSplit(4, 2, gap=1).split(date, groups=date))
    >>> print(train, valid)
    [ 7  8  9 10 11] [0 1 2 3 4 5]
    """

    def __init__(
        self, n_blocks: int = 6, n_valid_blocks: int = 2, gap: int = 10, embargo: int = 0
    ) -> None:
        self.n_blocks, self.n_valid_blocks = n_blocks, n_valid_blocks
        self.gap, self.embargo = gap, embargo

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return comb(self.n_blocks, self.n_valid_blocks)

    def _split_days(self, days: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        from skfolio.model_selection import CombinatorialPurgedCV

        try:
            splitter = CombinatorialPurgedCV(
                self.n_blocks, self.n_valid_blocks, self.gap, self.embargo
            )
            for train, blocks in splitter.split(days):
                yield train, np.concatenate(blocks)
        except ValueError as error:
            raise NextrowError(f"{self} cannot split {len(days)} days: {error}") from None
