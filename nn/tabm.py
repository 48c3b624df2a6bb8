"""A small TabM, in Torch: one MLP that acts as an ensemble.

python nn/tabm.py [DATA] [KEY=VALUE ...]
"""

from nextrow import TabM
from utils import train

train(
    TabM(
        n_heads=4,
        epochs=6,
        batch_size=1024,
        transforms=["rank_gauss", "past_day_mean"],
        averaging=True,
    )
)
