"""Learners that train a Torch module."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from pydantic import Field, PositiveInt

from nextrow.features.pipeline import AnyTransform
from nextrow.features.targets import Task
from nextrow.models.learner import Training
from nextrow.models.losses import loss_of, require_one_output_a_target
from nextrow.models.nets import WITH_SPIKE_CODES, ClipNorm, Dropout, NetLearner, Trainer

if TYPE_CHECKING:
    from torch import Tensor, nn


class TorchLearner(NetLearner):
    """Subclass this, and write `build`, to train your own Torch net.

    Attributes
    ----------
    bfloat16 : bool
        Train in bfloat16 where the hardware has it. Predictions are always in float32.

    Examples
    --------
    >>> class Line(TorchLearner):
    ...     def build(self, training):
    ...         import torch
    ...         return torch.nn.Linear(training.n_features, training.n_targets)
    >>> Line(epochs=3).epochs
    3
    """

    framework = "torch"
    bfloat16: bool = True

    @abstractmethod
    def build(self, training: Training) -> "nn.Module":
        """A module from `training.n_features` inputs to `training.n_targets` logits or values."""

    def loss(self, net: Any, features: "Tensor", targets: "Tensor", task: Task) -> "Tensor":
        """Each row's loss, of shape (n,). The loop weights and averages it."""
        return self.row_loss(net(features), targets, task)

    @staticmethod
    def row_loss(outputs: "Tensor", targets: "Tensor", task: Task) -> "Tensor":
        """The run's loss, such as the cross-entropy of logits, averaged over each row's values."""
        from torch.nn import functional

        measures: dict[str, Any] = {
            "log": functional.binary_cross_entropy_with_logits,
            "squared": functional.mse_loss,
            "huber": functional.huber_loss,
            "absolute": functional.l1_loss,
        }
        require_one_output_a_target(tuple(outputs.shape), tuple(targets.shape))
        measure = measures[loss_of(task)]
        return measure(outputs.float(), targets, reduction="none").flatten(1).mean(1)

    def trainer(self, training: Training) -> Trainer:
        from nextrow.models.torch.trainer import TorchTrainer

        return TorchTrainer(self, training, self.bfloat16)


class ResidualMLP(TorchLearner):
    """Blocks of linear, batch norm, leaky ReLU and dropout. Each reads the last two outputs.

    Parameters
    ----------
    width, n_blocks : int
        The size of each hidden layer, and their number.
    dropout : float
        The share of each layer's values that training drops.
    d_code : int
        The size of the embedding of each input that holds codes.

    Examples
    --------
    >>> ResidualMLP(width=128, n_blocks=3).dropout
    0.2
    """

    kind = "residual_mlp"
    width: PositiveInt = 256
    n_blocks: PositiveInt = 4
    d_code: PositiveInt = 4
    dropout: Dropout = 0.2
    clip_norm: ClipNorm = 10.0

    def build(self, training: Training) -> "nn.Module":
        from torch import nn

        from nextrow.models.torch.networks import EmbedCodes, ResidualNet

        shape = training.n_targets, self.width, self.n_blocks, self.dropout
        if not training.code_places:
            return ResidualNet(training.n_features, *shape)
        embedding = EmbedCodes(training, self.d_code)
        return nn.Sequential(embedding, ResidualNet(embedding.d_out, *shape))


class SpikeNet(ResidualMLP):
    """The residual MLP with three blocks, and an embedding of the features that have spikes.

    Examples
    --------
    >>> [transform.kind for transform in SpikeNet().transforms]
    ['spike_codes', 'past_day_mean', 'standardize']
    """

    kind = "spike_net"
    transforms: tuple[AnyTransform, ...] = WITH_SPIKE_CODES
    n_blocks: PositiveInt = 3


class SupervisedAutoencoder(TorchLearner):
    """The competition winner's net: an autoencoder trained jointly with the MLP that reads it.

    Parameters
    ----------
    d_code : int
        The size of the autoencoder's code.
    widths : list of int
        Of the MLP's hidden layers.
    noise, dropout : float
        The standard deviation of the noise on the encoder's inputs, and the MLP's dropout.

    Examples
    --------
    >>> SupervisedAutoencoder(widths=[256, 128]).d_code
    96
    """

    kind = "supervised_autoencoder"
    takes_codes = False
    d_code: PositiveInt = 96
    widths: tuple[PositiveInt, ...] = Field(default=(896, 448, 448, 256), min_length=1)
    noise: Dropout = 0.035
    dropout: Dropout = 0.35

    def build(self, training: Training) -> "nn.Module":
        from nextrow.models.torch.networks import SupervisedAutoencoderNet

        sizes = training.n_features, training.n_targets, self.d_code, self.widths
        return SupervisedAutoencoderNet(*sizes, self.noise, self.dropout)

    def loss(self, net: Any, features: "Tensor", targets: "Tensor", task: Task) -> "Tensor":
        outputs, code = net.outputs_and_code(features)
        rebuilt = net.decoder(code)
        return (
            self.row_loss(outputs, targets, task)
            + self.row_loss(net.side_head(rebuilt), targets, task)
            + self.row_loss(rebuilt, features, "regression")
        )


class TabM(TorchLearner):
    """A small TabM (Gorishniy, Kotelnikov and Babenko), in its form with one adapter a member.

    Parameters
    ----------
    width, n_blocks : int
        The size of each hidden layer, and their number.
    dropout : float
        The share of each layer's values that training drops.
    n_heads : int
        The members. They share the MLP, and each has its own input scaling and head.

    Examples
    --------
    >>> TabM(n_heads=4).width
    128
    """

    kind = "tabm"
    takes_codes = False
    width: PositiveInt = 128
    n_blocks: PositiveInt = 2
    n_heads: PositiveInt = 8
    dropout: Dropout = 0.1

    def build(self, training: Training) -> "nn.Module":
        from nextrow.models.torch.networks import TabMNet

        sizes = training.n_features, training.n_targets, self.width, self.n_blocks
        return TabMNet(*sizes, self.dropout, self.n_heads)

    def loss(self, net: Any, features: "Tensor", targets: "Tensor", task: Task) -> "Tensor":
        # Each member is scored alone; a loss on their mean would let them lean on each other.
        outputs = net.members(features)
        return self.row_loss(outputs, targets[:, None].expand_as(outputs), task)
