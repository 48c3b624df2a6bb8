"""Learners that train a Keras model, on TensorFlow."""

from abc import abstractmethod
from typing import Any

import numpy as np
from pydantic import Field, PositiveInt

from nextrow.features.pipeline import AnyTransform
from nextrow.features.targets import Task
from nextrow.features.transform import places_of
from nextrow.models.learner import Training
from nextrow.models.losses import loss_of, require_one_output_a_target
from nextrow.models.nets import WITH_SPIKE_CODES, Dropout, NetLearner, Trainer

_IMPORTANCE_ROWS = 100_000


class KerasLearner(NetLearner):
    """Subclass this, and write `build`, to train your own Keras net with rectified Adam.

    Examples
    --------
    >>> class Line(KerasLearner):
    ...     def build(self, training):
    ...         import keras
    ...         row = keras.Input((training.n_features,))
    ...         return keras.Model(row, keras.layers.Dense(training.n_targets)(row))
    >>> Line(epochs=3).epochs
    3
    """

    framework = "tensorflow"

    @abstractmethod
    def build(self, training: Training) -> Any:
        """A model from `training.n_features` inputs to `training.n_targets` logits or values.

        If it has several outputs, the first is served, and the rest are for `loss`.
        """

    def loss(self, net: Any, features: Any, targets: Any, task: Task) -> Any:
        """Each row's loss, of shape (n,). The loop weights and averages it."""
        return self.row_loss(net(features, training=True), targets, task)

    @staticmethod
    def row_loss(outputs: Any, targets: Any, task: Task) -> Any:
        """The run's loss, such as the cross-entropy of logits, averaged over each row's values."""
        from keras import ops

        require_one_output_a_target(tuple(outputs.shape), tuple(targets.shape))
        loss, error = loss_of(task), ops.abs(outputs - targets)
        if loss == "log":
            return ops.mean(ops.binary_crossentropy(targets, outputs, from_logits=True), axis=1)
        if loss == "huber":
            near = ops.minimum(error, 1.0)
            return ops.mean(near * (error - near / 2), axis=1)
        return ops.mean(error if loss == "absolute" else ops.square(error), axis=1)

    def trainer(self, training: Training) -> Trainer:
        from nextrow.models.keras.trainer import KerasTrainer

        return KerasTrainer(self, training)


class PlainMLP(KerasLearner):
    """Three swish blocks. It is the control: with seed 1111, the notorious public overfit.

    Parameters
    ----------
    width, n_blocks : int
        The size of each hidden layer, and their number.
    dropout : float
        The share of each layer's values that training drops.

    Examples
    --------
    >>> PlainMLP(n_blocks=2).width
    150
    """

    kind = "plain_mlp"
    takes_codes = False
    width: PositiveInt = 150
    n_blocks: PositiveInt = 3
    dropout: Dropout = 0.2

    def build(self, training: Training) -> Any:
        from nextrow.models.keras.networks import plain_mlp

        return plain_mlp(training, [self.width] * self.n_blocks, self.dropout)


class AutoencoderMLP(KerasLearner):
    """An autoencoder that also predicts the labels, and an MLP on the inputs and its code.

    Parameters
    ----------
    width, n_blocks : int
        The size of each hidden layer, and their number.
    dropout : float
        The share of each layer's values that training drops.
    d_code, noise
        The size of the code, and the standard deviation of the noise on the encoder's inputs.

    Examples
    --------
    >>> AutoencoderMLP(d_code=32).noise
    0.1
    """

    kind = "autoencoder_mlp"
    takes_codes = False
    d_code: PositiveInt = 64
    width: PositiveInt = 256
    n_blocks: PositiveInt = 2
    noise: Dropout = 0.1
    dropout: Dropout = 0.2

    def build(self, training: Training) -> Any:
        from nextrow.models.keras.networks import autoencoder_mlp

        widths = [self.width] * self.n_blocks
        return autoencoder_mlp(training, self.d_code, widths, self.noise, self.dropout)

    def loss(self, net: Any, features: Any, targets: Any, task: Task) -> Any:
        outputs, side_outputs, rebuilt = net(features, training=True)
        return (
            self.row_loss(outputs, targets, task)
            + self.row_loss(side_outputs, targets, task)
            + self.row_loss(rebuilt, features, "regression")
        )


class FilterResNet(KerasLearner):
    """Minor features reach the net only through a filter under heavy dropout.

    Attributes
    ----------
    major : names, optional
        By default, the half of the features that correlate most with the training targets.
    width, d_code : int
        The size of the hidden layers, and of the embedding of each input that holds codes.
    dropout, filter_dropout : float
        The share of values that training drops in the net, and in the filter.

    Examples
    --------
    >>> FilterResNet(major=["feature_0", "feature_39"]).filter_dropout
    0.4
    """

    kind = "filter_resnet"
    major: tuple[str, ...] | None = Field(default=None, min_length=1)
    width: int = Field(default=256, ge=2)
    d_code: PositiveInt = 4
    dropout: Dropout = 0.2
    filter_dropout: Dropout = 0.4

    def build(self, training: Training) -> Any:
        from nextrow.models.keras.networks import filter_resnet

        major = places_of(self.major, training.columns) if self.major else _important_half(training)
        minor = sorted(set(training.value_places) - set(major)) or major
        rates = self.dropout, self.filter_dropout
        return filter_resnet(training, major, minor, self.width, self.d_code, *rates)


class SpikeFilterResNet(FilterResNet):
    """The filter ResNet, with an embedding of the features that have spikes.

    Examples
    --------
    >>> SpikeFilterResNet().transforms[0].kind
    'spike_codes'
    """

    kind = "spike_filter_resnet"
    transforms: tuple[AnyTransform, ...] = WITH_SPIKE_CODES


def _important_half(training: Training) -> list[int]:
    every = slice(None, None, 1 + len(training.train.features) // _IMPORTANCE_ROWS)
    places, target = np.array(training.value_places), training.train.targets[every].mean(axis=1)
    values = training.train.features[every][:, places]
    importance = np.abs((target - target.mean()) @ values) / values.std(axis=0).clip(1e-12)
    return sorted(places[np.argsort(-importance, kind="stable")[: (len(places) + 1) // 2]].tolist())
