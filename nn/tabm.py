"""A small TabM, in Torch: one MLP that acts as an ensemble.

python nn/tabm.py [DATA] [KEY=VALUE ...]
"""

from nextrow import TabM
from utils import train

train(
    TabM(
        n_heads=4,
        width=128,
        n_blocks=2,
        dropout=0.1,
        epochs=6,
        patience=3,  # epochs without a better loss on the stopping days
        batch_size=1024,
        learning_rate=0.001,
        weight_decay=0.0,
        averaging=True,  # keep a running average of the weights
        transforms=["rank_gauss", "past_day_mean"],
    )
)
