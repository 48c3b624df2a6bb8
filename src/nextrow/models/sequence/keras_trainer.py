"""Train and trace a Keras model that has GRU or LSTM layers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

from nextrow.engine.errors import NextrowError
from nextrow.engine.program import Program
from nextrow.engine.unrolled import Unrolled
from nextrow.models.export.from_keras import keras_program
from nextrow.models.export.symbols import Builder, Symbol
from nextrow.models.keras.trainer import KerasTrainer
from nextrow.models.learner import Examples, Training
from nextrow.models.nets import NetLearner
from nextrow.models.sequence.trainer import SequenceTrainer
from nextrow.models.sequence.windows import Reach

_NEEDED = {
    "activation": keras.activations.tanh,
    "recurrent_activation": keras.activations.sigmoid,
    "reset_after": True,
    "go_backwards": False,
    "stateful": False,
    "return_state": False,
    "recurrent_dropout": 0,
}


class KerasSequenceTrainer(SequenceTrainer, KerasTrainer):
    def __init__(
        self, learner: NetLearner, training: Training, restarts: bool, n_steps: int
    ) -> None:
        KerasTrainer.__init__(self, learner, training, row_shape=(1, training.n_features))
        every_layer = self.net._flatten_layers()
        if any(isinstance(layer, layers.Bidirectional) for layer in every_layer):
            raise NextrowError("a Bidirectional layer reads later steps, which is look-ahead")
        self._recurrent = [m for m in every_layer if isinstance(m, layers.GRU | layers.LSTM)]
        for layer in self._recurrent:
            for name in (
                name for name, value in _NEEDED.items() if getattr(layer, name, value) != value
            ):
                raise NextrowError(f"the layer {layer.name!r} must keep Keras's default for {name}")
        # Batches differ in size, and each size would be traced again.
        self._step = self._tuning_step
        self.prepare(training, Reach(bool(self._recurrent), False, restarts), n_steps)

    def step(self, batch: Examples, learning_rate: float, gains: np.ndarray | None = None) -> float:
        with self._standing_in(self._in_window):
            return super().step(batch._replace(features=batch.features[:, None]), learning_rate)

    def outputs(self, features: np.ndarray) -> np.ndarray:
        with self._standing_in(self._in_window):
            return super().outputs(features[:, None]).reshape(len(features), -1)

    def own_outputs(self, sequences: np.ndarray) -> np.ndarray:
        return np.asarray(keras.tree.flatten(self.net(sequences, training=False))[0])

    def trace(self) -> Program:
        row = keras.Input((self._n_features,))
        with self._standing_in(self._in_engine):
            output = keras.tree.flatten(self.net(layers.Reshape((1, -1))(row)))[0]
            return keras_program(keras.Model(row, output), self._n_features)

    @contextmanager
    def _standing_in(self, recur: Callable[..., Any]) -> Iterator[None]:
        """For a while only, so that the model that the user gets back is plain Keras."""
        numbers = count()
        for layer in self._recurrent:
            vars(layer)["call"] = partial(_recurrent, lambda *a: recur(next(numbers), *a), layer)
        try:
            yield
        finally:
            for layer in self._recurrent:
                del vars(layer)["call"]

    def _in_window(self, number: int, cell: str, rows: Any, *weights: Any) -> Any:
        """The graph is traced once, so each batch's window is looked up as it runs."""
        w_in, weight, b_in, bias = weights
        d_state = weight.shape[1] * (1 if cell == "gru" else 2)
        passes: list[Unrolled] = []

        def forward(*arrays: np.ndarray) -> np.ndarray:
            first = self.window.recall(number, d_state)
            given, mixing, offsets = map(np.array, arrays)
            passes[:] = [Unrolled(cell, given, mixing, offsets, self.window.lanes.previous, first)]
            self.window.remember(number, passes[0].states[self.window.lanes.last_rows])
            return passes[0].states

        def gradients(d_states: Any) -> tuple[Any, ...]:
            parts = tf.numpy_function(lambda d: passes[0].backward(d), [d_states], [tf.float32] * 3)
            d_given, d_mixed, before = parts
            d_weight = tf.ensure_shape(tf.matmul(d_mixed, before, transpose_a=True), weight.shape)
            d_bias = tf.ensure_shape(tf.reduce_sum(d_mixed, 0), bias.shape)
            return tf.ensure_shape(d_given, (None, bias.shape[0])), d_weight, d_bias

        @tf.custom_gradient
        def unrolled(*tensors: Any) -> tuple[Any, Any]:
            states = tf.numpy_function(forward, tensors, tf.float32)
            return tf.ensure_shape(states, (None, d_state)), gradients

        return unrolled(tf.matmul(rows, w_in, transpose_b=True) + b_in, weight, bias)

    def _in_engine(self, number: int, cell: str, rows: Any, *weights: Any) -> Any:
        return _Mark(cell, self._reach.restarts, *map(np.asarray, weights))(rows)


def _recurrent(
    recur: Callable[..., Any], layer: Any, sequences: Any, training: bool = False, **_: Any
) -> Any:
    """What `layer` gives for sequences of one step, each of which goes on from an earlier row."""
    rows, n = sequences[:, 0], layer.units
    if training and layer.dropout:
        rows = keras.random.dropout(rows, layer.dropout, seed=layer.cell.seed_generator)
    cell = "gru" if isinstance(layer, layers.GRU) else "lstm"
    outputs = recur(cell, rows, *_in_torch_order(layer.cell, cell))[:, :n]
    return ops.expand_dims(outputs, 1) if layer.return_sequences else outputs


def _in_torch_order(layer: Any, cell: str) -> list[Any]:
    """The weights for the inputs and for the state, then the bias of each."""
    n = layer.units
    gates = np.r_[n : 2 * n, :n, 2 * n : 3 * n] if cell == "gru" else np.arange(4 * n)
    biases = [ops.zeros(len(gates))] * 2
    if layer.use_bias:
        biases = ops.unstack(layer.bias) if cell == "gru" else [layer.bias, biases[1]]
    parts = ops.transpose(layer.kernel), ops.transpose(layer.recurrent_kernel), *biases
    return [tf.gather(part, gates) for part in parts]


class _Mark(keras.Operation):
    """A place in a trace that becomes the engine's operation."""

    def __init__(self, cell: str, restarts: bool, *weights: np.ndarray) -> None:
        super().__init__()
        self._cell, self._restarts, self._arrays = cell, restarts, weights

    def compute_output_spec(self, rows: Any) -> Any:
        return keras.KerasTensor((None, self._arrays[1].shape[1] * (1 + (self._cell == "lstm"))))

    def add_to_program(self, builder: Builder, rows: Symbol) -> Symbol:
        w_in, weight, b_in, bias = self._arrays
        given = builder.dense(rows, w_in, b_in)
        return builder.recurrent(given, weight, bias, self._cell, self._restarts)
