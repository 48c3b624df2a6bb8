"""The training step for Keras."""

from contextlib import suppress
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from nextrow.engine.program import Program
from nextrow.models.export.from_keras import keras_program
from nextrow.models.keras.rectified_adam import RectifiedAdam
from nextrow.models.learner import Examples, Training
from nextrow.models.losses import require_one_loss_a_row
from nextrow.models.memory_budget import MemoryBudget
from nextrow.models.nets import NetLearner, Trainer


def _served(outputs: Any) -> Any:
    return keras.tree.flatten(outputs)[0]


def _counted(budget: MemoryBudget, create: Any, **options: Any) -> Any:
    shape = list(options.get("shape") or ())
    budget.add(shape, shape[-1] if options.get("name") == "kernel" else 0)
    return create(**options)


class KerasTrainer(Trainer):
    def __init__(self, learner: NetLearner, training: Training, row_shape: Any = None) -> None:
        # TensorFlow takes these only before its first operation.
        with suppress(RuntimeError):
            tf.config.threading.set_intra_op_parallelism_threads(training.n_threads)
            tf.config.threading.set_inter_op_parallelism_threads(1)
            for gpu in tf.config.list_physical_devices("GPU"):
                tf.config.experimental.set_memory_growth(gpu, True)
        self._learner, self._n_features = learner, training.n_features
        self._task = training.task_with_loss
        keras.utils.set_random_seed(training.seed)
        row_shape = row_shape or (self._n_features,)
        with tf.variable_creator_scope(partial(_counted, learner.memory_budget(training))):
            self.net = learner.build(training)
            self.net(training.train.features[:2].astype(np.float32).reshape(-1, *row_shape))
        self._optimiser = RectifiedAdam(
            weight_decay=learner.weight_decay or None, global_clipnorm=learner.clip_norm or None
        )
        self._optimiser.build(self.net.trainable_variables)
        # XLA is left off here: on a CPU its matrix products are slower than oneDNN's.
        self._step = tf.function(self._update, autograph=False)
        self._tuning_step = tf.function(self._update, autograph=False, reduce_retracing=True)
        self._outputs = tf.function(
            lambda x: _served(self.net(x, training=False)),
            input_signature=[tf.TensorSpec([None, *row_shape])],
            autograph=False,
        )

    def step(self, batch: Examples, learning_rate: float, gains: np.ndarray | None = None) -> float:
        step = self._step if gains is None else self._tuning_step
        return float(step(*batch[:3], np.array(learning_rate, np.float32), gains))

    def outputs(self, features: np.ndarray) -> np.ndarray:
        return self._outputs(features).numpy()

    def snapshot(self) -> list[np.ndarray]:
        return self.net.get_weights()

    def restore(self, snapshot: list[np.ndarray]) -> None:
        self.net.set_weights(snapshot)

    def progress(self) -> list[np.ndarray]:
        return [variable.numpy() for variable in self._variables()]

    def resume(self, progress: list[np.ndarray]) -> None:
        for variable, values in zip(self._variables(), progress, strict=True):
            variable.assign(values)

    def _variables(self) -> list[Any]:
        """Unlike a model's weights, its variables include the state of its dropout."""
        return [*self.net.variables, *self._optimiser.variables]

    def export(self) -> Program:
        return keras_program(self.net, self._n_features, _served)

    def _update(
        self, features: Any, targets: Any, weights: Any, learning_rate: Any, gains: Any
    ) -> Any:
        learner, net = self._learner, self.net
        with tf.GradientTape() as tape:
            row_losses = learner.loss(net, features, targets, self._task)
            require_one_loss_a_row(tuple(row_losses.shape), weights.shape[0])
            loss = ops.mean(row_losses * weights) + sum(net.losses)
            if learner.fine_tuning and gains is not None:
                logits = _served(net(features, training=False))
                loss = learner.fine_tuning.loss(ops, logits, gains, loss)
        variables = net.trainable_variables
        gradients = tape.gradient(loss, [v.value for v in variables], unconnected_gradients="zero")
        self._optimiser.learning_rate = learning_rate
        self._optimiser.apply([tf.convert_to_tensor(g) for g in gradients], variables)
        return loss
