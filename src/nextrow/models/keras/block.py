"""Batch norm, an activation and dropout as one Keras layer, which trains in a few fused kernels.

On a CPU, XLA is about twice as fast as TensorFlow at these steps and slower at matrix products,
so it is given these steps alone.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import keras
import tensorflow as tf
from keras import layers

# Keras's default momentum of 0.99 leaves the statistics far behind on a small data set.
_MOMENTUM, _EPSILON = 0.9, 1e-3


class NormalisedBlock(layers.Layer):
    def __init__(self, activation: str = "linear", dropout: float = 0.0, **options: Any) -> None:
        super().__init__(**options)
        self.norm = layers.BatchNormalization(momentum=_MOMENTUM, epsilon=_EPSILON)
        self.activate, self.seeds = layers.Activation(activation), keras.random.SeedGenerator()
        self.activation, self.dropout = activation, dropout

    def build(self, input_shape: Any) -> None:
        self.norm.build(input_shape)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape

    def call(self, inputs: Any, training: bool = False) -> Any:
        norm = self.norm
        if not training:
            return self.activate(norm(inputs))
        start = tf.random.stateless_uniform([], self.seeds.next(), None, None, tf.int32)
        settings = (start, self.activation, self.dropout)
        # XLA compiles for each batch size, and the fine-tuner's batches all differ.
        run = _compiled if inputs.shape[0] and not tf.executing_eagerly() else lambda step: step

        @tf.custom_gradient
        def block(x: Any, gamma: Any, beta: Any) -> Any:
            y, mean, variance = run(_forward)(x, gamma, beta, *settings)

            def gradient(dy: Any, *_: Any) -> Any:
                # In one kernel, XLA would work `dz` out again for each of its three uses.
                dz = run(_back_through_activation)(dy, x, mean, variance, gamma, beta, *settings)
                return run(_back_through_norm)(dz, x, mean, variance, gamma)

            return (y, mean, variance), gradient

        outputs, *moments = block(*map(tf.convert_to_tensor, (inputs, norm.gamma, norm.beta)))
        for moving, moment in zip((norm.moving_mean, norm.moving_variance), moments, strict=True):
            moving.assign(_MOMENTUM * moving + (1 - _MOMENTUM) * moment)
        return outputs


@cache
def _compiled(step: Callable[..., Any]) -> Any:
    return tf.function(step, autograph=False, jit_compile=True)


def _forward(x: Any, gamma: Any, beta: Any, *settings: Any) -> Any:
    mean, variance = tf.nn.moments(x, 0)
    return _activated(_normalised(x, mean, variance, gamma, beta), *settings), mean, variance


def _back_through_activation(
    dy: Any, x: Any, mean: Any, variance: Any, gamma: Any, beta: Any, *settings: Any
) -> Any:
    z = _normalised(x, mean, variance, gamma, beta)
    with tf.GradientTape() as tape:
        tape.watch(z)
        y = _activated(z, *settings)
    return tape.gradient(y, z, dy)


def _back_through_norm(dz: Any, x: Any, mean: Any, variance: Any, gamma: Any) -> Any:
    n_rows, scale = tf.cast(tf.shape(x)[0], x.dtype), tf.math.rsqrt(variance + _EPSILON)
    d_beta, d_gamma = tf.reduce_sum(dz, 0), tf.reduce_sum(dz * (x - mean), 0) * scale
    dx = (dz - d_beta / n_rows - (x - mean) * (scale * d_gamma / n_rows)) * (gamma * scale)
    return dx, d_gamma, d_beta


def _normalised(x: Any, mean: Any, variance: Any, gamma: Any, beta: Any) -> Any:
    return (x - mean) * (gamma * tf.math.rsqrt(variance + _EPSILON)) + beta


def _activated(z: Any, start: Any, activation: str, dropout: float) -> Any:
    y = _QUICK_FORMS.get(activation, keras.activations.get(activation))(z)
    if not dropout:
        return y
    # A hash of each value's place (MurmurHash3's mixer) fuses, where a random generator does not.
    words = tf.cast(tf.reshape(tf.range(tf.size(z)), tf.shape(z)) + start, tf.uint32)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        words = tf.bitwise.bitwise_xor(words, tf.bitwise.right_shift(words, shift))
        words *= tf.constant(factor, tf.uint32)
    kept = words >= tf.constant(int(dropout * 2**32), tf.uint32)
    return y * (tf.cast(kept, y.dtype) * (1 / (1 - dropout)))


def _mish(z: Any) -> Any:
    """z tanh(softplus z), with one exponential."""
    growth = tf.exp(tf.minimum(z, 20.0))
    ratio = growth * (growth + 2)
    return z * (ratio / (ratio + 2))


_QUICK_FORMS = {"swish": lambda z: z * (0.5 + 0.5 * tf.tanh(0.5 * z)), "mish": _mish}
