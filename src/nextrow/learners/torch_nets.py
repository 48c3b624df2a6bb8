"""Learners that train a Torch module."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from pydantic import Field

from nextrow.features.targets import Task
from nextrow.learners.learner import Training
from nextrow.learners.nets import NetLearner, Trainer

if TYPE_CHECKING:
    from torch import Tensor, nn


class TorchLearner(NetLearner):
    """Subclass this, and write `build`, to train your own Torch net."""

    framework = "torch"

    @abstractmethod
    def build(self, n_features: int, n_targets: int) -> "nn.Module":
        """A module from (n, n_features) to (n, n_targets) logits or values."""

    def loss(self, net: Any, features: "Tensor", targets: "Tensor", task: Task) -> "Tensor":
        """Each row's loss, of shape (n,). The loop weights and averages it."""
        from nextrow.learners.torch_trainer import row_loss

        return row_loss(net(features), targets, task)

    def trainer(self, training: Training) -> Trainer:
        from nextrow.learners.torch_trainer import TorchTrainer

        return TorchTrainer(self, training)


class ResidualMLP(TorchLearner):
    """Blocks of linear, batch norm, leaky ReLU and dropout. Each reads the last two outputs."""

    kind = "residual_mlp"
    width: int = Field(default=256, ge=1)
    n_blocks: int = Field(default=4, ge=1)
    dropout: float = Field(default=0.2, ge=0, lt=1)
    clip_norm: float | None = Field(default=10.0, gt=0)

    def build(self, n_features: int, n_targets: int) -> "nn.Module":
        from nextrow.learners.torch_modules import ResidualNet

        return ResidualNet(n_features, n_targets, self.width, self.n_blocks, self.dropout)
