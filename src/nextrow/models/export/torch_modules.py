"""Running a Torch module as people have it: mid-training, scripted or compiled."""

import copy
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from nextrow.engine.errors import NextrowError, UnsupportedModelError
from nextrow.models.export.exported import leaves, nested_like

# TorchScript's own error is none of the others.
FAILURES = (RuntimeError, IndexError, ValueError, TypeError, AssertionError, torch.jit.Error)

_MOST_GUESSED_INPUTS = 2048


class _CopyingResults(TorchFunctionMode):
    """Torch will not copy a computed tensor, such as a kept activation or a normalised weight."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **kwargs or {})


def for_inference(module: nn.Module) -> nn.Module:
    """A float32 copy in evaluation mode. The user's module stays as it was."""
    try:
        with _CopyingResults(), torch.no_grad():
            module = copy.deepcopy(getattr(module, "_orig_mod", module))
    except (TypeError, RuntimeError) as error:
        raise UnsupportedModelError(f"the module cannot be copied: {error}") from None
    for parameter in module.cpu().float().eval().parameters():
        parameter.requires_grad_(False)
    return module


@contextmanager
def uncompiled() -> Iterator[None]:
    """Parts under `torch.compile` run as plain Python. There are none unless it was imported."""
    with ExitStack() as stack:
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
            stack.enter_context(torch._dynamo.config.patch(error_on_nested_fx_trace=False))
        yield


def torch_outputs(module: nn.Module, rows: np.ndarray) -> Any:
    """The module's outputs as arrays, nested as it nests them."""
    module = for_inference(module)
    with torch.no_grad(), uncompiled():
        outputs, again = (module(torch.tensor(rows, dtype=torch.float32)) for _ in range(2))
    arrays = [part.float().numpy() for part in leaves(outputs)]
    for first, second in zip(arrays, leaves(again), strict=True):
        if not np.allclose(first, second.float(), atol=1e-6, equal_nan=True):
            raise UnsupportedModelError("the module remembers something from one call to the next")
    return nested_like(outputs, iter(arrays))


def first_output_of(module: nn.Module) -> nn.Module:
    """A copy for inference that returns one tensor. It is pickled without nextrow."""

    def first(_: nn.Module, inputs: Any, outputs: Any) -> torch.Tensor:
        while not isinstance(outputs, torch.Tensor):
            outputs = outputs[min(outputs, key=str) if isinstance(outputs, dict) else 0]
        return outputs

    wrapped = nn.Sequential(for_inference(module))
    wrapped.register_forward_hook(first)
    return wrapped.eval()


def guess_inputs(module: nn.Module) -> int:
    """The width that the first layer declares if the module takes it, else the least it takes."""
    module = for_inference(module)
    declared = [
        getattr(layer, name)
        for layer in module.modules()
        for name in ("in_features", "num_features")
        if hasattr(layer, name)
    ] or [weight.shape[-1] for weight in module.parameters() if weight.ndim == 2]
    has_weights = declared or isinstance(module, torch.jit.ScriptModule)  # a frozen one hides them
    for width in (*declared[:1], *range(1, _MOST_GUESSED_INPUTS)) if has_weights else ():
        try:
            with torch.no_grad(), uncompiled():
                module(torch.zeros(2, width))
        except FAILURES:
            continue
        return int(width)
    raise NextrowError("cannot tell how many inputs the module takes; pass n_features")
