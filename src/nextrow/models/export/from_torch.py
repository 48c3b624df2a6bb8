"""Torch modules, traced down to the ATen operations that they really run.

At that level a module and its functional form are the same thing, and hooks and
parametrisations have already taken effect.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx, nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from nextrow.engine.errors import UnsupportedModelError
from nextrow.engine.program import Program
from nextrow.models.export import composites
from nextrow.models.export.exported import leaves
from nextrow.models.export.symbols import Builder, Symbol
from nextrow.models.export.torch_modules import FAILURES, for_inference, uncompiled

# These only move values about, so Torch itself runs them on a symbol's numbers.
_REARRANGING = {
    "alias", "cat", "clone", "detach", "expand", "flip", "index", "index_select", "permute",
    "repeat", "select", "select_scatter", "slice", "slice_scatter", "split", "split_with_sizes",
    "squeeze", "stack", "t", "transpose", "unbind", "unsqueeze", "view", "_unsafe_view", "copy",
}  # fmt: skip
# What people call the operations whose names hold these words.
_LAYERS = {
    **dict.fromkeys(("scaled_dot_product", "multi_head", "transformer_encoder"), "attention"),
    **dict.fromkeys(
        ("rnn", "unsafe_split"),
        "GRU and LSTM within a row; for a net that runs along time, see TorchSequenceLearner",
    ),
}
_OVERWRITING = {"select_scatter", "slice_scatter", "copy"}


def _add(sign: int) -> Callable[..., Symbol]:
    def add(b: Builder, x: Any, y: Any, alpha: float = 1) -> Symbol:
        if alpha != 1:
            y = b.affine(y, alpha) if isinstance(y, Symbol) else y * alpha
        return b.binary("add" if sign > 0 else "subtract", x, y)

    return add


def _elu(b: Builder, x: Symbol, alpha: float = 1, scale: float = 1) -> Symbol:
    curve = b.activation(x, "elu", alpha)
    return curve if scale == 1 else b.affine(curve, scale)


def _softplus(b: Builder, x: Symbol, beta: float = 1, threshold: float = 20) -> Symbol:
    if threshold < 15:
        raise UnsupportedModelError("the engine lacks a softplus that turns linear early")
    return b.affine(b.activation(b.affine(x, beta), "softplus"), 1 / beta)


def _batch_norm(
    b: Builder, x: Symbol, gain: Any, bias: Any, mean: Any, var: Any, _: float, epsilon: float
) -> tuple[Symbol, None, None]:
    return b.batch_norm(x, 1, mean, var, gain, bias, epsilon), None, None


def _native_batch_norm(b: Builder, *args: Any) -> tuple[Symbol, None, None]:
    if args[5]:
        raise UnsupportedModelError("the engine lacks a batch norm without running statistics")
    return _batch_norm(b, *args[:5], *args[6:])


def _layer_norm(b: Builder, x: Symbol, shape: list[int], *terms: Any) -> tuple[Symbol, None, None]:
    return b.layer_norm(x, range(-len(shape), 0), *terms), None, None


def _to_copy(b: Builder, x: Symbol, dtype: Any = torch.float32, **placement: Any) -> Symbol:
    return composites.cast(b, x, str(dtype).removeprefix("torch."))


def _variance(
    b: Builder, x: Symbol, axes: Any = None, correction: Any = None, keepdim: bool = False
) -> Symbol:
    return composites.variance(b, x, axes, keepdim, 1 if correction is None else correction)


def _norm(
    b: Builder, x: Symbol, order: float = 2, axes: Any = None, keepdim: bool = False
) -> Symbol:
    if not 0 < order < float("inf"):
        raise UnsupportedModelError(f"the engine lacks the norm of order {order}")
    return b.power(b.sum(b.power(b.activation(x, "abs"), order), axes, keepdim), 1 / order)


def _extreme(function: Callable[..., Symbol]) -> Callable[..., Any]:
    """Torch gives the place of the extreme too, and the engine does not."""

    def values(b: Builder, x: Symbol, axis: Any = None, keepdim: bool = False) -> Any:
        return function(b, x, [] if axis is None else [axis], keepdim), _Lacking("argmax or argmin")

    return values


class _Lacking(str):
    """A result that is refused only if something reads it."""


_ALIASES = {
    "gt": "greater", "ge": "greater_equal", "lt": "less", "le": "less_equal", "eq": "equal",
    "ne": "not_equal", "neg": "negative", "bitwise_not": "logical_not",
    "bitwise_and": "logical_and", "bitwise_or": "logical_or",
}  # fmt: skip
_OPERATIONS: dict[str, Callable[..., Any]] = {
    **composites.ELEMENTWISE,
    **{alias: composites.ELEMENTWISE[name] for alias, name in _ALIASES.items()},
    "nan_to_num": composites.nan_to_num,
    "masked_fill": lambda b, x, mask, value: composites.where(b, mask, value, x),
    "threshold": lambda b, x, edge, value: composites.where(
        b, b.pairwise("at_least", edge, x), value, x
    ),
    "glu": composites.glu,
    "_log_softmax": lambda b, x, axis, _: composites.log_softmax(b, x, axis),
    "log_sigmoid_forward": lambda b, x: (composites.log_sigmoid(b, x), None),
    "amax": composites.largest,
    "amin": composites.smallest,
    "max": _extreme(composites.largest),
    "min": _extreme(composites.smallest),
    "var": _variance,
    "std": lambda b, *args, **kwargs: b.power(_variance(b, *args, **kwargs), 0.5),
    "linalg_vector_norm": _norm,
    "addmm": lambda b, bias, x, matrix: b.matrix_product(x, matrix, bias),
    "mm": Builder.matrix_product,
    "engine_recurrent": Builder.recurrent,
    "engine_attention": Builder.attention,
    "bmm": Builder.matrix_product,
    "embedding": lambda b, table, codes, *training_options: b.embed(codes, table),
    "mv": lambda b, x, vector: Symbol(b.matrix_product(x, vector[:, None]).ids[:, 0]),
    "add": _add(1),
    "sub": _add(-1),
    "rsub": lambda b, x, y: b.binary("subtract", y, x),
    "mul": lambda b, x, y: b.binary("multiply", x, y),
    "div": lambda b, x, y: b.binary("divide", x, y),
    "pow": Builder.power,
    "sum": lambda b, x, axes=(), keepdim=False: b.sum(x, axes, keepdim),
    "mean": lambda b, x, axes=(), keepdim=False: b.mean(x, axes, keepdim),
    "leaky_relu": lambda b, x, slope=0.01: b.activation(x, "leaky_relu", slope),
    "_prelu_kernel": Builder.prelu,
    "elu": _elu,
    "celu": lambda b, x, alpha=1.0: _elu(b, b.affine(x, 1 / alpha), 1, alpha),
    "gelu": lambda b, x, approximate="none": b.gelu(x, approximate == "tanh"),
    "softplus": _softplus,
    "hardtanh": lambda b, x, low=-1, high=1: b.clip(x, low, high),
    "hardsigmoid": Builder.hard_sigmoid,
    "hardswish": lambda b, x: b.binary("multiply", x, b.hard_sigmoid(x)),
    "clamp": Builder.clip,
    "clamp_min": Builder.clip,
    "clamp_max": lambda b, x, high: b.clip(x, high=high),
    "_softmax": lambda b, x, axis, _: b.softmax(x, axis),
    "native_batch_norm": _native_batch_norm,
    "_native_batch_norm_legit_no_training": _batch_norm,
    "native_layer_norm": _layer_norm,
    "_to_copy": _to_copy,
}


class _Exporter(fx.Interpreter):
    def __init__(self, graph: fx.GraphModule, builder: Builder) -> None:
        super().__init__(graph)
        self.extra_traceback = False
        self._builder = builder

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        name = target.__name__.split(".")[0].removesuffix(
            "_copy" if "to_" not in target.__name__ else ""
        )
        if layer := next((layer for word, layer in _LAYERS.items() if word in name), None):
            raise UnsupportedModelError(f"the engine lacks Torch's {layer}")
        if torch.Tag.nondeterministic_seeded in getattr(target, "tags", ()):
            raise UnsupportedModelError(f"the model draws random numbers at inference ({name})")
        if name == "getitem" and isinstance(part := target(*args), _Lacking):
            raise UnsupportedModelError(f"the engine lacks {part}")
        if name == "getitem" or not any(isinstance(v, Symbol) for v in tree_leaves((args, kwargs))):
            return target(*args, **kwargs)
        if name.endswith("_like") or name.startswith("new_") or name in ("fill", "zero"):
            return target(torch.empty(args[0].shape), *args[1:], **kwargs)
        if name in _REARRANGING:
            return self._rearranged(name, target, args, kwargs)
        name = name.removesuffix("_")  # some of Torch's own layers still work in place
        if name not in _OPERATIONS:
            raise UnsupportedModelError(f"the engine lacks the Torch operation {name!r}")
        args, kwargs = tree_map_only(torch.Tensor, lambda t: t.detach().numpy(), (args, kwargs))
        try:
            return _OPERATIONS[name](self._builder, *args, **kwargs)
        except TypeError:
            raise UnsupportedModelError(f"the engine lacks this form of Torch's {target}") from None

    def _rearranged(self, name: str, target: Any, args: Any, kwargs: Any) -> Any:
        def numbers(value: Any) -> torch.Tensor:
            value = value.detach().numpy() if isinstance(value, torch.Tensor) else value
            return torch.tensor(self._builder.symbol(value).ids)

        n_data = 2 if name in _OVERWRITING else 1
        if any(isinstance(value, Symbol) for value in tree_leaves(args[n_data:])):
            raise UnsupportedModelError(f"the engine lacks {name!r} by a computed index")
        moved = target(*tree_map(numbers, args[:n_data]), *args[n_data:], **kwargs)
        return tree_map_only(torch.Tensor, lambda ids: Symbol(ids.numpy()), moved)


def torch_program(module: nn.Module, d_in: int) -> Program:
    """The module's program at inference, with its outputs side by side."""
    module, builder = for_inference(module), Builder(d_in)
    functional = torch.func.functionalize(lambda x: leaves(module(x.clone())))
    try:
        with torch.no_grad(), uncompiled():
            graph = make_fx(functional)(torch.zeros(1, d_in))
    except FAILURES as error:
        cause = str(error).strip().splitlines()[-("TorchScript" in str(error))]
        if "tracing tensor" in str(error):
            cause = "it branches on the values of its input, or reads one with .item()"
        raise UnsupportedModelError(f"cannot trace the module on {d_in} inputs: {cause}") from None
    graph.graph.eliminate_dead_code()
    return builder.finish(_Exporter(graph, builder).run(builder.input))
