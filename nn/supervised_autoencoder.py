"""The competition winner's net, in Torch.

python nn/supervised_autoencoder.py [DATA] [KEY=VALUE ...]
"""

from nextrow import SupervisedAutoencoder
from utils import train

train(
    SupervisedAutoencoder(
        d_code=96,
        widths=[896, 448, 448, 256],
        noise=0.035,  # on the encoder's inputs
        dropout=0.35,
        epochs=6,
        patience=3,  # epochs without a better loss on the stopping days
        batch_size=1024,
        learning_rate=0.001,
        weight_decay=0.0,
        loss_weight="abs_resp",
        transforms=["past_day_mean", "standardize"],
    )
)
