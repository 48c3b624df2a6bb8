"""Boosted trees. They take missing values as they are, and train one booster for each target."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from statistics import median_low
from typing import Any

import numpy as np
from pydantic import Field

from nextrow.engine.program import INPUT, Program
from nextrow.models.learner import Examples, Fitted, Learner, Training


class TreeLearner(Learner):
    """Settings that the boosting libraries share."""

    rounds: int = Field(default=500, ge=1)
    patience: int = Field(default=30, ge=1)
    learning_rate: float = Field(default=0.05, gt=0)
    feature_share: float = Field(default=0.3, gt=0, le=1)
    row_share: float = Field(default=0.8, gt=0, le=1)
    min_leaf_rows: int = Field(default=200, ge=1)
    l2: float = Field(default=10.0, ge=0)
    n_bins: int = Field(default=63, ge=2)

    @abstractmethod
    def _boosters(
        self, training: Training, on_round: Callable[[int, int], None]
    ) -> Iterator[Fitted]:
        """One for each target. `on_round` takes the target's number and the round's."""

    def fit(self, training: Training) -> Fitted:
        n_targets, n_rounds = training.n_targets, training.rounds or self.rounds

        def on_round(target: int, n_done: int) -> None:
            training.report((target + n_done / n_rounds) / n_targets)

        boosters = list(self._boosters(training, on_round))

        def export() -> Program:
            program = Program(training.n_features)
            program.add("concat", *(program.attach(b.export(), INPUT) for b in boosters))
            return program

        gains = [booster.split_gains for booster in boosters if booster.split_gains]
        return Fitted(
            lambda features: np.column_stack([booster.predict(features) for booster in boosters]),
            export,
            median_low(booster.rounds for booster in boosters),
            (lambda: np.sum([gain() for gain in gains], axis=0)) if gains else None,
        )


class LightGBM(TreeLearner):
    kind = "lightgbm"
    framework = "lightgbm"
    n_leaves: int = Field(default=15, ge=2)

    def _boosters(
        self, training: Training, on_round: Callable[[int, int], None]
    ) -> Iterator[Fitted]:
        import lightgbm

        from nextrow.models.export.from_lightgbm import lightgbm_program

        params = {
            "objective": "cross_entropy" if training.task == "classification" else "regression",
            "learning_rate": self.learning_rate,
            "num_leaves": self.n_leaves,
            "feature_fraction": self.feature_share,
            "bagging_fraction": self.row_share,
            "bagging_freq": 1,
            "min_data_in_leaf": self.min_leaf_rows,
            "lambda_l2": self.l2,
            "max_bin": self.n_bins,
            "bin_construct_sample_cnt": 50_000,
            "feature_pre_filter": False,
            "seed": training.seed,
            "num_threads": training.n_threads,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }

        class Widened(lightgbm.Sequence):
            """Integers a batch at a time. Given the array, LightGBM would copy it all as floats."""

            def __init__(self, features: np.ndarray) -> None:
                self._features = features

            def __len__(self) -> int:
                return len(self._features)

            def __getitem__(self, rows: Any) -> np.ndarray:
                return self._features[rows].astype(np.float64)

        def dataset(examples: Examples, like: Any = None) -> Any:
            label, weight = examples.targets[:, 0].copy(), examples.weights
            is_float = examples.features.dtype.kind == "f"
            features = examples.features if is_float else Widened(examples.features)
            return lightgbm.Dataset(
                features, label, reference=like, weight=weight, params=params
            ).construct()

        def fitted(booster: Any) -> Fitted:
            return Fitted(
                lambda features: booster.predict(features, num_threads=training.n_threads),
                lambda: lightgbm_program(booster),
                max(booster.best_iteration or booster.current_iteration(), 1),
                lambda: booster.feature_importance("gain"),
            )

        # Binning is the slow part, so all targets share it.
        train = dataset(training.train)
        stop = [dataset(training.stop, train)] if training.stop else []
        for target in range(training.n_targets):
            train.set_label(training.train.targets[:, target].copy())
            callbacks: list[Any] = [lambda env, target=target: on_round(target, env.iteration)]
            if training.stop:
                stop[0].set_label(training.stop.targets[:, target].copy())
                callbacks.append(lightgbm.early_stopping(self.patience, verbose=False))
            n_rounds = training.rounds or self.rounds
            yield fitted(lightgbm.train(params, train, n_rounds, stop, callbacks=callbacks))


class XGBoost(TreeLearner):
    kind = "xgboost"
    framework = "xgboost"
    depth: int = Field(default=4, ge=1)

    def _boosters(
        self, training: Training, on_round: Callable[[int, int], None]
    ) -> Iterator[Fitted]:
        import xgboost

        from nextrow.models.export.from_xgboost import xgboost_program

        classify = training.task == "classification"
        params = {
            "objective": "binary:logistic" if classify else "reg:squarederror",
            "learning_rate": self.learning_rate,
            "max_depth": self.depth,
            "colsample_bytree": self.feature_share,
            "subsample": self.row_share,
            # XGBoost counts curvature, which is at most a quarter for a classifier's row.
            "min_child_weight": self.min_leaf_rows * (0.25 if classify else 1),
            "reg_lambda": self.l2,
            "max_bin": self.n_bins,
            "seed": training.seed,
            "nthread": training.n_threads,
        }

        class Progress(xgboost.callback.TrainingCallback):
            def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
                on_round(target, epoch)
                return False

        def matrix(examples: Examples, like: Any = None) -> Any:
            options: Any = {"max_bin": self.n_bins, "nthread": training.n_threads, "ref": like}
            return xgboost.QuantileDMatrix(examples.features, weight=examples.weights, **options)

        def fitted(booster: Any) -> Fitted:
            booster = booster[: booster.best_iteration + 1] if training.stop else booster
            rounds = booster.num_boosted_rounds()
            return Fitted(booster.inplace_predict, lambda: xgboost_program(booster), rounds)

        train = matrix(training.train)
        stop = [(matrix(training.stop, train), "stop")] if training.stop else []
        for target in range(training.n_targets):
            train.set_label(training.train.targets[:, target].copy())
            if training.stop:
                stop[0][0].set_label(training.stop.targets[:, target].copy())
            booster = xgboost.train(
                params,
                train,
                training.rounds or self.rounds,
                evals=stop,
                early_stopping_rounds=self.patience if stop else None,
                verbose_eval=False,
                callbacks=[Progress()],
            )
            yield fitted(booster)
