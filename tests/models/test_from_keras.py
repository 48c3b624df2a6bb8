import keras
import numpy as np
import pytest
from keras import layers, ops

from nextrow import UnsupportedModelError, compile_model

D = 12
ROWS = 3 * np.random.default_rng(0).normal(size=(64, D)).astype(np.float32)


def wired(wiring):
    row = keras.Input((D,))
    return keras.Model(row, wiring(row))


def assert_same(model):
    rng = np.random.default_rng(0)
    for weight in model.weights:
        weight.assign(rng.uniform(0.3 if "variance" in weight.name else -0.5, 0.5, weight.shape))
    compiled, wanted = compile_model(model), np.asarray(model(ROWS))
    assert compiled.predict(ROWS).shape == wanted.shape
    np.testing.assert_allclose(compiled.predict(ROWS), wanted, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize(
    "name",
    ["linear", "relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "swish", "mish", "tanh",
     "sigmoid", "softplus", "softmax", "hard_sigmoid", "hard_swish", "exponential"],
)  # fmt: skip
def test_activations_by_name(name):
    parts = [layers.Dense(8, activation=name), layers.Activation(name)][
        : 2 - (name == "exponential")
    ]
    assert_same(keras.Sequential([keras.Input((D,)), *parts]))


class Gate(layers.Layer):
    def build(self, shape):
        self.gain, self.inner = self.add_weight(shape=(D,)), layers.Dense(D)

    def call(self, x):
        return ops.sigmoid(self.inner(x)) * x * self.gain


def shared(x):
    layer = layers.Dense(D)
    return layer(layer(x))


WIRINGS = {
    "norms": lambda x: layers.LayerNormalization()(layers.BatchNormalization()(layers.Dense(7)(x))),
    "bare norm": lambda x: layers.BatchNormalization(center=False, scale=False)(x),
    "noise": lambda x: layers.Dropout(0.5)(layers.GaussianNoise(1.0)(layers.Dense(3)(x))),
    "relu layers": lambda x: layers.PReLU()(layers.ReLU(2.0, 0.1)(layers.LeakyReLU(0.3)(x))),
    "merges": lambda x: layers.average([layers.add([x, x, shared(x)]), layers.multiply([x, x])]),
    "operators": lambda x: 1 - layers.subtract([x, shared(x)]) / (ops.abs(x) + 2) * 3,
    "slices": lambda x: layers.concatenate([x[:, 8:], ops.take(x, [0, 0, 5], axis=1), x[:, 1:9:2]]),
    "one number": lambda x: ops.mean(layers.Reshape((3, 4))(x), axis=1)[:, 0],
    "embedding": lambda x: layers.Flatten()(layers.Embedding(4, 3)(ops.clip(x[:, :2], 0, 3))),
    "lambda": lambda x: layers.Lambda(lambda t: ops.tanh(t[:, :4]) * 2)(x),
    "own layer": lambda x: Gate()(x),
    "nested": lambda x: keras.Sequential([layers.Dense(4), layers.ELU(0.5)])(wired(shared)(x)),
}


@pytest.mark.parametrize("name", WIRINGS)
def test_wirings(name):
    assert_same(wired(WIRINGS[name]))


def test_a_subclassed_model_and_an_adapted_normalization():
    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.norm, self.head = layers.BatchNormalization(), layers.Dense(2)

        def call(self, x, training=False):
            return self.head(self.norm(x, training=training))

    net, scaler = Net(), layers.Normalization()
    net(ROWS)
    assert_same(net)
    scaler.adapt(ROWS + 5)
    np.testing.assert_allclose(compile_model(wired(scaler)).predict(ROWS), scaler(ROWS), atol=1e-5)


@pytest.mark.parametrize(
    ("wiring", "message"),
    [
        (lambda x: ops.cumsum(x, axis=1), "Cumsum"),
        (lambda x: layers.GRU(2)(layers.Reshape((3, 4))(x)), "GRU"),
        (lambda x: layers.Conv1D(2, 2)(layers.Reshape((3, 4))(x)), "Conv1D"),
        (lambda x: layers.Dropout(0.5)(x, training=True), "training=True"),
        (lambda x: x - ops.mean(x, axis=0), "over the batch"),
        (lambda x: [x * 2, x * 3], "one tensor"),
    ],
)
def test_what_the_engine_lacks_is_refused_by_name(wiring, message):
    with pytest.raises(UnsupportedModelError, match=message):
        compile_model(wired(wiring))
