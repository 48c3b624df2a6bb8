"""The spike net, in Torch: features that repeat one value exactly get an embedding.

python nn/spike_net.py [DATA] [KEY=VALUE ...]
"""

from nextrow import SpikeNet
from utils import train

train(
    SpikeNet(
        width=256,
        n_blocks=3,
        d_code=4,  # each spike's embedding
        dropout=0.2,
        epochs=6,
        patience=3,  # epochs without a better loss on the stopping days
        batch_size=1024,
        learning_rate=0.001,
        weight_decay=0.0,
        targets={"n_denoised": 1},
        transforms=["spike_codes", "past_day_mean", "standardize"],
    )
)
