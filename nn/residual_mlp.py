"""The residual MLP, in Torch, with the original's weighted loss and utility fine-tuner.

python nn/residual_mlp.py [DATA] [KEY=VALUE ...]
"""

from nextrow import ResidualMLP
from utils import train

train(
    ResidualMLP(
        width=256,
        n_blocks=4,
        dropout=0.2,
        epochs=6,
        patience=3,  # epochs without a better loss on the stopping days
        batch_size=1024,
        learning_rate=0.001,
        weight_decay=0.0,
        clip_norm=10,
        restart_epochs=None,  # the learning rate falls once
        recency_days=None,  # a half-life, to make old rows count less
        loss_weight="profit",
        fine_tuning={"every": 3},
        transforms=["past_day_mean", "standardize"],
    )
)
