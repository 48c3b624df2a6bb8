"""Attention of each trade to the last few, as a band and not a square of scores.

Arrays are (heads, channels or lags, segments, rows), so that every inner loop runs along the
rows. Keys and values have `window - 1` more rows than the outputs, at the front.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from nextrow.engine.jit import entry_kernel, inlined_kernel


class BandedAttention(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, qkv: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """The output and the weights, from stacked queries, keys and values."""
        query, key, value = qkv.detach().numpy()
        n_heads, d_head, n_segments, n_rows = query.shape
        window = bias.shape[1]
        shape = n_segments, n_rows - window + 1
        scores = torch.zeros(n_heads, window, *shape)
        _match(query, key, scores.numpy())
        weights = torch.add(bias, scores, alpha=d_head**-0.5).softmax(dim=1)
        output = torch.zeros(n_heads, d_head, *shape)
        _gather(weights.numpy(), value, output.numpy())
        context.save_for_backward(qkv, weights)
        context.mark_non_differentiable(weights)
        context.set_materialize_grads(False)
        return output, weights

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        qkv, weights = context.saved_tensors
        query, key, value = qkv.detach().numpy()
        d_output = gradients[0].contiguous().numpy()
        d_weights, d_qkv = torch.zeros_like(weights), torch.zeros_like(qkv)
        _match(d_output, value, d_weights.numpy())
        d_weights -= (weights * d_weights).sum(dim=1, keepdim=True)
        d_scores = d_weights.mul_(weights).mul_(query.shape[1] ** -0.5).numpy()
        d_query, d_key, d_value = d_qkv.numpy()
        _gather(d_scores, key, d_query)
        _scatter(d_scores, query, d_key)
        _scatter(weights.numpy(), d_output, d_value)
        return d_qkv, None


@inlined_kernel
def _add_product(total: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
    for row in range(len(total)):
        total[row] += first[row] * second[row]


@inlined_kernel
def _rows(values: np.ndarray, n_rows: int, lag: int) -> np.ndarray:
    """The `n_rows` values that end `lag` before the last."""
    return values[len(values) - lag - n_rows : len(values) - lag]


@entry_kernel
def _match(now: np.ndarray, past: np.ndarray, band: np.ndarray) -> None:
    """band[lag, t] += now[c, t] * past[c, t - lag], over channels."""
    n_heads, window, n_segments, n = band.shape
    for h, s, c in np.ndindex(n_heads, n_segments, now.shape[1]):
        for lag in range(window):
            _add_product(band[h, lag, s], _rows(now[h, c, s], n, 0), _rows(past[h, c, s], n, lag))


@entry_kernel
def _gather(band: np.ndarray, past: np.ndarray, now: np.ndarray) -> None:
    """now[c, t] += band[lag, t] * past[c, t - lag], over lags."""
    n_heads, window, n_segments, n = band.shape
    for h, s, c in np.ndindex(n_heads, n_segments, now.shape[1]):
        for lag in range(window):
            _add_product(_rows(now[h, c, s], n, 0), band[h, lag, s], _rows(past[h, c, s], n, lag))


@entry_kernel
def _scatter(band: np.ndarray, now: np.ndarray, past: np.ndarray) -> None:
    """past[c, t - lag] += band[lag, t] * now[c, t], over lags."""
    n_heads, window, n_segments, n = band.shape
    for h, s, c in np.ndindex(n_heads, n_segments, now.shape[1]):
        for lag in range(window):
            _add_product(_rows(past[h, c, s], n, lag), band[h, lag, s], _rows(now[h, c, s], n, 0))
