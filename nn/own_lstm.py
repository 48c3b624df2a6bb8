"""Your own Torch net with an LSTM, through the same folds, updates and bundle.

python nn/own_lstm.py [DATA] [KEY=VALUE ...]
"""

from torch import nn

import nextrow
from utils import train


class Net(nn.Module):
    """It takes (symbols, steps, features). Each symbol's state is kept for it."""

    def __init__(self, n_features, n_targets, width):
        super().__init__()
        self.lstm = nn.LSTM(n_features, width, batch_first=True)
        self.across = nextrow.AcrossSymbols(width, n_heads=2)
        self.head = nn.Linear(width, n_targets)

    def forward(self, x):
        remembered, _ = self.lstm(x)
        return self.head(remembered + self.across(remembered))


class OwnLSTM(nextrow.TorchSequenceLearner):
    width: int = 32

    def build(self, training):
        return Net(training.n_features, training.n_targets, self.width)


train(OwnLSTM(epochs=6))
