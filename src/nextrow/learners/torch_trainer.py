"""The training step for Torch."""

import copy
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nextrow.engine.program import Program
from nextrow.features.targets import Task
from nextrow.learners.export.from_torch import torch_program
from nextrow.learners.learner import Examples, Training
from nextrow.learners.nets import Trainer

if TYPE_CHECKING:
    from nextrow.learners.torch_nets import TorchLearner


def row_loss(outputs: Tensor, targets: Tensor, task: Task) -> Tensor:
    """Cross-entropy of logits, or squared error, averaged over each row's values."""
    if task == "classification":
        losses = functional.binary_cross_entropy_with_logits(outputs, targets, reduction="none")
    else:
        losses = functional.mse_loss(outputs, targets, reduction="none")
    return losses.flatten(1).mean(1)


class TorchTrainer(Trainer):
    def __init__(self, learner: "TorchLearner", training: Training) -> None:
        torch.set_num_threads(training.n_threads)
        torch.manual_seed(training.seed)
        self._learner, self._task = learner, training.task
        self._n_features = training.train.features.shape[1]
        self.net = learner.build(self._n_features, training.train.targets.shape[1])
        self._optimiser = torch.optim.AdamW(
            self.net.parameters(), weight_decay=learner.weight_decay, fused=True
        )

    def step(self, batch: Examples, learning_rate: float) -> None:
        features, targets, weights = map(torch.from_numpy, batch)
        self.net.train()
        loss = (self._learner.loss(self.net, features, targets, self._task) * weights).mean()
        self._optimiser.zero_grad()
        loss.backward()
        if self._learner.clip_norm:
            torch.nn.utils.clip_grad_norm_(self.net.parameters(), self._learner.clip_norm)
        self._optimiser.param_groups[0]["lr"] = learning_rate
        self._optimiser.step()

    def outputs(self, features: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return self.net.eval()(torch.tensor(features)).numpy()

    def snapshot(self) -> Any:
        return copy.deepcopy(self.net.state_dict())

    def restore(self, snapshot: Any) -> None:
        self.net.load_state_dict(snapshot)

    def export(self) -> Program:
        return torch_program(self.net, self._n_features)[0]
