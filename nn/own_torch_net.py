"""Your own Torch net, loss and feature step, through the same folds into the same bundle.

python nn/own_torch_net.py [DATA] [KEY=VALUE ...]

The bundle holds the step's source, so replay or export it with --trust-code.
"""

import numba
import torch
from torch import nn

import nextrow
from utils import train


@numba.njit
def surprise(row, day, state, out):
    """How far each value is from its running mean. `state` is kept from row to row."""
    for j in range(len(row)):
        out[j] = row[j] - state[j]
        state[j] += 0.05 * out[j]


class GatedNet(nn.Module):
    def __init__(self, n_features, n_targets, width):
        super().__init__()
        self.values, self.gates = nn.Linear(n_features, width), nn.Linear(n_features, width)
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Dropout(0.1), nn.Linear(width, n_targets))

    def forward(self, x):
        return self.head(self.values(x) * torch.sigmoid(self.gates(x)))


class Gated(nextrow.TorchLearner):
    width: int = 64

    def build(self, training):
        return GatedNet(training.n_features, training.n_targets, self.width)

    def loss(self, net, features, targets, task):
        """The Brier score of each row, instead of cross-entropy."""
        return (net(features).float().sigmoid() - targets).square().mean(dim=1)


step = nextrow.own_step(
    surprise,
    columns=["feature_39", "feature_40"],
    outputs=["surprise_39", "surprise_40"],
    n_state=2,
)
train(Gated(transforms=["past_day_mean", step, "standardize"], epochs=5, batch_size=1024))
