"""The learner contract."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from nextrow.engine.program import Program
from nextrow.features.pipeline import AnyTransform
from nextrow.features.targets import LossWeight, Task
from nextrow.progress import Report, ignore
from nextrow.settings import Kinded


class Examples(NamedTuple):
    """Rows in time order: float32 (n, n_features) and (n, n_targets), and (n,) loss weights."""

    features: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Training:
    """One fit.

    With `stop` rows, the learner chooses its number of rounds (epochs, or trees) by their loss.
    With `rounds`, it trains for that many. With neither, it trains for its own maximum.
    """

    train: Examples
    stop: Examples | None = None
    rounds: int | None = None
    task: Task = "classification"
    seed: int = 0
    n_threads: int = 1
    report: Report = ignore


class Fitted(NamedTuple):
    """A trained model.

    `predict` gives (n, n_targets) probabilities or values from the framework itself, and
    `export` gives the engine program that does the same.
    """

    predict: Callable[[np.ndarray], np.ndarray]
    export: Callable[[], Program]
    rounds: int


class Learner(Kinded):
    """A kind of model, with the recipe for the rows that it is given.

    Attributes
    ----------
    transforms : list
        Applied to the features in order.
    returns : list of str, optional
        The returns to learn from. By default, all.
    loss_weight : {"equal", "profit", "log_weight"}
    """

    framework: ClassVar[str]

    transforms: tuple[AnyTransform, ...] = ()
    returns: tuple[str, ...] | None = Field(default=None, min_length=1)
    loss_weight: LossWeight = "equal"

    @abstractmethod
    def fit(self, training: Training) -> Fitted: ...
