"""The Keras models of the built-in learners."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from nextrow.models.keras.block import NormalisedBlock
from nextrow.models.learner import Training


def _normalised(x: Any, dropout: float = 0.0) -> Any:
    return NormalisedBlock(dropout=dropout)(x)


def _blocks(x: Any, widths: Sequence[int], activation: str, dropout: float) -> Any:
    for width in widths:
        x = NormalisedBlock(activation, dropout)(layers.Dense(width, use_bias=False)(x))
    return x


def _head(x: Any, n_targets: int) -> Any:
    # The signal is faint, so a net does best to start from no opinion.
    return layers.Dense(n_targets, kernel_initializer=keras.initializers.RandomNormal(stddev=0.01))(
        x
    )


def plain_mlp(training: Training, widths: Sequence[int], dropout: float) -> Any:
    row = keras.Input((training.n_features,))
    hidden = _blocks(_normalised(row, dropout), widths, "swish", dropout)
    return keras.Model(row, _head(hidden, training.n_targets))


def autoencoder_mlp(
    training: Training, d_code: int, widths: Sequence[int], noise: float, dropout: float
) -> Any:
    row = keras.Input((training.n_features,))
    x = _normalised(row)
    code = layers.Dense(d_code, activation="relu")(layers.GaussianNoise(noise)(x))
    rebuilt = layers.Dense(training.n_features)(layers.Dropout(dropout)(code))
    side_outputs = _head(
        _blocks(rebuilt, [max(d_code // 2, 1)], "relu", dropout), training.n_targets
    )
    joined = _normalised(layers.concatenate([x, code]), dropout)
    outputs = _head(_blocks(joined, widths, "swish", dropout), training.n_targets)
    return keras.Model(row, [outputs, side_outputs, rebuilt])


def filter_resnet(
    training: Training,
    major: list[int],
    minor: list[int],
    width: int,
    d_code: int,
    dropout: float,
    filter_dropout: float,
) -> Any:
    row = keras.Input((training.n_features,))
    filtered = _normalised(ops.take(row, minor, axis=1), filter_dropout)
    filtered = _blocks(filtered, [width, width // 2], "mish", filter_dropout)
    parts = [_normalised(ops.take(row, major, axis=1), dropout), filtered]
    if training.code_places:
        ends = np.cumsum([0, *(training.columns[j].n_codes for j in training.code_places)])
        codes = ops.cast(ops.take(row, training.code_places, axis=1), "int32") + ends[:-1].astype(
            "int32"
        )
        parts.append(layers.Flatten()(layers.Embedding(int(ends[-1]), d_code)(codes)))
    hidden = _blocks(layers.concatenate(parts), [width, width], "mish", dropout)
    hidden = _blocks(layers.concatenate([hidden, filtered]), [width, width // 2], "mish", dropout)
    return keras.Model(row, _head(hidden, training.n_targets))
