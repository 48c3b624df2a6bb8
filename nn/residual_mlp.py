"""The residual MLP, in Torch, with the original's weighted loss and utility fine-tuner.

python nn/residual_mlp.py [DATA] [KEY=VALUE ...]
"""

from nextrow import ResidualMLP
from utils import train

train(
    ResidualMLP(
        width=256,
        n_blocks=4,
        epochs=6,
        batch_size=1024,
        loss_weight="profit",
        fine_tuning={"every": 3},
    )
)
