"""Functions written in TensorFlow's own operations, such as `tf.nn.relu` in a Keras model."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from nextrow.engine.errors import UnsupportedModelError
from nextrow.models.export import composites
from nextrow.models.export.symbols import Builder, Symbol

# These only move values about, so TensorFlow itself runs them on a symbol's numbers. Each has the
# name of the argument that holds those values.
_REARRANGING = {
    "ConcatV2": "values", "Pack": "values", "Unpack": "value", "Split": "value", "SplitV": "value",
    "Reshape": "tensor", "Transpose": "x", "GatherV2": "params",
    **dict.fromkeys(
        ("Identity", "IdentityN", "StopGradient", "StridedSlice", "Slice", "Squeeze", "ExpandDims",
         "Tile"),
        "input",
    ),
}  # fmt: skip
_OF_SHAPE = ("Shape", "ZerosLike", "OnesLike")


def _binary(name: str) -> Callable[..., Symbol]:
    return lambda b, op, x, y: b.binary(name, x, y)


def _reduction(function: Callable[..., Symbol]) -> Callable[..., Symbol]:
    return lambda b, op, x, axes: function(b, x, np.ravel(axes).tolist(), op.get_attr("keep_dims"))


def _matrix_product(b: Builder, op: Any, x: Symbol, matrix: Any) -> Symbol:
    x = Symbol(x.ids.T) if op.get_attr("transpose_a") else x
    is_flipped = op.get_attr("transpose_b") and not isinstance(matrix, Symbol)
    return b.matrix_product(x, matrix.T if is_flipped else matrix)


def _erfc(b: Builder, op: Any, x: Symbol) -> Symbol:
    """TensorFlow's GELU is made of this, and the engine's is the only erf that it has."""
    z = b.affine(x, -np.sqrt(2))
    share = b.affine(b.binary("divide", b.activation(z, "gelu"), z), 2)
    return composites.where(b, composites.equal(b, z, 0), 1, share)


_OPERATIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("Add", "AddV2", "BiasAdd"), _binary("add")),
    "Sub": _binary("subtract"),
    "Mul": _binary("multiply"),
    "RealDiv": _binary("divide"),
    "Neg": lambda b, op, x: b.affine(x, -1),
    "Pow": lambda b, op, x, power: b.power(x, power),
    "Elu": lambda b, op, x: b.activation(x, "elu", 1.0),
    "LeakyRelu": lambda b, op, x: b.activation(x, "leaky_relu", op.get_attr("alpha")),
    "Erfc": _erfc,
    "Softmax": lambda b, op, x: b.softmax(x, -1),
    "LogSoftmax": lambda b, op, x: composites.log_softmax(b, x),
    "SelectV2": lambda b, op, *operands: composites.where(b, *operands),
    "Cast": lambda b, op, x: composites.cast(b, x, op.get_attr("DstT").name),
    "MatMul": _matrix_product,
    "Sum": _reduction(Builder.sum),
    "Mean": _reduction(Builder.mean),
    "Max": _reduction(composites.largest),
    "Min": _reduction(composites.smallest),
}


def run_in_tensorflow(b: Builder, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Trace `function` into a graph, then do to the symbols what the graph says."""
    given = tf.nest.flatten((args, kwargs))
    symbols = [value for value in given if isinstance(value, Symbol)]

    def on_tensors(*tensors: Any) -> Any:
        left = iter(tensors)
        filled = [next(left) if isinstance(value, Symbol) else value for value in given]
        its_args, its_kwargs = tf.nest.pack_sequence_as((args, kwargs), filled)
        return function(*its_args, **its_kwargs)

    traced = tf.function(on_tensors, autograph=False).get_concrete_function(
        *(tf.TensorSpec(symbol.shape) for symbol in symbols)
    )
    captured = [x if x.dtype == tf.resource else x.numpy() for x in traced.captured_inputs]
    values = {
        tensor.name: value for tensor, value in zip(traced.inputs, symbols + captured, strict=True)
    }

    def value_of(tensor: Any) -> Any:
        if tensor.name not in values:
            results = _apply(b, tensor.op, [value_of(source) for source in tensor.op.inputs])
            names = [output.name for output in tensor.op.outputs]
            values.update(zip(names, tf.nest.flatten(results), strict=True))
        return values[tensor.name]

    return tf.nest.pack_sequence_as(traced.structured_outputs, list(map(value_of, traced.outputs)))


def _apply(b: Builder, op: Any, inputs: list[Any]) -> Any:
    if op.type == "Const":
        return tf.make_ndarray(op.get_attr("value"))
    if op.op_def.is_stateful and op.type != "ReadVariableOp":
        raise UnsupportedModelError(f"the model draws random numbers or keeps state ({op.type})")
    if op.type in _OF_SHAPE and isinstance(inputs[0], Symbol):
        inputs = [np.zeros(inputs[0].shape, np.float32)]
    if not any(isinstance(value, Symbol) for value in inputs):
        return _evaluated(op, _arguments(op, inputs))
    if op.type in _REARRANGING:
        arguments, data = _arguments(op, inputs), _REARRANGING[op.type]
        arguments[data] = tf.nest.map_structure(lambda x: b.symbol(x).ids, arguments[data])
        if any(isinstance(value, Symbol) for value in arguments.values()):
            raise UnsupportedModelError(f"the engine lacks {op.type} by a computed index")
        return tf.nest.map_structure(Symbol, _evaluated(op, arguments))
    if op.type in _OPERATIONS:
        return _OPERATIONS[op.type](b, op, *inputs)
    if function := composites.elementwise_named(op.type):
        return function(b, *inputs)
    raise UnsupportedModelError(f"the engine lacks the TensorFlow operation {op.type!r}")


def _arguments(op: Any, inputs: list[Any]) -> dict[str, Any]:
    """The operation's inputs and settings by name, less the types, which follow from the inputs."""
    arguments, left, implied = {}, iter(inputs), set()
    # Python's names differ from the graph's for a few, but come in the same order.
    names = inspect.signature(getattr(tf.raw_ops, op.type)).parameters
    for name, argument in zip(names, op.op_def.input_arg, strict=False):
        implied |= {argument.type_attr, argument.number_attr, argument.type_list_attr}
        if argument.number_attr:
            arguments[name] = [next(left) for _ in range(op.get_attr(argument.number_attr))]
        else:
            arguments[name] = list(left) if argument.type_list_attr else next(left)
    return arguments | {
        a.name: op.get_attr(a.name) for a in op.op_def.attr if a.name not in implied
    }


def _evaluated(op: Any, arguments: dict[str, Any]) -> Any:
    return tf.nest.map_structure(np.asarray, getattr(tf.raw_ops, op.type)(**arguments))
