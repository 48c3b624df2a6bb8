import keras
import numpy as np
import pytest
import tensorflow as tf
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
     "sigmoid", "softplus", "softmax", "hard_sigmoid", "hard_swish", "exponential",
     "softsign", "log_softmax", "log_sigmoid"],
)  # fmt: skip
def test_activations_by_name(name):
    parts = [layers.Dense(8, activation=name), layers.Activation(name)][
        : 2 - (name == "exponential")
    ]
    assert_same(keras.Sequential([keras.Input((D,)), *parts]))


@pytest.mark.parametrize("name", ["relu", "leaky_relu", "swish", "gelu", "tanh", "softmax"])
def test_tensorflows_activations(name):
    assert_same(wired(layers.Dense(8, activation=getattr(tf.nn, name))))


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_gives_what_its_weights_give_in_float32(policy):
    def net(dtype):
        hidden = layers.Dense(9, "relu", dtype=dtype), layers.BatchNormalization(dtype=dtype)
        return keras.Sequential([keras.Input((D,)), *hidden, layers.Dense(2, dtype=dtype)])

    mixed, plain = net(policy), net("float32")
    plain.set_weights(mixed.get_weights())
    np.testing.assert_allclose(compile_model(mixed).predict(ROWS), plain(ROWS), atol=1e-5)


@pytest.mark.parametrize("nest", [list, lambda parts: dict(zip("za", parts, strict=True))])
def test_several_outputs_keep_their_nesting(nest):
    model = wired(lambda x: nest([layers.Dense(3)(x), layers.Dense(1, "sigmoid")(x)]))
    ours, theirs = compile_model(model).predict(ROWS), model(ROWS)
    keras.tree.map_structure(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), ours, theirs)


class Gate(layers.Layer):
    def build(self, shape):
        self.gain, self.inner = self.add_weight(shape=(D,)), layers.Dense(D)

    def call(self, x):
        return ops.sigmoid(self.inner(x)) * x * self.gain


class TensorFlowGate(Gate):
    def call(self, x):
        value, gate = tf.split(tf.reshape(self.inner(x) * self.gain, (tf.shape(x)[0], 2, -1)), 2, 2)
        return tf.reduce_mean(value * tf.sigmoid(gate), axis=1)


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
    "glu": lambda x: layers.Activation("glu")(layers.Dense(6)(x)),
    "where": lambda x: ops.where(
        ops.logical_or(x > 1, ops.isnan(x)), shared(x), ops.maximum(x, 0.5)
    ),
    "missing": lambda x: (
        ops.nan_to_num(ops.log(x), 2.0) + ops.std(x, 1, True) * ops.max(x, 1, True)
    ),
    "TensorFlow's lambda": lambda x: layers.Lambda(
        lambda t: tf.concat([tf.where(t > 0, t, t**2 / 4)[:, 2:5], tf.clip_by_value(t, -1, 2)], 1)
    )(x),
    "TensorFlow's layer": lambda x: TensorFlowGate()(x),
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
        (lambda x: layers.Lambda(lambda t: tf.cumsum(t, 1))(x), "Cumsum"),
        (lambda x: layers.Dense(2, activation=tf.sin)(x), "Sin"),
    ],
)
def test_what_the_engine_lacks_is_refused_by_name(wiring, message):
    with pytest.raises(UnsupportedModelError, match=message):
        compile_model(wired(wiring))
