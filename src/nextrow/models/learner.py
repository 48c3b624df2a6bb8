"""The learner contract."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from nextrow.engine.program import Program
from nextrow.features.pipeline import AnyTransform
from nextrow.features.rows import Rows
from nextrow.features.targets import LossWeight, Targets, Task
from nextrow.features.transform import Column
from nextrow.progress import Report, ignore
from nextrow.settings import Kinded


class Examples(NamedTuple):
    """Rows in time order. All but `day` are float32, though `features` may be int8.

    Attributes
    ----------
    features, targets : (n, n_features) and (n, n_targets) arrays
    weights : (n,) array
        Each row's weight in the loss.
    day, gain : (n,) arrays
        Its day, and the weight x resp that trading it earns.
    """

    features: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    day: np.ndarray
    gain: np.ndarray

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(*(column.take(rows, axis=0) for column in self))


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
    columns: list[Column] = field(default_factory=list)

    @property
    def n_features(self) -> int:
        return self.train.features.shape[1]

    @property
    def n_targets(self) -> int:
        return self.train.targets.shape[1]

    @property
    def code_places(self) -> list[int]:
        """The features that hold codes for an embedding."""
        return [j for j, column in enumerate(self.columns) if column.n_codes]

    @property
    def value_places(self) -> list[int]:
        return sorted(set(range(self.n_features)) - set(self.code_places))


class Fitted(NamedTuple):
    """A trained model.

    `predict` gives (n, n_targets) probabilities or values from the framework itself, and
    `export` gives the engine program that does the same. LightGBM also has `split_gains`: how much
    the splits on each feature lowered the training loss.
    """

    predict: Callable[[np.ndarray], np.ndarray]
    export: Callable[[], Program]
    rounds: int
    split_gains: Callable[[], np.ndarray] | None = None


class Learner(Kinded):
    """A kind of model, with the recipe for what it is given and how it is served.

    Attributes
    ----------
    transforms : list
        Applied to the features in order.
    neutralize : float
        Take this share of its linear exposure to its inputs out of each prediction.
    per_side : str, optional
        Train one model on the rows where this input is above zero, and one on the rest.
    regime : {"all", "regular", "busy"}
        The rows that it serves.
    n_members : int, optional
        Serve at most this many: the first seeds, or the latest folds.
    """

    framework: ClassVar[str]

    transforms: tuple[AnyTransform, ...] = ()
    rows: Rows = Rows()
    targets: Targets = Targets()
    loss_weight: LossWeight = "equal"
    neutralize: float = Field(default=0.0, ge=0, le=1)
    per_side: str | None = None
    regime: Literal["all", "regular", "busy"] = "all"
    n_members: int | None = Field(default=None, ge=1)

    @abstractmethod
    def fit(self, training: Training) -> Fitted: ...
