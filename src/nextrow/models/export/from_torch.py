"""Torch modules, traced down to the ATen operations that they really run.

At that level a module and its functional form are the same thing, and hooks and
parametrisations have already taken effect.
"""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import fx, nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from nextrow.engine.errors import NextrowError, UnsupportedModelError
from nextrow.engine.program import Program
from nextrow.models.export.symbols import Builder, Symbol

_MOST_GUESSED_INPUTS = 2048

# These only move values about, so Torch itself runs them on a symbol's numbers.
_REARRANGING = {
    "alias", "cat", "clone", "detach", "expand", "flip", "index", "index_select", "permute",
    "repeat", "select", "select_scatter", "slice", "slice_scatter", "split", "split_with_sizes",
    "squeeze", "stack", "t", "transpose", "unbind", "unsqueeze", "view", "_unsafe_view", "copy",
}  # fmt: skip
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
    if dtype in (torch.int32, torch.int64):
        return b.activation(x, "truncate")
    if dtype not in (torch.float32, torch.float64):
        raise UnsupportedModelError(f"the engine lacks a cast to {dtype}")
    return x


def _named(kind: str) -> Callable[..., Symbol]:
    return lambda b, x: b.activation(x, kind)


_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{
        name: _named(name)
        for name in ("sigmoid", "silu", "tanh", "mish", "exp", "log", "log1p", "abs", "sign")
    },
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
    "reciprocal": lambda b, x: b.binary("divide", 1.0, x),
    "neg": lambda b, x: b.affine(x, -1),
    "pow": lambda b, x, power: b.activation(x, "power", power),
    "sqrt": lambda b, x: b.activation(x, "power", 0.5),
    "rsqrt": lambda b, x: b.activation(x, "power", -0.5),
    "sum": lambda b, x, axes, keepdim=False: b.sum(x, axes, keepdim),
    "mean": lambda b, x, axes, keepdim=False: b.mean(x, axes, keepdim),
    "relu": lambda b, x: b.clip(x, low=0),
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
        if torch.Tag.nondeterministic_seeded in getattr(target, "tags", ()):
            raise UnsupportedModelError(f"the model draws random numbers at inference ({name})")
        if name == "getitem" or not any(isinstance(v, Symbol) for v in tree_leaves((args, kwargs))):
            return target(*args, **kwargs)
        if name.endswith("_like") or name.startswith("new_") or name in ("fill", "zero"):
            return target(torch.empty(args[0].shape), *args[1:], **kwargs)
        if name in _REARRANGING:
            return self._rearranged(name, target, args, kwargs)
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


def for_inference(module: nn.Module) -> nn.Module:
    """A float32 copy in evaluation mode. The user's module stays as it was."""
    return copy.deepcopy(module).cpu().float().eval().requires_grad_(False)


def torch_program(module: nn.Module, d_in: int) -> Program:
    """The module's program at inference."""
    module, builder = for_inference(module), Builder(d_in)
    functional = torch.func.functionalize(lambda x: module(x.clone()))
    try:
        with torch.no_grad():
            graph = make_fx(functional)(torch.zeros(1, d_in))
    except (RuntimeError, ValueError, TypeError) as error:
        cause = str(error).splitlines()[0]
        if "tracing tensor" in cause:
            cause = "it branches on the values of its input"
        raise UnsupportedModelError(f"cannot trace the module on {d_in} inputs: {cause}") from None
    graph.graph.eliminate_dead_code()
    output = _Exporter(graph, builder).run(builder.input)
    if not isinstance(output, Symbol):
        raise UnsupportedModelError("the module must return one tensor that depends on its input")
    return builder.finish(output)


def torch_outputs(module: nn.Module, rows: np.ndarray) -> np.ndarray:
    return for_inference(module)(torch.tensor(rows, dtype=torch.float32)).numpy()


def guess_inputs(module: nn.Module) -> int:
    """The width that the first layer declares if the module takes it, else the least it takes."""
    module = for_inference(module)
    declared = [
        getattr(layer, name)
        for layer in module.modules()
        for name in ("in_features", "num_features")
        if hasattr(layer, name)
    ]
    for width in (*declared[:1], *range(1, _MOST_GUESSED_INPUTS)) if declared else ():
        try:
            module(torch.zeros(2, width))
        except (RuntimeError, IndexError, ValueError, TypeError):
            continue
        return int(width)
    raise NextrowError("cannot tell how many inputs the module takes; pass n_features")
