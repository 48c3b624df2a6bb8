"""Where a long fit keeps its progress, so that it can go on after its process is killed."""

from collections.abc import Callable

import numpy as np

SavedArrays = dict[str, list[np.ndarray]]


class Checkpoint:
    """This one keeps nothing. A job gives its learner one that uses the disk."""

    def load(self) -> SavedArrays | None:
        """What the same fit saved last, if it was cut short."""
        return None

    def save(self, arrays: Callable[[], SavedArrays]) -> None:
        """Call this after each epoch. `arrays` is asked only if the fit is long enough to care."""

    def part(self, name: str) -> "Checkpoint":
        """A separate one, for one of several models that a fit trains."""
        return self
