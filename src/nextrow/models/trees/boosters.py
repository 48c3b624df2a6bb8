"""Boosted trees. They take missing values as they are, and codes as categories."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import median_low
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, JsonValue, PlainSerializer, model_validator

from nextrow.engine.program import INPUT, Program
from nextrow.models.learner import Curves, Examples, Fitted, Learner, Training
from nextrow.models.trees.boosting import Boosting, Objective
from nextrow.user_code import import_named, name_of

NamedObjective = Annotated[
    Objective,
    BeforeValidator(lambda value: import_named(value) if isinstance(value, str) else value),
    PlainSerializer(name_of, when_used="json"),
]


class TreeLearner(Learner):
    """Settings that the boosting libraries share.

    Attributes
    ----------
    rounds, patience : int
        The most trees. Training stops after `patience` without a better loss on the stopping days.
    learning_rate : float
        The share of each tree's step that is taken.
    feature_share, row_share : float
        The share of the features, and of the rows, that each tree may use.
    min_leaf_rows, l2, n_bins
        The fewest rows in a leaf, the penalty on its value, and the bins of each feature.
    one_booster : bool
        Train one booster on the mean of the targets, and give its answer for each. That suits
        targets that are one return at several horizons. By default each has its own booster.
    params : dict
        The library's own parameters, under any of its names. They win over the settings above.
    objective : function, optional
        Your own loss. It takes the targets and the raw outputs, which are logits in
        classification, and returns the first and second derivatives of each row's loss. The rows'
        weights are applied for you. In a config, name it as "module:function".
    gpu : bool
        Train on a GPU, which needs a build of the library for CUDA.
    """

    rounds: int = Field(default=500, ge=1)
    patience: int = Field(default=30, ge=1)
    learning_rate: float = Field(default=0.05, gt=0)
    feature_share: float = Field(default=0.3, gt=0, le=1)
    row_share: float = Field(default=0.8, gt=0, le=1)
    min_leaf_rows: int = Field(default=200, ge=1)
    l2: float = Field(default=10.0, ge=0)
    n_bins: int = Field(default=63, ge=2)
    one_booster: bool = False
    params: dict[str, JsonValue] = Field(default={})
    objective: NamedObjective | None = None
    gpu: bool = False

    @model_validator(mode="after")
    def _has_one_objective(self) -> Self:
        if self.objective and self._names_an_objective:
            raise ValueError("objective and params both give an objective; keep one")
        return self

    @property
    def _names_an_objective(self) -> bool:
        names = {"objective", "objective_type", "app", "application", "loss", "loss_function"}
        return bool(names & self.params.keys())

    @abstractmethod
    def _library_params(self, training: Training) -> dict[str, Any]:
        """The settings under the library's main names."""

    @abstractmethod
    def _boosters(self, boosting: Boosting) -> Iterator[Fitted]:
        """One for each target."""

    def fit(self, training: Training) -> Fitted:
        # Another objective may read the mean of several zeros and ones as a one.
        is_pooled = self.one_booster and not (self.objective or self._names_an_objective)
        n_copies = training.n_targets if is_pooled else 1
        if n_copies > 1:
            stop = training.stop and _pooled(training.stop)
            training = replace(training, train=_pooled(training.train), stop=stop)
        params = self._library_params(training)
        boosting = Boosting(
            training, params, self.params, self.objective, self.rounds, self.patience
        )
        boosters = list(self._boosters(boosting))

        def export() -> Program:
            program = Program(training.n_features)
            program.add("concat", *[program.attach(b.export(), INPUT) for b in boosters] * n_copies)
            return program

        gains = [booster.split_gains for booster in boosters if booster.split_gains]
        return Fitted(
            partial(_side_by_side, [booster.predict for booster in boosters], n_copies),
            export,
            median_low(booster.rounds for booster in boosters),
            (lambda: np.sum([gain() for gain in gains], axis=0)) if gains else None,
            [booster.native for booster in boosters] if len(boosters) > 1 else boosters[0].native,
            Curves(*map(_mean_curve, zip(*(booster.curves for booster in boosters), strict=True))),
        )


def _pooled(examples: Examples) -> Examples:
    return examples._replace(targets=examples.targets.mean(axis=1, keepdims=True))


def _side_by_side(
    predictors: list[Callable[[np.ndarray], np.ndarray]], n_copies: int, features: np.ndarray
) -> np.ndarray:
    return np.column_stack([predict(features) for predict in predictors] * n_copies)


def _mean_curve(curves: Sequence[Sequence[float]]) -> list[float]:
    """A booster that has stopped keeps its last loss."""
    length = max(map(len, curves))
    padded = [np.pad(curve, (0, length - len(curve)), "edge") for curve in curves]
    return np.mean(padded, axis=0).tolist()


class LightGBM(TreeLearner):
    """LightGBM's boosted trees, which grow leaf by leaf.

    Attributes
    ----------
    n_leaves : int
        The most leaves in a tree.

    Examples
    --------
    >>> LightGBM(n_leaves=63, params={"extra_trees": True}).rounds
    500
    """

    kind = "lightgbm"
    framework = "lightgbm"
    n_leaves: int = Field(default=15, ge=2)

    def _library_params(self, training: Training) -> dict[str, Any]:
        return {
            "learning_rate": self.learning_rate,
            "num_leaves": self.n_leaves,
            "feature_fraction": self.feature_share,
            "bagging_fraction": self.row_share,
            "bagging_freq": 0 if "goss" in self.params.values() else 1,
            "min_data_in_leaf": self.min_leaf_rows,
            "lambda_l2": self.l2,
            "max_bin": self.n_bins,
            "device_type": "cuda" if self.gpu else "cpu",
            # The same bins for every seed, from enough rows for 300 in each.
            "data_random_seed": 0,
            "bin_construct_sample_cnt": max(20_000, 300 * self.n_bins),
            "feature_pre_filter": False,
            "deterministic": True,
            "force_col_wise": "force_row_wise" not in self.params,
            "verbosity": -1,
        }

    def _boosters(self, boosting: Boosting) -> Iterator[Fitted]:
        from nextrow.models.trees.with_lightgbm import boosters

        return boosters(boosting)


class XGBoost(TreeLearner):
    """XGBoost's boosted trees, which grow level by level.

    Attributes
    ----------
    depth : int
        The most levels in a tree.

    Examples
    --------
    >>> XGBoost(depth=6, params={"colsample_bynode": 0.5}).rounds
    500
    """

    kind = "xgboost"
    framework = "xgboost"
    depth: int = Field(default=4, ge=1)

    def _library_params(self, training: Training) -> dict[str, Any]:
        return {
            "learning_rate": self.learning_rate,
            "max_depth": self.depth,
            "colsample_bytree": self.feature_share,
            "subsample": self.row_share,
            # XGBoost counts curvature, which is at most a quarter for a classifier's row.
            "min_child_weight": self.min_leaf_rows * (0.25 if training.loss == "log" else 1),
            "reg_lambda": self.l2,
            "max_bin": self.n_bins,
            "device": "cuda" if self.gpu else "cpu",
        }

    def _boosters(self, boosting: Boosting) -> Iterator[Fitted]:
        from nextrow.models.trees.with_xgboost import boosters

        return boosters(boosting)


class CatBoost(TreeLearner):
    """CatBoost's symmetric trees, in which each level asks one question.

    Attributes
    ----------
    depth : int
        The levels in a tree.
    growth : {"SymmetricTree", "Depthwise", "Lossguide"}
        CatBoost's `grow_policy`. Symmetric trees have no use for `min_leaf_rows`.

    Examples
    --------
    >>> CatBoost(depth=8, params={"random_strength": 2}).rounds
    500
    """

    kind = "catboost"
    framework = "catboost"
    depth: int = Field(default=6, ge=1, le=16)
    growth: Literal["SymmetricTree", "Depthwise", "Lossguide"] = "SymmetricTree"

    def _library_params(self, training: Training) -> dict[str, Any]:
        return {
            "learning_rate": self.learning_rate,
            "depth": self.depth,
            "grow_policy": self.growth,
            "rsm": self.feature_share,
            "bootstrap_type": "Bernoulli",
            "subsample": self.row_share,
            "min_data_in_leaf": self.min_leaf_rows,
            "l2_leaf_reg": self.l2,
            "border_count": self.n_bins - 1,
            "task_type": "GPU" if self.gpu else "CPU",
            # Above this many values CatBoost uses target statistics, which the engine lacks.
            "one_hot_max_size": 255,
        }

    def _boosters(self, boosting: Boosting) -> Iterator[Fitted]:
        from nextrow.models.trees.with_catboost import boosters

        return boosters(boosting)
