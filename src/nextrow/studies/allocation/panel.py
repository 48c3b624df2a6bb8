"""A panel as arrays, with a row for each period and a column for each entity."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, repr=False)
class EntityPanel:
    """The training and test rows together. Periods are ranked, so their spacing does not count.

    Attributes
    ----------
    periods, entities : (n_periods,) and (n_entities,) arrays
        Their names, in order.
    labels : (n_periods, n_entities) array
        NaN where there is none.
    features : (n_periods, n_entities, n_features) float32 array
    has_row, protected : (n_periods, n_entities) bool arrays
        Where either file has a row, and where that row counts towards the floor.
    test : pair of (n_test_rows,) arrays
        The period and entity of each test row, in the file's order. It indexes the arrays above.
    """

    periods: np.ndarray
    entities: np.ndarray
    labels: np.ndarray
    features: np.ndarray
    has_row: np.ndarray
    protected: np.ndarray
    test: tuple[np.ndarray, np.ndarray]
    notes: tuple[str, ...] = ()

    @property
    def is_labelled(self) -> np.ndarray:
        return ~np.isnan(self.labels)

    @property
    def period_has_labels(self) -> np.ndarray:
        return self.is_labelled.sum(axis=1) > 0

    @property
    def is_test(self) -> np.ndarray:
        marks = np.zeros(self.labels.shape, bool)
        marks[self.test] = True
        return marks

    def __repr__(self) -> str:
        n_periods, n_entities, n_features = self.features.shape
        return (
            f"{n_entities:,} entities, {n_periods:,} periods, {n_features:,} features, "
            f"{self.is_labelled.sum():,} labels and {len(self.test[0]):,} test rows"
        )

    def until(self, n_periods: int) -> "EntityPanel":
        """The panel as it stood after this many periods."""
        names = ("periods", "labels", "features", "has_row", "protected")
        kept = self.test[0] < n_periods
        test = self.test[0][kept], self.test[1][kept]
        return replace(self, test=test, **{name: getattr(self, name)[:n_periods] for name in names})


def carry_forward(values: np.ndarray) -> np.ndarray:
    """Fill each gap with the last value before it.

    >>> carry_forward(np.array([np.nan, 1, np.nan, 3]))
    array([nan,  1.,  1.,  3.])
    """
    filled = values.copy()
    for period in range(1, len(filled)):
        filled[period] = np.where(np.isnan(filled[period]), filled[period - 1], filled[period])
    return filled
