"""The losses that models train and stop on."""

from typing import Literal

import numpy as np

from nextrow.engine.errors import NextrowError

Loss = Literal["log", "squared", "huber", "absolute"]


class TaskWithLoss(str):
    """The `task` that a net's `loss` is given. It equals the task's name, and names the loss too.

    So a user's `loss` that hands it on to `row_loss` trains on the loss that suits the metric.
    """

    loss: Loss


def loss_of(task: str) -> Loss:
    return getattr(task, "loss", "log" if task == "classification" else "squared")


def row_losses(
    loss: Loss, predictions: np.ndarray, targets: np.ndarray, huber_delta: np.ndarray | float = 1.0
) -> np.ndarray:
    """Each row's loss, averaged over its (n, n_targets) probabilities or values.

    Examples
    --------
    >>> row_losses("huber", np.array([[0.5], [3.0]]), np.zeros((2, 1))).tolist()
    [0.125, 2.5]
    """
    predictions = predictions.astype(np.float64)
    if loss == "log":
        chance = predictions.clip(1e-7, 1 - 1e-7)
        return -(targets * np.log(chance) + (1 - targets) * np.log1p(-chance)).mean(axis=1)
    error = np.abs(predictions - targets)
    if loss == "huber":
        near = np.minimum(error, huber_delta)
        return (near * (error - near / 2)).mean(axis=1)
    return (error if loss == "absolute" else error**2).mean(axis=1)


def require_one_loss_a_row(shape: tuple[int | None, ...], n_rows: int | None) -> None:
    """Any other shape would be broadcast against the rows' weights, and so lose them."""
    if shape != (n_rows,):
        raise NextrowError(
            f"loss() must give one value for each row, of shape ({n_rows},), and it gave {shape}; "
            "average over the targets alone, since the loop weights and averages the rows"
        )


def require_one_output_a_target(outputs: tuple[int, ...], targets: tuple[int, ...]) -> None:
    if outputs[1:] != targets[1:]:
        raise NextrowError(
            f"the net gives {outputs[1:]} for a row, and there are {targets[-1]} targets"
        )
