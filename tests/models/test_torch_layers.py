import copy

import numpy as np
import pytest
import torch
from torch import nn

from nextrow.models.torch import layers


def results(forward, module, x, upstream, bfloat16=False):
    torch.manual_seed(1)
    x = x.clone().requires_grad_()
    with torch.autocast("cpu", enabled=bfloat16):
        y = forward(module, x)
    gradients = torch.autograd.grad(y, [x, *module.parameters()], upstream)
    return [y, *gradients, *(b for b in module.buffers() if b.is_floating_point())]


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize(("slope", "dropout"), [(1, 0.25), (0.01, 0.25), (0.01, 0)])
def test_the_fused_block_trains_as_the_stock_layers_do(slope, dropout, bfloat16, monkeypatch):
    monkeypatch.setattr(layers, "_MOST_THREADS_TO_FUSE", 1000)
    monkeypatch.setattr(layers, "_random_bytes", lambda x: torch.tensor(layers._draws(*x.shape)))
    torch.manual_seed(0)
    block = layers.NormalisedBlock(37, slope, dropout)
    for values in block.parameters():
        nn.init.uniform_(values, -2, 2)
    x, upstream = (torch.randn(2, 601, 37) * 2 + 30).bfloat16()
    stock = results(nn.Sequential.forward, copy.deepcopy(block), x.float(), upstream.float() - 30)
    x, upstream = (x, upstream - 30) if bfloat16 else (x.float(), upstream.float() - 30)
    fused = results(layers.NormalisedBlock.forward, block, x, upstream, bfloat16)
    assert "Fused" in fused[0].grad_fn.name()
    for ours, theirs in zip(fused, stock, strict=True):
        torch.testing.assert_close(ours.float(), theirs, rtol=4e-3 if bfloat16 else 1e-4, atol=1e-3)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="Torch lacks oneDNN here")
@pytest.mark.parametrize("bias", [False, True])
def test_the_quick_linear_layer_trains_as_the_stock_one_does(bias, monkeypatch):
    monkeypatch.setattr(layers, "_PREFERS_ONEDNN", True)
    torch.manual_seed(0)
    parts = layers.QuickLinear(9, 5, bias), torch.randn(70, 9), torch.randn(70, 8)[:, :5]
    quick, stock = (results(kind.forward, *parts) for kind in (layers.QuickLinear, nn.Linear))
    assert "OneDNN" in quick[0].grad_fn.name()
    torch.testing.assert_close(quick, stock)


def test_the_fused_block_drops_its_share_afresh():
    torch.manual_seed(0)
    first, second = (layers._draws(2000, 50) < 64 for _ in range(2))
    assert first.mean() == pytest.approx(0.25, abs=0.005)
    for other in (second, np.roll(first, 1, axis=0), np.roll(first, 1, axis=1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.015
