"""Rectified Adam (Liu et al., 2020), which Keras 3 lacks. It follows `torch.optim.RAdam`."""

from typing import Any

import keras
from keras import ops


class RectifiedAdam(keras.optimizers.Adam):
    """Plain momentum until the variance can be trusted, then Adam with a warm-up of its own."""

    def __init__(self, learning_rate: float = 1e-3, epsilon: float = 1e-8, **options: Any) -> None:
        super().__init__(learning_rate, epsilon=epsilon, **options)

    def _backend_update_step(self, gradients: Any, variables: Any, learning_rate: Any) -> None:
        # In float32 the rectification's difference of near-equal terms is off by several percent.
        step = ops.cast(self.iterations + 1, "float64")
        beta_1, beta_2 = (ops.convert_to_tensor(b, "float64") for b in (self.beta_1, self.beta_2))
        longest = 2 / (1 - self.beta_2) - 1
        length = longest - 2 * step * beta_2**step / (1 - beta_2**step)
        trust = (length - 4) * (length - 2) * longest / ((longest - 4) * (longest - 2) * length)
        adaptive = ops.cast(length > 5, "float64")
        self._factors = [
            ops.cast(factor / (1 - beta_1**step), "float32")
            for factor in (1 - adaptive, adaptive * ops.sqrt(ops.abs(trust) * (1 - beta_2**step)))
        ]
        super()._backend_update_step(gradients, variables, learning_rate)

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        index, gradient = self._get_variable_index(variable), ops.convert_to_tensor(gradient)
        momentum, velocity = self._momentums[index], self._velocities[index]
        self.assign_add(momentum, (gradient - momentum) * (1 - self.beta_1))
        self.assign_add(velocity, (ops.square(gradient) - velocity) * (1 - self.beta_2))
        plain, adaptive = self._factors
        size = plain + adaptive / (ops.sqrt(velocity) + self.epsilon)
        self.assign_sub(variable, ops.cast(learning_rate, variable.dtype) * size * momentum)
