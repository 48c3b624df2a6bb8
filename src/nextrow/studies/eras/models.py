"""The write-up's two models, under the core's learner contract."""

from typing import Any

import numpy as np
from pydantic import Field, PositiveInt
from scipy.special import expit

from nextrow.engine.errors import NextrowError
from nextrow.engine.program import INPUT, Program
from nextrow.models.keras.learners import KerasLearner
from nextrow.models.learner import Fitted, Learner, Training
from nextrow.studies.eras.panel import chunks

_CURVATURE_ROWS = 50_000


class Logistic(Learner):
    """Logistic regression on targets from 0 to 1, with a penalty of `l2` / 2 a squared weight.

    scikit-learn's takes only whole classes, and would copy int8 features as floats.
    """

    kind = "logistic"
    framework = "numpy"
    l2: float = Field(default=1.0, gt=0)

    def fit(self, training: Training) -> Fitted:
        if training.task != "classification":
            raise NextrowError("logistic regression needs the classification task")
        solved = np.array([self._solved(training, y) for y in training.train.targets.T], np.float32)
        weights, bias = solved[:, :-1], solved[:, -1]

        def export() -> Program:
            program = Program(training.n_features)
            program.activation(program.dense(INPUT, weights, bias), "sigmoid")
            return program

        return Fitted(lambda features: expit(features @ weights.T + bias), export, 1)

    def _solved(self, training: Training, targets: np.ndarray) -> np.ndarray:
        """The weights, and then the bias."""
        from scipy.linalg import solve_triangular
        from scipy.optimize import minimize

        features, row_weights = training.train.features, training.train.weights
        n_rows, penalty = len(features), np.append(np.full(training.n_features, self.l2), 0)
        some = features[:: 1 + n_rows // _CURVATURE_ROWS]
        some = np.column_stack([some, np.ones(len(some), np.float32)])
        curvature = (some.T @ some).astype(np.float64) * n_rows / (4 * len(some)) + np.diag(penalty)
        # In these coordinates the loss is nearly a round bowl, so a few passes reach its bottom.
        root = np.linalg.cholesky(curvature + 1e-4 * np.diag(curvature.diagonal()))

        def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
            solution = solve_triangular(root.T, point)
            loss, gradient = penalty @ solution**2 / 2, penalty * solution
            for chunk in chunks(n_rows, 8 * training.n_features):
                x, y, w = features[chunk].astype(np.float32), targets[chunk], row_weights[chunk]
                logits = (x @ solution[:-1].astype(np.float32)).astype(np.float64) + solution[-1]
                errors = w * (expit(logits) - y)
                loss += w @ (np.logaddexp(0, logits) - y * logits)
                gradient += np.append(errors.astype(np.float32) @ x, errors.sum())
            return loss, solve_triangular(root, gradient, lower=True)

        # The unit here is about one standard error of a weight.
        options = {"gtol": 0.01, "ftol": 0, "maxfun": 200}
        start = np.zeros(len(penalty))
        found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
        return solve_triangular(root.T, found.x)


class SigmoidNet(KerasLearner):
    """The write-up's net: narrowing layers of sigmoids."""

    kind = "sigmoid_net"
    widths: tuple[PositiveInt, ...] = Field(default=(38, 24, 12, 8), min_length=1)
    learning_rate: float = Field(default=0.03, gt=0)
    weight_decay: float = Field(default=0.03, ge=0)
    averaging: bool = True

    def build(self, training: Training) -> Any:
        import keras

        hidden = [keras.layers.Dense(width, activation="sigmoid") for width in self.widths]
        row, head = keras.Input((training.n_features,)), keras.layers.Dense(training.n_targets)
        return keras.Sequential([row, *hidden, head])
