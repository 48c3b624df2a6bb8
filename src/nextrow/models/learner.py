"""The learner contract."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, cast

import numpy as np
from pydantic import Field

from nextrow.engine.errors import NextrowError, UnsupportedModelError
from nextrow.engine.program import Program
from nextrow.features.categories import OneHot
from nextrow.features.pipeline import AnyTransform
from nextrow.features.rows import Rows
from nextrow.features.targets import LossWeight, Targets, Task
from nextrow.features.transform import Column, Transform
from nextrow.models.checkpoint import Checkpoint
from nextrow.models.losses import Loss, TaskWithLoss, loss_of, row_losses
from nextrow.progress import Report, ignore
from nextrow.settings import Kinded

Context = Literal["row", "day", "history"]


class RowKeys(NamedTuple):
    """For rows in time order: each one's day, the number of its time step, and its symbol."""

    day: np.ndarray
    step: np.ndarray
    symbol: np.ndarray

    @classmethod
    def of_one_series(cls, day: np.ndarray) -> "RowKeys":
        return cls(day, np.arange(len(day)), np.zeros(len(day), np.int32))


class Examples(NamedTuple):
    """Rows in time order. All but the keys are float32, though `features` may be int8.

    Attributes
    ----------
    features, targets : (n, n_features) and (n, n_targets) arrays
    weights : (n,) array
        Each row's weight in the loss.
    day, gain : (n,) arrays
        Its day, and the weight x resp that trading it earns.
    step, symbol : (n,) arrays or None
        The number of its time step, and its symbol, if rows come in steps.
    """

    features: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    day: np.ndarray
    gain: np.ndarray
    step: np.ndarray | None = None
    symbol: np.ndarray | None = None

    @property
    def keys(self) -> RowKeys:
        if self.step is None or self.symbol is None:
            return RowKeys.of_one_series(self.day)
        return RowKeys(self.day, self.step, self.symbol)

    def take(self, rows: np.ndarray) -> "Examples":
        columns: Any = (None if column is None else column.take(rows, axis=0) for column in self)
        return Examples(*columns)


@dataclass(frozen=True)
class Training:
    """One fit.

    With `stop` rows, the learner chooses its number of rounds (epochs, or trees) by their loss.
    With `rounds`, it trains for that many. With neither, it trains for its own maximum.

    `loss` is what to train and stop on. By default it is "log" for classification, which takes no
    other, and "squared" for regression. A `stop_score` takes the loss's place in stopping. It is
    given the first target's predictions for the `stop` rows, and lower is better.

    Parameters
    ----------
    train, stop : Examples
        Each has `features`, `targets` and `weights`.
    task : {"classification", "regression"}
    seed, n_threads : int
    columns : list
        Each feature's `name`.

    Examples
    --------
    >>> ones = np.ones(4, np.float32)
    >>> training = Training(Examples(np.eye(4), ones[:, None], ones, ones, ones))
    >>> training.n_features, training.n_targets, training.loss
    (4, 1, 'log')
    """

    train: Examples
    stop: Examples | None = None
    rounds: int | None = None
    task: Task = "classification"
    seed: int = 0
    n_threads: int = 1
    report: Report = ignore
    columns: list[Column] = field(default_factory=list)
    loss: Loss = None  # type: ignore[assignment]
    stop_score: Callable[[np.ndarray], float] | None = None
    context: Context | None = None  # what the learner asked for, if a job chose the rows
    checkpoint: Checkpoint = field(default_factory=Checkpoint)

    def __post_init__(self) -> None:
        object.__setattr__(self, "loss", self.loss or loss_of(self.task))
        if (self.loss == "log") != (self.task == "classification"):
            raise NextrowError(f"the {self.loss} loss does not suit {self.task}")

    @property
    def task_with_loss(self) -> Task:
        task = TaskWithLoss(self.task)
        task.loss = self.loss
        return cast(Task, task)

    @cached_property
    def target_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each target's mean and standard deviation over the training rows."""
        # In float64, since float32 sums down many rows stall, and a column at a time for memory.
        counts = self.train.weights > 0
        columns = (column[counts] for column in self.train.targets.T)
        moments = [(c.mean(dtype=float), c.std(dtype=float)) for c in columns]
        mean, std = np.transpose(moments)
        return mean.astype(np.float32), std.clip(1e-12).astype(np.float32)

    @property
    def huber_delta(self) -> np.ndarray:
        """For each target, the error beyond which Huber's loss grows in a straight line."""
        return self.target_moments[1]

    def mean_loss(self, predictions: np.ndarray, examples: Examples) -> float:
        """The weighted loss of (n, n_targets) probabilities or values."""
        losses = row_losses(self.loss, predictions, examples.targets, self.huber_delta)
        return float(np.average(losses, weights=examples.weights))

    def stop_loss(self, predictions: np.ndarray) -> float:
        """What stopping watches, from the (n, n_targets) predictions for the `stop` rows."""
        assert self.stop is not None
        if self.stop_score:
            return self.stop_score(predictions[:, 0])
        return self.mean_loss(predictions, self.stop)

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


class Curves(NamedTuple):
    """The loss after each round, on the training rows and on the stopping rows.

    Either may be empty. A net's `train` is the mean over its epoch of all that it minimises.

    Parameters
    ----------
    train, stop : lists of float

    Examples
    --------
    >>> Curves(train=[0.70, 0.68], stop=[0.69, 0.71]).stop[0]
    0.69
    """

    train: Sequence[float] = ()
    stop: Sequence[float] = ()


def _no_export() -> Program:
    raise UnsupportedModelError("the learner gives no engine program")


class Fitted(NamedTuple):
    """A trained model, which `Learner.fit` returns. Only `predict` is needed.

    Parameters
    ----------
    predict : function
        From (n, n_features) rows to (n, n_targets) probabilities or values, by the library itself.
    export : function, optional
        Gives the engine program that does the same. Without it, or if it raises
        `UnsupportedModelError`, `predict` itself is pickled and served.
    rounds : int
        The epochs or trees that it chose, which the refit is then given.
    split_gains : function, optional
        Gives how much the splits on each feature lowered the training loss.
    native : object, optional
        The library's own object, such as a Torch module or a booster, for `Run.model`. With one
        model for each target, it is a list of them.
    curves : Curves, optional
    predict_with_keys : function, optional
        For a model that looks at other rows. It takes their `RowKeys` too.

    Examples
    --------
    >>> Fitted(lambda rows: rows[:, :1]).predict(np.eye(2)).shape
    (2, 1)
    """

    predict: Callable[[np.ndarray], np.ndarray]
    export: Callable[[], Program] = _no_export
    rounds: int = 1
    split_gains: Callable[[], np.ndarray] | None = None
    native: Any = None
    curves: Curves = Curves()
    predict_with_keys: Callable[[np.ndarray, RowKeys], np.ndarray] | None = None


class Learner(Kinded):
    """A kind of model, with the recipe for what it is given and how it is served.

    Subclass it and write `fit` for a model of any library. Set `framework` to the module that it
    imports, since each process loads only one. Its fields are its settings.

    Parameters
    ----------
    transforms : list
        Applied to the features in order.
    recency_days : float, optional
        A training row counts half as much for each so many training days that follow it.
    rows, targets : dict
        Which rows it learns from, and what it learns, such as ``{"first_day": 86}`` and
        ``{"softness": 0.2}``.
    loss_weight : {"equal", "weight", "profit", "log_weight", "abs_resp"}
        How much each row counts.
    neutralize : float
        Take this share of its linear exposure to its inputs out of each prediction.
    per_side : str, optional
        Train one model on the rows where this input is above zero, and one on the rest.
    regime : {"all", "regular", "busy"}
        The rows that it serves.
    n_members : int, optional
        Serve at most this many: the first seeds, or the latest folds.

    Examples
    --------
    >>> class Mean(Learner):
    ...     def fit(self, training):
    ...         mean = np.average(training.train.targets, 0, training.train.weights)
    ...         return Fitted(lambda rows: np.tile(mean, (len(rows), 1)))
    >>> Mean(recency_days=60).recency_days
    60.0
    """

    framework: ClassVar[str] = "numpy"
    # Whether targets that are not served still help it to learn those that are.
    uses_auxiliary_targets: ClassVar[bool] = False
    # Whether it treats `Training.code_places` as categories. If not, it gets a column for each.
    takes_codes: ClassVar[bool] = True

    transforms: tuple[AnyTransform, ...] = ()
    rows: Rows = Rows()
    targets: Targets = Targets()
    loss_weight: LossWeight = "equal"
    recency_days: float | None = Field(default=None, gt=0)
    neutralize: float = Field(default=0.0, ge=0, le=1)
    per_side: str | None = None
    regime: Literal["all", "regular", "busy"] = "all"
    n_members: int | None = Field(default=None, ge=1)

    @property
    def all_transforms(self) -> tuple[Transform, ...]:
        return self.transforms if self.takes_codes else (*self.transforms, OneHot())

    def context(self, keys: RowKeys) -> Context:
        """What it must see to answer a row, if its training rows have these keys.

        With "day" it is given every row of its days, and with "history" all earlier rows too.
        Those that it is not to learn from have a weight of zero.
        """
        return "row"

    @abstractmethod
    def fit(self, training: Training) -> Fitted: ...
