"""Keras models, read from their graph of layers and operations.

A layer that the table lacks, such as a Lambda, a nested model or the user's own, is opened by
calling it on symbolic tensors, and so is an activation function. Whatever will not take those is
traced by TensorFlow instead.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import keras
import numpy as np
from keras import layers, tree

from nextrow.engine.errors import NextrowError, UnsupportedModelError
from nextrow.engine.program import Program
from nextrow.models.export import composites
from nextrow.models.export.symbols import Builder, Symbol

_IDENTITIES = (
    layers.Dropout, layers.GaussianNoise, layers.GaussianDropout, layers.AlphaDropout,
    layers.ActivityRegularization, layers.Identity,
)  # fmt: skip
_FAILURES = (TypeError, ValueError, AttributeError, RuntimeError)


def _array(weight: Any, otherwise: Any = None) -> Any:
    return otherwise if weight is None else keras.ops.convert_to_numpy(weight)


def _axes(axis: Any) -> list[int]:
    return [] if axis is None else np.atleast_1d(axis).tolist()


def _relu(b: Builder, op: Any, x: Symbol) -> Symbol:
    if op.threshold:
        raise UnsupportedModelError("the engine lacks a ReLU with a threshold")
    if op.negative_slope:
        return b.clip(b.activation(x, "leaky_relu", op.negative_slope), high=op.max_value)
    return b.clip(x, 0, op.max_value)


def _batch_norm(b: Builder, op: Any, x: Symbol) -> Symbol:
    terms = map(_array, (op.moving_mean, op.moving_variance, op.gamma, op.beta))
    return b.batch_norm(x, op.axis, *terms, op.epsilon)  # type: ignore[call-arg]


def _layer_norm(b: Builder, op: Any, x: Symbol) -> Symbol:
    axes = sorted(axis % x.ids.ndim for axis in _axes(op.axis))
    if op.rms_scaling or axes != list(range(axes[0], x.ids.ndim)):
        raise UnsupportedModelError("the engine lacks this form of LayerNormalization")
    return b.layer_norm(x, axes, _array(op.gamma), _array(op.beta), op.epsilon)


def _normalization(b: Builder, op: Any, x: Symbol) -> Symbol:
    mean, std = _array(op.mean), np.sqrt(_array(op.variance)).clip(keras.backend.epsilon())
    return b.affine(x, std, mean) if op.invert else b.affine(b.affine(x, shift=-mean), 1 / std)


def _cast(b: Builder, op: Any, x: Symbol) -> Symbol:
    return composites.cast(b, x, op.dtype) if op.dtype else x


def _reduction(function: Callable[..., Symbol]) -> Callable[..., Symbol]:
    return lambda b, op, x: function(b, x, _axes(op.axis), op.keepdims)


def _moved(function: Callable[..., Any]) -> Callable[..., Any]:
    """An operation that only moves values about, done by numpy on the symbols' numbers."""

    def apply(b: Builder, op: Any, x: Any, *rest: Any) -> Any:
        if any(isinstance(value, Symbol) for value in tree.flatten(rest)):
            raise UnsupportedModelError(f"the engine lacks {type(op).__name__} by a computed index")
        ids = tree.map_structure(lambda value: b.symbol(value).ids, x)
        return tree.map_structure(Symbol, function(op, ids, *rest))

    return apply


def _arithmetic(name: str) -> Callable[..., Symbol]:
    return _merged(lambda b, x, y: b.binary(name, x, y))


def _merged(function: Callable[..., Symbol]) -> Callable[..., Symbol]:
    """A merging layer takes a list, and the operation of the same name two arguments."""
    return lambda b, op, *xs: reduce(partial(function, b), xs if len(xs) > 1 else xs[0])


_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: _arithmetic(name.lower()) for name in ("Add", "Subtract", "Multiply", "Divide")},
    "Maximum": _merged(composites.maximum),
    "Minimum": _merged(composites.minimum),
    "Absolute": lambda b, op, x: b.activation(x, "abs"),
    **dict.fromkeys(("Elu", "ELU"), lambda b, op, x: b.activation(x, "elu", op.alpha)),
    **dict.fromkeys(
        ("LeakyRelu", "LeakyReLU"),
        lambda b, op, x: b.activation(x, "leaky_relu", op.negative_slope),
    ),
    **dict.fromkeys(
        ("HardSilu", "HardSwish"), lambda b, op, x: b.binary("multiply", x, b.hard_sigmoid(x))
    ),
    "TrueDivide": _arithmetic("divide"),
    "Average": lambda b, op, xs: b.affine(reduce(partial(b.binary, "add"), xs), 1 / len(xs)),
    "Power": lambda b, op, x, exponent: b.power(x, exponent),
    "NanToNum": lambda b, op, x: composites.nan_to_num(b, x, op.nan, op.posinf, op.neginf),
    "Glu": lambda b, op, x: composites.glu(b, x, op.axis),
    "LogSoftmax": lambda b, op, x: composites.log_softmax(b, x, op.axis),
    "Sum": _reduction(Builder.sum),
    "Mean": _reduction(Builder.mean),
    "Max": _reduction(composites.largest),
    "Min": _reduction(composites.smallest),
    "Var": _reduction(composites.variance),
    "Std": _reduction(lambda b, *args: b.power(composites.variance(b, *args), 0.5)),
    "Clip": lambda b, op, x: b.clip(x, op.x_min, op.x_max),
    "Cast": _cast,
    "ConvertToTensor": _cast,
    "ReLU": _relu,
    "PReLU": lambda b, op, x: b.prelu(x, _array(op.alpha)),
    "Gelu": lambda b, op, x: b.gelu(x, op.approximate),
    "HardSigmoid": lambda b, op, x: b.hard_sigmoid(x),
    "Softmax": lambda b, op, x: b.softmax(x, op.axis),
    "BatchNormalization": _batch_norm,
    "LayerNormalization": _layer_norm,
    "Normalization": _normalization,
    "Rescaling": lambda b, op, x: b.affine(x, op.scale, op.offset),
    "Embedding": lambda b, op, x: b.embed(b.activation(x, "truncate"), _array(op.embeddings)),
    "Matmul": lambda b, op, x, matrix: b.matrix_product(x, matrix),
    "Concatenate": _moved(lambda op, xs: np.concatenate(xs, op.axis)),
    "Stack": _moved(lambda op, xs: np.stack(xs, op.axis)),
    "Split": _moved(lambda op, x: np.split(x, op.indices_or_sections, op.axis)),
    "GetItem": _moved(lambda op, x, key: x[key]),
    "Take": _moved(lambda op, x, indices: np.take(x, indices, op.axis)),
    "ExpandDims": _moved(lambda op, x: np.expand_dims(x, op.axis)),
    "Squeeze": _moved(lambda op, x: np.squeeze(x, op.axis)),
    "Flatten": _moved(lambda op, x: x.reshape(1, -1)),
    "Reshape": _moved(
        lambda op, x: x.reshape(
            (1, *op.target_shape) if hasattr(op, "target_shape") else op.newshape
        )
    ),
}


def _run(b: Builder, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call `function` on symbolic tensors, then do to the symbols what its graph says."""
    values: dict[int, Any] = {}
    held = []  # a freed tensor's id could be given to another

    def bind(tensor: Any, value: Any) -> Any:
        held.append(tensor)
        values[id(tensor)] = value
        return tensor

    def placeholder(value: Any) -> Any:
        is_symbol = isinstance(value, Symbol)
        return bind(keras.KerasTensor((None, *value.shape[1:])), value) if is_symbol else value

    def value_of(tensor: Any) -> Any:
        if not isinstance(tensor, keras.KerasTensor):
            return _array(tensor) if hasattr(tensor, "numpy") else tensor
        if id(tensor) not in values:
            operation, call_number, _ = tensor._keras_history
            node = operation._inbound_nodes[call_number]
            its_args, its_kwargs = tree.map_structure(
                value_of, (node.arguments.args, node.arguments.kwargs)
            )
            results = tree.flatten(_apply(b, operation, its_args, its_kwargs))
            for output, result in zip(tree.flatten(node.outputs), results, strict=True):
                bind(output, result)
        return values[id(tensor)]

    its_args, its_kwargs = tree.map_structure(placeholder, (args, kwargs))
    try:
        outputs = function(*its_args, **its_kwargs)
    except _FAILURES:
        owner = getattr(function, "__self__", None)
        is_keras_own = type(owner).__module__.startswith("keras.") and not isinstance(
            owner, layers.Lambda
        )
        if is_keras_own or keras.backend.backend() != "tensorflow":
            raise
        from nextrow.models.export.from_tensorflow import run_in_tensorflow

        return run_in_tensorflow(b, function, *args, **kwargs)
    return tree.map_structure(value_of, outputs)


def _activate(b: Builder, function: Callable[..., Any], x: Symbol) -> Symbol:
    # These two do not take symbolic tensors, so they are looked up.
    if function is keras.activations.mish:
        return b.activation(x, "mish")
    if function is keras.activations.hard_silu:
        return _OPERATIONS["HardSilu"](b, None, x)
    return _run(b, function, x)


def _is_idle(layer: Any) -> bool:
    """Whether the layer hands back its very input at inference, as a subclass may not."""
    probe = keras.ops.ones((1, 1))
    return type(layer).__module__.startswith("keras.") or layer.call(probe) is probe


def _apply(b: Builder, operation: Any, args: Any, kwargs: Any) -> Any:
    name = type(operation).__name__
    is_keras_own = type(operation).__module__.startswith("keras.")
    if getattr(operation, "quantization_mode", None):
        raise UnsupportedModelError(f"the engine lacks a quantised {name}")
    if kwargs.pop("training", False):
        raise UnsupportedModelError(f"{name} is called with training=True, even at inference")
    if any(mask is not None for mask in tree.flatten(kwargs.pop("mask", None))):
        raise UnsupportedModelError(f"the engine lacks the mask that {name} is given")
    if isinstance(operation, _IDENTITIES) and _is_idle(operation):
        return args[0]
    if hasattr(operation, "add_to_program"):
        return operation.add_to_program(b, *args)
    try:
        if is_keras_own and name == "Activation":
            return _activate(b, operation.activation, args[0])
        if is_keras_own and name == "Dense":
            linear = b.dense(args[0], _array(operation.kernel).T, _array(operation.bias, 0.0))
            return _activate(b, operation.activation, linear)
        if is_keras_own and name in _OPERATIONS:
            return _OPERATIONS[name](b, operation, *args, *kwargs.values())
        if is_keras_own and (function := composites.elementwise_named(name)):
            return function(b, *args, *kwargs.values())
        if isinstance(operation, layers.Layer):
            return _run(b, operation.call, *args, **kwargs)
    except UnsupportedModelError as error:
        if is_keras_own and not isinstance(operation, keras.Model | layers.Lambda):
            raise UnsupportedModelError(f"{name}: {error}") from None
        raise
    except _FAILURES:
        pass
    raise UnsupportedModelError(f"the engine lacks the Keras operation {name!r}")


def keras_program(
    model: Any, d_in: int, pick: Callable[[Any], Any] = lambda outputs: outputs
) -> Program:
    """The program for the picked outputs at inference, side by side."""
    builder, inputs = Builder(d_in), getattr(model, "inputs", None) or [None]
    if len(inputs) > 1:
        raise UnsupportedModelError("the model has several inputs; give it one row, and slice that")
    return builder.finish(pick(_apply(builder, model, (builder.input,), {})))


def keras_outputs(model: Any, rows: np.ndarray) -> Any:
    """The model's outputs as arrays, nested as it nests them."""
    outputs = model(rows, training=False)
    return tree.map_structure(lambda part: _array(keras.ops.cast(part, "float32")), outputs)


def guess_inputs(model: Any) -> int:
    inputs = getattr(model, "inputs", None)
    shape = inputs[0].shape if inputs else (model.get_build_config() or {}).get("input_shape")
    if not shape or len(shape) != 2 or not isinstance(shape[1], int):
        raise NextrowError("cannot tell how many inputs the model takes; pass n_features")
    return shape[1]
