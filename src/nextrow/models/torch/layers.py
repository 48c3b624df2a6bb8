"""Layers that answer as Torch's own do, and train faster on a CPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from nextrow.models.hardware import mkl_is_half_speed
from nextrow.models.torch import block_kernels

_PREFERS_ONEDNN = mkl_is_half_speed() and torch.backends.mkldnn.is_available()
# Our kernels use one thread, and Torch's use them all.
_MOST_THREADS_TO_FUSE = 2


def _random_bytes(like: Tensor) -> Tensor:
    """One for each value, drawn from Torch's seed. numpy's generator is the faster on a CPU."""
    n_words = -(-like.numel() // 8)
    if like.is_cpu:
        generator = np.random.SFC64(int(torch.randint(2**62, ())))
        words = torch.from_numpy(generator.random_raw(n_words))
    else:
        words = like.new_empty(n_words, dtype=torch.int64).random_(-(2**63), None)
    return words.view(torch.uint8)[: like.numel()].view(like.shape)


class ByteDropout(nn.Module):
    """Dropout that spends one random byte on each value, so its rate is a multiple of 1/256.

    On a CPU, drawing `nn.Dropout`'s random numbers takes longer than the matrix products.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.n_dropped = min(round(256 * rate), 255)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.n_dropped:
            return x
        kept = _random_bytes(x).ge_(self.n_dropped).to(x.dtype)
        return x * kept.mul_(256 / (256 - self.n_dropped))


class QuickLinear(nn.Linear):
    """It trains through oneDNN where that is faster than MKL, which Torch takes for float32."""

    def forward(self, x: Tensor) -> Tensor:
        return quick_linear(x, self.weight, self.bias) if self.training else super().forward(x)


def quick_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    is_plain = x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if not (is_plain and _PREFERS_ONEDNN):
        return nn.functional.linear(x, weight, bias)
    if x.ndim == 2:
        return _OneDNNLinear.apply(x, weight, bias)
    return quick_linear(x.reshape(-1, x.shape[-1]), weight, bias).reshape(*x.shape[:-1], -1)


def _onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    # With gaps between its rows, a weight takes a path that is hundreds of times slower.
    weight = weight if weight.T.is_contiguous() else weight.contiguous()
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _OneDNNLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(x, weight)
        return _onednn_linear(x, weight, bias)

    @staticmethod
    @once_differentiable
    def backward(context: Any, dy: Tensor) -> Any:
        (x, weight), (wants_x, _, wants_bias) = context.saved_tensors, context.needs_input_grad
        dx = _onednn_linear(dy, weight.T) if wants_x else None
        return dx, _onednn_linear(dy.T, x.T), dy.sum(0) if wants_bias else None


class NormalisedBlock(nn.Sequential):
    """Batch norm, a leaky ReLU of this `slope`, and dropout. A slope of 1 is no activation."""

    def __init__(self, width: int, slope: float, dropout: float) -> None:
        activation = nn.Identity() if slope == 1 else nn.LeakyReLU(slope, inplace=True)
        super().__init__(nn.BatchNorm1d(width), activation, ByteDropout(dropout))
        self.slope = slope

    def forward(self, x: Tensor) -> Tensor:
        norm, _, dropout = self
        suits = x.is_cpu and x.ndim == 2 and len(x) > 1 and norm.weight.dtype == torch.float32
        # A user may freeze the statistics, or swap a layer, before training the net further.
        is_as_built = norm.training and dropout.training and isinstance(dropout, ByteDropout)
        if suits and is_as_built and torch.get_num_threads() <= _MOST_THREADS_TO_FUSE:
            return _Fused.apply(x, norm.weight, norm.bias, norm, self.slope, dropout.n_dropped)
        return super().forward(x)


def _array(tensor: Tensor) -> np.ndarray:
    tensor = tensor.detach().contiguous()
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def _draws(n_rows: int, width: int) -> np.ndarray:
    """Random bytes from Torch's seed, quicker again than `_random_bytes`."""
    words = np.empty(-(-n_rows * width // 8), np.uint64)
    block_kernels.fill_at_random(words, int(torch.randint(2**62, ())))
    return words.view(np.uint8)[: n_rows * width].reshape(n_rows, width)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        x: Tensor,
        gamma: Tensor,
        beta: Tensor,
        norm: Any,
        slope: float,
        n_dropped: int,
    ) -> Tensor:
        # The next layer would round its input anyway.
        kind = torch.bfloat16 if torch.is_autocast_enabled("cpu") else x.dtype
        y, width = x.new_empty(x.shape, dtype=kind), x.shape[1]
        numbers = norm.eps, norm.momentum, slope, 256 / (256 - n_dropped)
        context.settings = tuple(map(np.float32, numbers))
        context.work = np.zeros((7, width), np.float32)
        parameters = tuple(map(_array, (gamma, beta, norm.running_mean, norm.running_var)))
        block_kernels.forward(
            _array(x), _draws(*x.shape), parameters, context.settings, n_dropped,
            context.work, np.zeros((2, width)), _array(y),
        )  # fmt: skip
        context.save_for_backward(x, y)
        return y

    @staticmethod
    @once_differentiable
    def backward(context: Any, dy: Tensor) -> Any:
        (x, y), wants_x = context.saved_tensors, context.needs_input_grad[0]
        dx, sums = x.new_empty((len(x) * wants_x, x.shape[1])), np.zeros((2, x.shape[1]))
        block_kernels.backward(
            _array(dy), _array(x), _array(y), context.settings, context.work, sums, _array(dx)
        )
        d_beta, d_gamma = torch.from_numpy(sums.astype(np.float32))
        return dx if wants_x else None, d_gamma, d_beta, None, None, None
