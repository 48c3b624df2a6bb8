import numpy as np
import pytest
import torch
from torch import nn

from nextrow.studies.trader.config import Net
from nextrow.studies.trader.nets import Actor, EncoderLayer, seeded
from nextrow.studies.trader.simulator import BUY, SELL


def test_the_layer_is_torchs_with_a_banded_mask():
    net, d, n_rows = Net(window=5, dropout=0), 8, 23
    with seeded(0):
        ours, x = EncoderLayer(d, net), torch.randn(3, n_rows, d, requires_grad=True)
        direction = torch.randn(3, n_rows - 4, d)
    theirs = nn.TransformerEncoderLayer(d, 2, 2 * d, dropout=0, batch_first=True)
    attention = theirs.self_attn
    attention.in_proj_weight, attention.in_proj_bias = ours.qkv.weight, ours.qkv.bias
    attention.out_proj, theirs.linear1, theirs.linear2 = ours.mix, ours.widen, ours.narrow
    lag = torch.arange(n_rows)[:, None] - torch.arange(n_rows)
    slopes = torch.tensor([2 ** (-8 / 3), 2 ** (-16 / 3)])[:, None, None]
    mask = (-slopes * lag).masked_fill((lag < 0) | (lag >= 5), -np.inf).repeat(3, 1, 1)

    (found, weights), expected = ours(x), theirs(x, mask)[:, 4:]
    torch.testing.assert_close(found, expected)
    leaves = x, ours.qkv.weight, ours.qkv.bias
    gradients = (torch.autograd.grad(y, leaves, direction) for y in (found, expected))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
    square = attention(x, x, x, attn_mask=mask, average_attn_weights=False)[1]
    torch.testing.assert_close(weights[:, :, 1, -1], square[1, :, -1, -5:].flip(-1))


@pytest.fixture
def actor():
    with seeded(0):
        actor = Actor(Net(), 20)
        nn.init.normal_(actor.head.weight)
    return actor


def test_a_row_gets_the_same_odds_alone_and_with_no_future(actor, split):
    history = split.test.history
    whole = np.concatenate(list(actor.outputs(history, slice(0, len(history)))))
    for row in (0, 5, 30, 2047, 2048, 2999):
        (alone,) = actor.outputs(history[: row + 1], slice(row, row + 1))
        np.testing.assert_allclose(np.exp(alone[0]), np.exp(whole[row]), atol=1e-5)
    odds = np.exp(whole)
    np.testing.assert_allclose(odds.sum(axis=1), 1, atol=1e-5)
    assert odds[:, SELL, 0].max() == odds[:, BUY, 20].max() == 0


def test_mean_attention_is_a_distribution_over_lags(actor, split):
    attention = actor.attention(split.test.history, slice(0, 3000))
    assert attention.shape == (2, 2, 16)
    np.testing.assert_allclose(attention.sum(axis=2), 1, atol=1e-4)
