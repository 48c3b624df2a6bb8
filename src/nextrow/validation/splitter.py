"""The purged day-grouped split, for scikit-learn."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from nextrow.days import day_positions
from nextrow.engine.errors import NextrowError
from nextrow.validation.folds import purged_folds


class PurgedGroupSplit(BaseCrossValidator):
    """Validate on blocks of the last days, and train on all days before a gap.

    Parameters
    ----------
    n_splits : int
        How many blocks. The oldest comes first.
    gap : int
        Days left out between training and validation. Make it at least the label's horizon.
    valid_size : int
        Days in each block.

    Examples
    --------
    >>> date = [0, 0, 1, 2, 3, 3, 4]
    >>> for train, valid in PurgedGroupSplit(2, gap=1, valid_size=1).split(date, groups=date):
    ...     print(train, valid)
    [0 1 2] [4 5]
    [0 1 2 3] [6]
    """

    # Asks for `groups` when scikit-learn's metadata routing is on.
    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(self, n_splits: int = 3, gap: int = 10, valid_size: int = 33) -> None:
        self.n_splits, self.gap, self.valid_size = n_splits, gap, valid_size

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield row positions. `groups` is each row's day, as numbers or dates, in any order."""
        if groups is None:
            raise NextrowError("PurgedGroupSplit needs each row's day; pass groups=date")
        days, position = day_positions(groups, np.shape(X)[0])
        for train, valid in purged_folds(len(days), self.n_splits, self.gap, self.valid_size):
            yield np.flatnonzero(train.holds(position)), np.flatnonzero(valid.holds(position))
